"""/api/sessions/{session}/feedback."""

from collections.abc import Mapping
from typing import Literal

from kt_engine.errors import NotFoundError
from kt_gateway.core.feedback import EITHER, rate
from kt_gateway.db.reviews import Rating
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.api.shapes import Given, Position, View

Thumb = Literal["up", "down"]
RATINGS: Mapping[Thumb, Rating] = {"up": 1, "down": -1}


class Feedback(Given):
    rating: Thumb | None
    """Null withdraws yours."""
    position: Position | None = None
    """That of any event of the turn. Default: the latest turn."""


class FeedbackView(View):
    rating: Thumb | None
    position: int
    """That of the turn's first event."""


async def rate_turn(call: ApiCall, session: str, body: Feedback) -> FeedbackView:
    """Rate a turn, in place of any rating that you gave it before."""
    found, rater = await find_session(call, session), call.caller.sender.id
    position = found.head if body.position is None else body.position
    if position > found.head:
        raise NotFoundError(f"this log ends at {found.head}. Give a `position` up to there")
    given = RATINGS[body.rating] if body.rating else None
    turn = await rate(call.services.store, found.id, position, rater, given=given, withdrawn=EITHER)
    if not turn:
        raise NotFoundError(f"no turn of this session had begun at position {position}")
    return FeedbackView(rating=body.rating, position=turn.position)
