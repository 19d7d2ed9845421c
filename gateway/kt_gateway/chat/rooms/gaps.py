"""Keeps track, at admission, of what each conversation has missed. It stores no text.

The next message that is admitted carries the gap, and `RoomRule` fills it when the turn begins.
"""

from dataclasses import replace

from kt_engine.creature.presence import Awareness
from kt_engine.store.database import Statement
from kt_gateway.chat.inbound.message import InboundMessage
from kt_gateway.db.attention import Gap, close_gap, ensure_bound, widen_gaps


def note_missed(inbound: InboundMessage, now: float) -> list[Statement]:
    """Records a message that is turned away. Outside threads, only a pause leaves a gap."""
    if not inbound.is_said_aloud:
        return []
    if inbound.message.place.thread:
        return [_widen(inbound, now)] if inbound.known.conversations_here else []
    if inbound.known.paused:
        return [ensure_bound(inbound.conversation), _widen(inbound, now)]
    return []


def take_gap(inbound: InboundMessage, now: float) -> tuple[Gap | None, list[Statement]]:
    """Takes the gap for an admitted message, which the thread's other conversations miss."""
    message, known = inbound.message, inbound.known
    if not inbound.is_said_aloud or (inbound.side and not known.bound):
        return None, []
    place = inbound.account.moves.ours(message.place)
    rows = []
    if place.thread and known.conversations_here > known.bound:
        rows.append(_widen(inbound, now))
    if rows or known.missed_since is not None:
        rows.append(close_gap(replace(inbound.conversation, place=place)))
    return _gap(inbound), rows


def with_gap_of(channel: InboundMessage, thread: InboundMessage) -> InboundMessage:
    """The thread that is opened for a message is told what its channel has missed."""
    since, last = channel.known.missed_since, channel.known.missed_last
    return replace(thread, known=replace(thread.known, missed_since=since, missed_last=last))


def _gap(inbound: InboundMessage) -> Gap | None:
    message, known, since = inbound.message, inbound.known, inbound.known.missed_since
    given = (message.id, message.reply_to) if message.quote and message.reply_to else (message.id,)
    if thread := message.place.thread:
        if not (known.bound or message.first_post or message.private):
            since = 0
        return None if since is None else Gap(thread, since, message.id, given)
    overhears = inbound.presence.awareness >= Awareness.CONVERSATION and not message.private
    if overhears or since is None or not known.missed_last:
        return None
    return Gap(None, since, known.missed_last, given)


def _widen(inbound: InboundMessage, now: float) -> Statement:
    """The time is by the clock of whichever will be read: the platform, or our room log."""
    message = inbound.message
    at = message.sent_at if inbound.account.has_history and message.sent_at else now
    return widen_gaps(inbound.conversation, message.id, at)
