"""`/stop`, `/pause`, `/undo` and `/retry`."""

import asyncio
from dataclasses import replace

from kt_engine.session.history import History
from kt_engine.session.inputs import Compact, Rewind, Stop
from kt_engine.session.parties import PrincipalId, SessionId
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import dm_address

BUSY = "I am still at work here. Wait, or `/stop` me first."


async def stop(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """A turn that it ends says so itself, and so says it only when it is true."""
    known, everything = inbound.known, await services.conversations.at_work(inbound.conversation)
    here = [work for work in everything if work.root == known.session]
    # To be named for `stop` in a route is to be trusted with other people's turns.
    named = inbound.route.commands.get("stop", frozenset()) - {"*"}
    trusted = inbound.is_owner or inbound.subject.matches(named)
    # With nothing running right here, it is meant for the asker's own work in a thread.
    if inbound.side:
        everything = here
    own = (inbound.person, None)
    chosen = [w for w in here or everything if w.principal in own or (here and trusted)]
    stops = list({(work.root, Stop(work.principal or inbound.person)) for work in chosen})
    if known.session and known.queued:
        stops.append((known.session, Stop(inbound.person)))
    stops += await _summary_stops(inbound, trusted, services) - {*stops}
    runs = [] if here or inbound.side else await _runs_here(inbound, services)
    if own_runs := [id for id, payer in runs if trusted or payer == inbound.person]:
        await asyncio.gather(*map(services.runs.stop, own_runs))
        plan = inbound.answer("Stopped.")
    elif (here or runs) and not chosen:
        plan = inbound.answer("Only whoever asked, or one of my owners, can stop this.")
    elif not stops:
        plan = inbound.answer("Nothing is running here.")
    else:
        says_so_itself = known.busy
        plan = Plan() if says_so_itself else inbound.answer("I am stopping it.")
    plan.stops += stops
    return plan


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
        return inbound.answer("I am back.", conversations.pause(conversation, False))
    text = "I will keep quiet here until `/pause off`."
    plan = inbound.answer(text, conversations.pause(conversation, True))
    plan.stops += {(w.root, Stop(notice="")) for w in await conversations.at_work(conversation)}
    await asyncio.gather(*(services.runs.stop(id) for id, _ in await _runs_here(inbound, services)))
    return plan


async def _runs_here(
    inbound: InboundMessage, services: Services
) -> list[tuple[str, PrincipalId | None]]:
    """Those of schedules and webhooks, whose sessions are no conversation's."""
    own_dm = (
        [dm_address(inbound.account.name, inbound.subject.user)] if inbound.message.private else []
    )
    under_way = services.runs.table.under_way_at
    return [run for address in (inbound.address, *own_dm) for run in await under_way(address)]


async def undo(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    return await _rewind(inbound, services, again=False)


async def retry(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    return await _rewind(inbound, services, again=True)


async def compact(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """The session says how it went."""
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
    turn = History(await services.store.log.read(session)).last_turn if session else None
    heard = [m for m in turn.heard if m.text or m.images or m.attachments] if turn else []
    if turn and turn.handoff:
        return inbound.answer("A merge cannot be taken back or made again.")
    if not session or not turn or (again and (not heard or turn.hops)):
        return inbound.answer(f"There is nothing to {'retry' if again else 'undo'}.")
    if not again:
        done = " What my tools did stays done." if any(step.results for step in turn.steps) else ""
        plan = inbound.answer(f"I have forgotten the last exchange.{done}")
        plan.inputs.append((session, Rewind(turn.position)))
        return plan
    # The new turn is the asker's, with their rights. Each signature still says who wrote what.
    repeats = [
        replace(m, sender=inbound.sender, address=inbound.address, ref=inbound.ref, steers=True)
        for m in heard
    ]
    return Plan(inputs=[(session, Rewind(turn.position)), *((session, m) for m in repeats)])
