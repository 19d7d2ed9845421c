"""How inputs become part of a turn."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from kt_engine.creature.rule import Rule, with_records
from kt_engine.session.events import MessageHeard, Noted, Rewound, TurnStarted
from kt_engine.session.inputs import Compact, Message, Note, Rewind, Stop, Summary
from kt_engine.session.parties import PrincipalId
from kt_engine.session.turn import Turn
from kt_engine.store.inbox import Pending
from kt_engine.store.journal import Journal
from kt_engine.turn.host import Host

_GROUP_SECONDS = 1.0  # the messages of one group arrive one by one, with no word of how many
_CLOCK_SKEW = 60  # seconds by which the clocks of a cluster may differ
# Without a last line, a small model goes on with the records and does not answer.
_END_OF_RECORDS = "[End of the records. Now answer the message above them.]"


async def open_turn(journal: Journal, muted: bool = False) -> bool:
    """Start a turn for the next message, which stays in the inbox until it is heard."""
    for pending in _due(journal.inbox, journal.store.clock.now()):
        match pending.input:
            case Message(sender=sender, address=address, ref=ref, handoff=handoff):
                journal.add(TurnStarted(sender, address, ref, handoff, muted, pending.accepted_at))
                return True
            case Note() as note:
                journal.take(pending)
                journal.add(Noted(note))
                await asyncio.sleep(0)  # an API caller's history can be thousands of these
            case Rewind(to=position):
                journal.take(pending)
                journal.add(Rewound(position))
                return False
            case Summary() | Compact():
                pass  # these are for compaction
            case _:  # a stop or an answer, whose turn is already over
                journal.take(pending)
    return False


def next_due(inbox: Sequence[Pending], now: float) -> float | None:
    """When a session with no open turn next has work."""
    if any(_due(inbox, now)):
        return now
    return min(held_until(inbox, now).values(), default=None)


def held_until(inbox: Sequence[Pending], now: float) -> dict[PrincipalId, float]:
    """For each sender whose messages must wait, when the first of them is due."""
    return {
        pending.input.sender.id: pending.input.not_before
        for pending in reversed(inbox)
        if isinstance(pending.input, Message) and _waits(pending, now)
    }


def _due(inbox: Sequence[Pending], now: float) -> Iterator[Pending]:
    """Leaves out the messages that must wait. A stop ends the wait of those that it is for."""
    waiting: set[PrincipalId] = set()
    for index, pending in enumerate(inbox):
        message = pending.input
        if isinstance(message, Message) and (message.sender.id in waiting or _waits(pending, now)):
            stops = (p.input for p in inbox[index:] if isinstance(p.input, Stop))
            if not any(_ends(stop, message.sender.id, message.ref) for stop in stops):
                waiting.add(message.sender.id)
                continue
        yield pending


def _waits(pending: Pending, now: float) -> bool:
    """A message that was accepted by a clock that has since been set back waits no longer."""
    until = pending.input.not_before if isinstance(pending.input, Message) else 0
    return pending.accepted_at - _CLOCK_SKEW < now < until


def stop_for(turn: Turn, inbox: Iterable[Pending]) -> Stop | None:
    stops = (pending.input for pending in inbox if isinstance(pending.input, Stop))
    return next((stop for stop in stops if _ends(stop, turn.principal.id, turn.ref)), None)


def own_messages(turn: Turn, inbox: Iterable[Pending]) -> Iterator[tuple[Pending, Message]]:
    """What the turn's principal has written at its address, up to any stop."""
    for pending in takewhile(lambda pending: not stop_for(turn, [pending]), inbox):
        message = pending.input
        if (
            isinstance(message, Message)
            and message.sender.id == turn.principal.id
            and message.address == turn.address
        ):
            yield pending, message


async def hear(journal: Journal, host: Host, rules: Sequence[Rule]) -> None:
    """Take in the message that opened the turn, and all that steer it."""
    turn, clock = journal.turn, journal.store.clock
    for pending in journal.inbox if turn.heard else ():
        if isinstance(pending.input, Note):
            journal.take(pending)
            await journal.commit(Noted(pending.input))
    while found := next(own_messages(turn, journal.inbox), None):
        pending, message = found
        if not _joins(pending, turn, clock.now()):
            return
        if message.records.endswith(_END_OF_RECORDS):  # It is a retry, so they are looked up anew.
            message = replace(message, records="", citations=())
        heard = MessageHeard(message)
        if message.attachments and host.fetch:
            await journal.commit()  # so that the turn is seen to have begun
            heard = await host.fetch(message, journal.session.audience)
        heard = replace(heard, message=await _with_all_records(journal, heard.message, rules))
        if message.group or message.unfinished:
            age = max(clock.now() - pending.accepted_at, 0)  # the clock may have been set back
            await clock.sleep(_GROUP_SECONDS - age)
        journal.take(pending)
        await journal.commit(heard)


async def _with_all_records(journal: Journal, message: Message, rules: Sequence[Rule]) -> Message:
    for rule in rules:
        message = await rule.on_message(journal, message)
    return with_records(message, _END_OF_RECORDS) if message.records else message


async def missed_a_part(journal: Journal, inbox: Iterable[Pending]) -> bool:
    """Whether the turn's first model call lacks a part of its message that has come since."""
    turn, clock, parts = journal.turn, journal.store.clock, len(journal.turn.heard)

    def next_joins(inbox: Iterable[Pending]) -> Message | None:
        found = next(own_messages(turn, inbox), None)
        return found[1] if found and _joins(found[0], turn, clock.now()) else None

    def has_part(inbox: Iterable[Pending]) -> bool:
        is_hearing = len(turn.heard) != parts or next_joins(journal.inbox)
        return not (turn.steps or is_hearing) and bool((m := next_joins(inbox)) and m.continues)

    if not has_part(inbox):
        return False
    await journal.await_commit(_GROUP_SECONDS)  # the part may be on its way into the log
    return has_part(await journal.store.inbox.pending(journal.session.id))


def _joins(pending: Pending, turn: Turn, now: float) -> bool:
    if not turn.heard:
        return True
    if not isinstance(message := pending.input, Message) or _waits(pending, now):
        return False
    if turn.handoff or message.handoff:  # what that turn says does not go to the chat
        return False
    if message.steers or message.continues:
        return True
    return message.group is not None and message.group == turn.heard[-1].group


def _ends(stop: Stop, principal: PrincipalId, ref: str) -> bool:
    return stop.principal in (None, principal) and stop.ref in (None, ref)
