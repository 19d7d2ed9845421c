"""Rates a turn, for a reaction, a button in the browser or a call of the API alike."""

from collections.abc import Collection

from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.store import Store
from kt_gateway.db.reviews import Rating, ReviewTable, TurnKey

EITHER: tuple[Rating, ...] = (1, -1)


async def rate(
    store: Store,
    session: SessionId,
    position: int,
    rater: PrincipalId | None,
    *,
    given: Rating | None = None,
    withdrawn: Collection[Rating] = (),
    message: str = "",
) -> TurnKey | None:
    """Rates the turn that holds a position, and returns it. Returns None if there is none.

    With no `rater`, everyone's ratings are withdrawn. Each `message` that is reacted to has
    ratings of its own, so that a turn keeps one for as long as any such reaction is there.
    """
    if not (start := await store.log.turn_at(session, position)):
        return None
    table, turn = ReviewTable(store), TurnKey(session, start.position)
    rows = [table.withdraw(turn, rater, old, message) for old in withdrawn if old != given]
    if rater and given:
        rows.append(table.rate(turn, start.principal.id, rater, given, message))
    await store.database.commit(*rows)
    return turn
