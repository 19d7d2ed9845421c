"""Work ends with its owner: a turn goes on only while whoever asked may still talk to the bot."""

from kt_adapters import ChatId
from kt_engine.errors import Refusal
from kt_engine.session.parties import PrincipalId
from kt_engine.session.turn import Turn
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB, Policy
from kt_gateway.config.who import AccessSubject
from kt_gateway.db.addresses import Origin
from kt_gateway.db.people import People

OPERATOR_ID = PrincipalId("caller:operator")


async def is_allowed(policy: Policy, people: People, account: str, who: AccessSubject) -> bool:
    """The store is asked only about someone whom the config does not let in."""
    if policy.allows(who, paired=False):
        return True
    return policy.allows(who, paired=await people.is_paired(account, who.user))


async def require_allowed(config: Config, people: People, turn: Turn) -> None:
    """Raises `Refusal`, with no notice, since the bot no longer speaks to them."""
    if not (asker := await _asker(people, turn)) or not (policy := config.policies.get(asker[0])):
        return
    account, who = asker
    approves = who.matches(policy.who_approves - {"*"}) and not who.matches(policy.block)
    if not approves and not await is_allowed(policy, people, account, who):
        raise Refusal("", "whoever asked for this is no longer allowed")


async def _asker(people: People, turn: Turn) -> tuple[str, AccessSubject] | None:
    """The account and the person, unless the config itself has asked for the turn."""
    origin = Origin.from_ref(turn.ref)
    if not origin or origin.unasked or (origin.run and not origin.run.payer):
        return None
    if turn.address:
        return turn.address.outlet, origin.standing
    # A member's request through the API has no chat.
    payer = origin.run and origin.run.payer
    user = payer and await people.user_of(WEB, await people.now_known_as(PrincipalId(payer)))
    return (WEB, AccessSubject(user, (ChatId(user),), private=True)) if user else None
