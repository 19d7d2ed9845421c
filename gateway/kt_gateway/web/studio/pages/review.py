"""The Review page, with what its buttons do, and what the chat's thumbs show."""

from dataclasses import asdict
from typing import Annotated

from aiohttp import web
from pydantic import Field

from kt_adapters.web import user_of
from kt_engine.util.text import Text
from kt_gateway.db.parts import Parts
from kt_gateway.db.reviews import Reason, ReviewTable, TurnKey
from kt_gateway.review.queue import LABELS, LONGEST_ANSWER, LONGEST_QUESTION, ReviewQueue
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.feedback import RATINGS
from kt_gateway.web.api.shapes import BY_NUMBER, Given, Name
from kt_gateway.web.studio.page import PageContent, Query


class ReviewQuery(Query):
    creature: Name | None = None
    reason: Reason | None = None


class TurnIds(Given):
    turns: Annotated[Text, Field(max_length=100_000)] = ""
    """Their ids, with spaces between."""


class NewAnswer(TurnIds):
    creature: Name
    question: str
    answer: str


class ThumbsQuery(Given):
    messages: Annotated[Text, Field(max_length=4000)] = ""
    """Their ids in the caller's browser chats, with spaces between."""


async def show(call: ApiCall, query: ReviewQuery) -> PageContent:
    queue, skipped = _queue(call), BY_NUMBER.read(query) or 0
    waiting = await queue.waiting(query.creature, query.reason)
    groups, more = BY_NUMBER.cut(waiting.groups[skipped:], query, lambda _: skipped + query.limit)
    return PageContent(
        "review.html",
        groups=groups,
        waiting=waiting,
        answers=await queue.answers(query.creature),
        creatures=sorted(call.services.config.creatures),
        labels=LABELS,
        longest_question=LONGEST_QUESTION,
        longest_answer=LONGEST_ANSWER,
        query=query,
        more=more,
    )


async def dismiss(call: ApiCall, body: TurnIds) -> web.Response:
    await _queue(call).dismiss(body.turns.split())
    return web.json_response({})


async def keep(call: ApiCall, body: TurnIds) -> web.Response:
    await _queue(call).keep(body.turns.split())
    return web.json_response({})


async def answer(call: ApiCall, body: NewAnswer) -> web.Response:
    written = await _queue(call).answer(
        body.creature, body.question, body.answer, body.turns.split()
    )
    return web.json_response({"id": written.id})


async def remove_answer(call: ApiCall, answer: str) -> web.Response:
    await _queue(call).remove_answer(answer)
    return web.json_response({})


async def thumbs(call: ApiCall, query: ThumbsQuery) -> web.Response:
    """Lists the messages that can be rated, each with its turn and the caller's rating of that."""
    store, caller, replies = call.services.store, call.caller, []
    names = {rating: name for name, rating in RATINGS.items()}
    for message, chat, session, position in await Parts(store.database).in_browser(
        query.messages.split()
    ):
        if user_of(chat) == caller.user and (start := await store.log.turn_at(session, position)):
            turn = TurnKey(session, start.position)
            rating = await ReviewTable(store).rating_by(caller.sender.id, turn)
            replies.append(asdict(turn) | {"message": message, "rating": rating and names[rating]})
    return web.json_response(replies)


def _queue(call: ApiCall) -> ReviewQueue:
    return ReviewQueue(call.services.store, call.services.config.creatures)
