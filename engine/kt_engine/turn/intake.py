"""How inputs become part of a turn."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import takewhile

from kt_engine.session.events import MessageHeard, Noted, Rewound, TurnStarted
from kt_engine.session.inputs import Compact, Message, Note, Rewind, Stop, Summary
from kt_engine.session.turn import Turn
from kt_engine.store.inbox import Pending
from kt_engine.store.journal import Journal
from kt_engine.turn.host import Host

_GROUP_SECONDS = 1.0  # the messages of one group arrive one by one, with no word of how many


async def open_turn(journal: Journal, muted: bool = False) -> bool:
    """Start a turn for the next message, which stays in the inbox until it is heard."""
    for pending in journal.inbox:
        match pending.input:
            case Message(sender=sender, address=address, ref=ref, handoff=handoff):
                journal.add(TurnStarted(sender, address, ref, handoff, muted))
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


def stop_for(turn: Turn, inbox: Iterable[Pending]) -> Stop | None:
    stops = (pending.input for pending in inbox if isinstance(pending.input, Stop))
    return next((stop for stop in stops if _ends(stop, turn)), None)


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


async def hear(journal: Journal, host: Host) -> None:
    """Take in the message that opened the turn, and all that steer it."""
    turn, clock = journal.turn, journal.store.clock
    for pending in journal.inbox if turn.heard else ():
        if isinstance(pending.input, Note):
            journal.take(pending)
            await journal.commit(Noted(pending.input))
    while found := next(own_messages(turn, journal.inbox), None):
        pending, message = found
        if not _joins(message, turn):
            return
        heard = MessageHeard(message)
        if message.attachments and host.fetch:
            await journal.commit()  # so that the turn is seen to have begun
            heard = await host.fetch(message, journal.session.audience)
        if message.group:
            await clock.sleep(pending.accepted_at + _GROUP_SECONDS - clock.now())
        journal.take(pending)
        await journal.commit(heard)


def _joins(message: Message, turn: Turn) -> bool:
    if not turn.heard:
        return True
    if turn.handoff or message.handoff:  # what that turn says does not go to the chat
        return False
    if message.steers:
        return True
    return message.group is not None and message.group == turn.heard[-1].group


def _ends(stop: Stop, turn: Turn) -> bool:
    return stop.principal in (None, turn.principal.id) and stop.ref in (None, turn.ref)
