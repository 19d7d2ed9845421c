"""`/stop`, `/pause`, `/undo` and `/retry`."""

import asyncio
from dataclasses import replace

from kt_engine.session.history import History
from kt_engine.session.inputs import Compact, Rewind, Stop
from kt_engine.session.parties import PrincipalId, SessionId
from kt_gateway.chat.inbound.message import Arrival, Plan
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import dm_address

BUSY = "I am still at work here. Wait, or `/stop` me first."


async def stop(arrival: Arrival, argument: str, services: Services) -> Plan:
    """A turn that it ends says so itself, and so says it only when it is true."""
    known, everything = arrival.known, await services.conversations.at_work(arrival.conversation)
    here = [work for work in everything if work.root == known.session]
    # To be named for `stop` in a route is to be trusted with other people's turns.
    named = arrival.route.commands.get("stop", frozenset()) - {"*"}
    trusted = arrival.is_owner or arrival.standing.matches(named)
    # With nothing running right here, it is meant for the asker's own work in a thread.
    if arrival.side:
        everything = here
    own = (arrival.person, None)
    chosen = [w for w in here or everything if w.principal in own or (here and trusted)]
    stops = list({(work.root, Stop(work.principal or arrival.person)) for work in chosen})
    if known.session and known.queued:
        stops.append((known.session, Stop(arrival.person)))
    stops += await _summary_stops(arrival, trusted, services) - {*stops}
    runs = [] if here or arrival.side else await _runs_here(arrival, services)
    if own_runs := [id for id, payer in runs if trusted or payer == arrival.person]:
        await asyncio.gather(*map(services.runs.stop, own_runs))
        plan = arrival.answer("Stopped.")
    elif (here or runs) and not chosen:
        plan = arrival.answer("Only whoever asked, or one of my owners, can stop this.")
    elif not stops:
        plan = arrival.answer("Nothing is running here.")
    else:
        says_so_itself = known.busy
        plan = Plan() if says_so_itself else arrival.answer("I am stopping it.")
    plan.stops += stops
    return plan


async def _summary_stops(
    arrival: Arrival, trusted: bool, services: Services
) -> set[tuple[SessionId, Stop]]:
    """A summary is the work of whoever pays for it."""
    if not (session := arrival.known.session):
        return set()
    summarisers = await services.store.sessions.summarisers(session)
    payers = {summariser.turn_principal or arrival.person for summariser in summarisers}
    return {(session, Stop(payer)) for payer in payers if trusted or payer == arrival.person}


async def pause(arrival: Arrival, argument: str, services: Services) -> Plan:
    conversations, conversation = services.conversations, arrival.conversation
    if argument.lower() == "off":
        return arrival.answer("I am back.", conversations.pause(conversation, False))
    text = "I will keep quiet here until `/pause off`."
    plan = arrival.answer(text, conversations.pause(conversation, True))
    plan.stops += {(w.root, Stop(notice="")) for w in await conversations.at_work(conversation)}
    await asyncio.gather(*(services.runs.stop(id) for id, _ in await _runs_here(arrival, services)))
    return plan


async def _runs_here(arrival: Arrival, services: Services) -> list[tuple[str, PrincipalId | None]]:
    """Those of schedules and webhooks, whose sessions are no conversation's."""
    own_dm = [dm_address(arrival.account.name, arrival.standing.user)] * arrival.message.private
    under_way = services.runs.ledger.under_way_at
    return [run for address in (arrival.address, *own_dm) for run in await under_way(address)]


async def undo(arrival: Arrival, argument: str, services: Services) -> Plan:
    return await _rewind(arrival, services, again=False)


async def retry(arrival: Arrival, argument: str, services: Services) -> Plan:
    return await _rewind(arrival, services, again=True)


async def compact(arrival: Arrival, argument: str, services: Services) -> Plan:
    """The session says how it went."""
    session = arrival.known.session
    if not session or not History(await services.store.log.recent(session)).last_turn:
        return arrival.answer("There is nothing to compact yet.")
    plan = arrival.answer("I will, at my next step.") if arrival.known.busy else Plan()
    plan.inputs.append((session, Compact(arrival.sender, arrival.address, arrival.ref)))
    return plan


async def _rewind(arrival: Arrival, services: Services, *, again: bool) -> Plan:
    if arrival.known.busy:
        return arrival.answer(BUSY)
    if services.engine.creatures[arrival.conversation.creature].team and not arrival.side:
        return arrival.answer(
            "A team's work cannot be taken back. Ask again, or start a `/new` one."
        )
    session = arrival.known.session
    turn = History(await services.store.log.read(session)).last_turn if session else None
    heard = [m for m in turn.heard if m.text or m.images or m.attachments] if turn else []
    if turn and turn.handoff:
        return arrival.answer("A merge cannot be taken back or made again.")
    if not session or not turn or (again and (not heard or turn.hops)):
        return arrival.answer(f"There is nothing to {'retry' if again else 'undo'}.")
    if not again:
        done = " What my tools did stays done." * any(step.results for step in turn.steps)
        plan = arrival.answer(f"I have forgotten the last exchange.{done}")
        plan.inputs.append((session, Rewind(turn.position)))
        return plan
    # The new turn is the asker's, with their rights. Each signature still says who wrote what.
    repeats = [
        replace(m, sender=arrival.sender, address=arrival.address, ref=arrival.ref, steers=True)
        for m in heard
    ]
    return Plan(inputs=[(session, Rewind(turn.position)), *((session, m) for m in repeats)])
