"""The one check of whom a turn is for, on which the use of a subscription rests."""

from kt_engine.library.evals.cases import TESTER
from kt_engine.session.parties import Address, Principal
from kt_engine.session.turn import Turn
from kt_gateway.core.access import OPERATOR_ID
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import Origin
from kt_gateway.db.outages import FOR_NON_OWNERS
from kt_gateway.schedules.configured import Declarations


def is_for_owner(services: Services, turn: Turn) -> bool:
    """Sub-agents, members, summaries and replays keep the origin of the message behind them."""
    asked = {(message.sender, message.address, message.ref) for message in turn.heard}
    asked.add((turn.principal, turn.address, turn.ref))
    return all(_is_owner(services, *each) for each in asked)


def outage_name(services: Services, turn: Turn, model: str) -> str:
    """Keeps an outage of the shared models from delaying owners, and the other way round."""
    is_apart = services.engine.models.reaches_subscription(model)
    return model + FOR_NON_OWNERS if is_apart and not is_for_owner(services, turn) else model


def _is_owner(services: Services, sender: Principal, address: Address | None, ref: str) -> bool:
    if not (origin := Origin.from_ref(ref)):
        return sender == TESTER  # Only the operator can run a test case or try a draft.
    if origin.run and not origin.run.payer:  # No person in a chat has asked for this run.
        kind, _, id = origin.run.source.partition(":")
        if kind != "schedule":
            return origin.run.source == OPERATOR_ID
        declared = Declarations(services.config, services.engine.creatures)
        return declared.get(id, services.store.clock.now()) is not None
    policy = services.config.policies.get(address.outlet) if address else None
    return bool(policy and not origin.unasked and origin.standing.matches(policy.owners))
