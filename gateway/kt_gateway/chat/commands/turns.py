"""Commands that act on turns, such as `/stop`, `/undo`, `/compact`, `/btw` and `/merge`."""

import asyncio
import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import replace
from math import inf

from kt_adapters import (
    AdapterError,
    Attempt,
    Edits,
    FindsSends,
    MessageId,
    Outgoing,
    Pings,
    Place,
    Threads,
)
from kt_engine.session.events import LogEntry, TurnStarted
from kt_engine.session.history import History
from kt_engine.session.inputs import Compact, Handoff, Message, Rewind, Stop
from kt_engine.session.parties import Address, PrincipalId, SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.database import Statement
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.sessions import new_session_id
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_engine.util.text import title_of
from kt_gateway.chat.inbound.hand_over import hand_over
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.chat.threads import open_thread
from kt_gateway.core.delivery.undelivered import discarding, long_replies
from kt_gateway.core.notices import literal
from kt_gateway.core.runs.runs import Runs
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import dm_address
from kt_gateway.db.attention import Gap, reopen_gap
from kt_gateway.db.reviews import ReviewTable, TurnKey
from kt_gateway.db.side_threads import SIDE_TITLE, SideThread

BUSY = "I am still at work here. Wait, or `/stop` me first."
log = logging.getLogger(__name__)

_CUT = "I stopped sending the long reply, and dropped the rest of it."
_MERGE_STEPS = 3
_AT_ONCE = 3  # each is a call with the whole context, and all would pass a budget together
_SUMMARISE = (
    "Sum up this side conversation for the main one, in at most five short lines: what was asked,"
    " and what was found or decided. Leave out what an earlier summary said. Write nothing else."
)


async def stop(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """Stops work here. A stopped turn posts its own notice, so the notice is always true."""
    known, everything = inbound.known, await services.conversations.at_work(inbound.conversation)
    here = [work for work in everything if work.root == known.session]
    trusted = inbound.is_trusted_with("stop")
    # With nothing running right here, it is meant for the asker's own work in a thread.
    if inbound.side:
        everything = here
    own = (inbound.person, None)
    chosen = [w for w in here or everything if w.principal in own or (here and trusted)]
    stops = list({(work.root, Stop(work.principal or inbound.person)) for work in chosen})
    if known.session and known.queued:
        stops.append((known.session, Stop(inbound.person)))
    stops += await _summary_stops(inbound, trusted, services) - {*stops}
    runs = [] if here or inbound.side else await _runs_here(inbound, services.runs)
    own_runs = [id for id, payer in runs if trusted or payer == inbound.person]
    own_replies, other_replies = await _long_replies(inbound, trusted, services.store)
    await asyncio.gather(*map(services.runs.stop, own_runs))
    if own_replies:
        plan = inbound.answer(_CUT, *await discarding(services.store, own_replies, "stopped"))
    elif own_runs:
        plan = inbound.answer("Stopped.")
    elif ((here or runs) and not chosen) or (other_replies and not stops):
        plan = inbound.answer("Only whoever asked, or one of my owners, can stop this.")
    elif not stops:
        plan = inbound.answer("Nothing is running here.")
    else:
        plan = Plan() if known.busy else inbound.answer("I am stopping it.")
    plan.stops += stops
    return plan


async def _long_replies(
    inbound: InboundMessage, trusted: bool, store: Store
) -> tuple[list[OutboxRow], list[OutboxRow]]:
    """Lists the long replies that are on their way here: those the asker may stop, and the rest."""
    own: list[OutboxRow] = []
    others: list[OutboxRow] = []
    for address in _addresses(inbound):
        for row, origin in await long_replies(store, address, inbound.account.adapter.limits.text):
            asked = origin.standing.user == inbound.subject.user
            is_theirs = origin.run.payer == inbound.person if origin.run else asked
            (own if trusted or is_theirs else others).append(row)
    return own, others


async def _summary_stops(
    inbound: InboundMessage, trusted: bool, services: Services
) -> set[tuple[SessionId, Stop]]:
    """A summary is the work of whoever pays for it."""
    if not (session := inbound.known.session):
        return set()
    summarisers = await services.store.sessions.summarisers(session)
    payers = {summariser.turn_principal or inbound.person for summariser in summarisers}
    return {(session, Stop(payer)) for payer in payers if trusted or payer == inbound.person}


async def pause(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    conversations, conversation = services.conversations, inbound.conversation
    if argument.lower() == "off":
        return inbound.answer("I am back.", conversations.unpause(conversation))
    text = "I will keep quiet here until `/pause off`."
    plan = inbound.answer(text, *conversations.pause(conversation))
    plan.stops += {(w.root, Stop(notice="")) for w in await conversations.at_work(conversation)}
    runs = await _runs_here(inbound, services.runs)
    await asyncio.gather(*(services.runs.stop(id) for id, _ in runs))
    return plan


async def _runs_here(inbound: InboundMessage, runs: Runs) -> list[tuple[str, PrincipalId | None]]:
    """Lists the runs of schedules and webhooks that answer here, which no conversation holds."""
    return [run for to in _addresses(inbound) for run in await runs.table.under_way_at(to)]


def _addresses(inbound: InboundMessage) -> list[Address]:
    """A DM has a second address, by its user."""
    by_user = dm_address(inbound.account.name, inbound.subject.user)
    return [inbound.address, by_user] if inbound.message.private else [inbound.address]


async def undo(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    return await _rewind(inbound, services, again=False)


async def retry(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    return await _rewind(inbound, services, again=True)


async def compact(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """It posts no result, since the session does that once it has compacted."""
    session = inbound.known.session
    if not session or not History(await services.store.log.recent(session)).last_turn:
        return inbound.answer("There is nothing to compact yet.")
    plan = inbound.answer("I will, at my next step.") if inbound.known.busy else Plan()
    plan.inputs.append((session, Compact(inbound.sender, inbound.address, inbound.ref)))
    return plan


async def _rewind(inbound: InboundMessage, services: Services, *, again: bool) -> Plan:
    if inbound.known.busy:
        return inbound.answer(BUSY)
    if services.engine.creatures[inbound.conversation.creature].team and not inbound.side:
        return inbound.answer(
            "A team's work cannot be taken back. Ask again, or start a `/new` one."
        )
    session = inbound.known.session
    turn = await _last_turn(services.store, session) if session else None
    heard = [m for m in turn.heard if m.text or m.images or m.attachments] if turn else []
    if turn and turn.handoff:
        return inbound.answer("A merge cannot be taken back or made again.")
    if not session or not turn or (again and (not heard or turn.hops)):
        return inbound.answer(f"There is nothing to {'retry' if again else 'undo'}.")
    if not again:
        done = " What my tools did stays done." if any(step.results for step in turn.steps) else ""
        plan = inbound.answer(f"I have forgotten the last exchange.{done}")
        plan.rows += [reopen_gap(session, Gap.from_json(m.missed)) for m in heard[::-1] if m.missed]
        plan.inputs.append((session, Rewind(turn.position)))
        return plan
    # The new turn is the asker's, with their rights. Each signature still says who wrote what.
    repeats = [
        replace(m, sender=inbound.sender, address=inbound.address, ref=inbound.ref, steers=True)
        for m in heard
    ]
    plan = Plan(inputs=[(session, Rewind(turn.position)), *((session, m) for m in repeats)])
    retried = TurnKey(session, turn.position)
    plan.rows.append(ReviewTable(services.store).flag(retried, turn.principal.id, "retried"))
    return plan


async def _last_turn(store: Store, session: SessionId) -> Turn | None:
    """An earlier `/undo` counts, though it may still be in the inbox."""
    inbox = await store.inbox.pending(session)
    end = min((item.input.to for item in inbox if isinstance(item.input, Rewind)), default=inf)
    latest: list[LogEntry] = []
    async for page in store.log.pages_from_end(await store.sessions.get(session)):
        for entry in (entry for entry in reversed(page) if entry.position < end):
            latest.append(entry)
            if isinstance(entry.event, TurnStarted):
                return History(reversed(latest)).last_turn
    return None


async def btw(inbound: InboundMessage, question: str, services: Services) -> Plan:
    message, creature = inbound.message, services.engine.creatures[inbound.conversation.creature]
    if not creature.fork_enabled:
        return inbound.answer("Side questions are turned off for me.")
    if not question:
        return inbound.answer("Write `/btw` and a question. I answer it aside, even while I work.")
    asked = replace(inbound, message=replace(message, text=question), command=None)
    if inbound.side:  # it is aside already
        return await hand_over(asked, services.store, services.settings)
    if await services.side_threads.at_work(inbound.account.name, message.author.id) >= _AT_ONCE:
        return inbound.answer(
            f"I am on {_AT_ONCE} of your side questions. Ask again when one is done."
        )
    home = inbound.conversation.place
    place = await _open_thread(inbound, question, services.store.clock)
    if not place and not inbound.account.adapter.limits.replies:
        return inbound.answer("I could not open a thread for that. Please try again.")
    parent, rows = await _parent(inbound, question, services)
    side = SideThread(
        new_session_id(), parent, creature.name, place or home, home, message.author.id
    )
    conversation = replace(inbound.conversation, place=side.place, member=side.member)
    rows += [
        *services.store.sessions.fork(side.session, parent),
        services.side_threads.add(inbound.account.name, side),
        *services.side_threads.add_message(inbound.account.name, side, message),
        services.conversations.bind(conversation, side.session),
    ]
    known = replace(inbound.known, session=side.session, bound=False, turn_principal=None, queued=0)
    aside = replace(asked, conversation=conversation, known=known, side=side)
    plan = await hand_over(aside, services.store, services.settings)
    plan.rows[:0] = rows
    return plan


async def merge(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    if not (side := inbound.side):
        return inbound.answer("Use `/merge` in a side thread, which `/btw` opens.")
    if not await services.conversations.is_bound(side.parent):
        return inbound.answer("The conversation that this came from has been left, by `/new`.")
    if inbound.route.session_scope == "user" and not (inbound.owns_session or inbound.is_owner):
        return inbound.answer("Only whoever opened this side thread can merge it.")
    never_used = not (await services.store.sessions.get(side.parent)).head
    if never_used and inbound.opens_threads and not side.home.thread:
        return inbound.answer(
            "This was asked beside no conversation, so there is none to merge into."
        )
    author = inbound.message.author
    name = json.dumps(author.name, ensure_ascii=False)
    heading = f"[A summary of a side conversation, passed on by {name}, id {author.id}]"
    handoff = Handoff(side.parent, "", _MERGE_STEPS, "merge", heading)
    request = Message(_SUMMARISE, inbound.sender, inbound.address, inbound.ref, handoff=handoff)
    return Plan(inputs=[(side.session, request)])


async def _parent(
    inbound: InboundMessage, question: str, services: Services
) -> tuple[SessionId, list[Statement]]:
    """Asked in a channel whose conversations are all in threads, it is about the asker's own."""
    if inbound.opens_threads and not inbound.message.place.thread:
        latest = services.conversations.latest_thread
        if found := await latest(inbound.conversation, inbound.audience, inbound.person):
            return found, []
    return inbound.session(services.store, title_of(question))


async def _open_thread(inbound: InboundMessage, question: str, clock: Clock) -> Place | None:
    """Opens a thread in the same chat, unless more people could see it than saw the question."""
    message, adapter = inbound.message, inbound.account.adapter
    allowed = not message.secluded and (adapter.limits.dm_threads or not message.private)
    if not allowed or not isinstance(adapter, Threads):
        return None
    chat, posted = message.place.chat, None
    try:
        if message.place.thread or not message.visible:
            posted = await _post_root(inbound, question)
        title = title_of(SIDE_TITLE + question)
        thread = await open_thread(adapter, chat, posted or message.id, title, clock)
    except AdapterError as error:
        log.info("%s: no thread for a side question: %s", inbound.account.name, error)
        if posted and isinstance(adapter, Edits):
            with suppress(AdapterError):
                await adapter.delete(Place(chat), posted)
        return None
    return replace(inbound.conversation.place, thread=thread.thread)


async def _post_root(inbound: InboundMessage, question: str) -> MessageId:
    """A message for the thread to hang from. Its key lets a redelivered command find it again."""
    message, adapter = inbound.message, inbound.account.adapter
    chat, limits = Place(message.place.chat), adapter.limits
    link = limits.thread_link if message.place.thread else None
    thread = message.place.thread or ""
    ids = {"chat": chat.chat, "thread": thread, "digits": "".join(filter(str.isdigit, thread))}
    where = f" in {link.format(**ids)}" if link else ""
    text = f"{literal(message.author.name)} asks aside{where}: {literal(question[:300])}"
    chunk = limits.dialect(text, limits.text, Pings())[0]
    key = hashlib.sha256(inbound.key.source.encode()).hexdigest()[:24]
    if isinstance(adapter, FindsSends) and message.visible and message.sent_at:
        with suppress(AdapterError):
            attempt = Attempt(key, chat, chunk.text, False, message.sent_at, frozenset())
            if found := await adapter.find(attempt):
                return found
    return await adapter.send(Outgoing(key, chat, chunk))
