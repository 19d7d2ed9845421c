"""A creature that answers from documents, in chats and through the API."""

import asyncio

import pytest

from kt_engine.tools.knowledge.citations import before_targets, with_sources
from tests.emulators.discord import Discord
from tests.emulators.models import says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.gateway.web.api.client import create
from tests.world import heard

LINK = "https://docs.test/faq.md#refunds"


@pytest.fixture
def support(world, model, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "faq.md").write_text("# FAQ\n\n## Refunds\n\nA refund takes five days.\n")
    model.respond = lambda request: says("Five days [1].")
    knowledge = [{"path": str(docs), "url": "https://docs.test/{path}"}]
    return world.creature(knowledge=knowledge, knowledge_only=True)


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_one_model_call_gives_an_answer_with_its_source(world, chat, model, support):
    await world.start(creatures=support)
    await chat.say(world.ben, chat.dm(world.ben), "How long do refunds take?")
    post = await world.shows(chat.dm(world.ben), "FAQ › Refunds")
    [request] = model.requests
    assert "A refund takes five days." in heard(request)
    assert LINK in post.text + str(getattr(post, "entities", ""))


async def test_with_nothing_relevant_it_answers_only_if_it_was_addressed(
    world, chat, model, support
):
    await world.start(creatures=support, route={"respond": "always"})
    for text in ("hello", "Who painted Guernica?"):
        await chat.say(world.ben, chat.room, text)
    await world.command(world.ben, chat.room, "status")
    await world.at_rest()
    assert not model.requests
    await world.dm(world.ben, "Who painted Guernica?")
    assert "No passage of your documents matches" in heard(model.requests[0])
    await chat.say(world.cleo, chat.room, "How long do refunds take?")
    await world.shows(chat.room, "Five days")


@pytest.mark.parametrize("stream", [False, True])
async def test_the_api_gives_the_sources_too(world, api, support, stream):
    await api.start(creatures=support)
    messages = [{"role": "user", "content": "How long do refunds take?"}]
    answer = await api.openai.chat.completions.create(
        model="worker", messages=messages, stream=stream
    )
    if stream:
        text = "".join([c.choices[0].delta.content or "" async for c in answer if c.choices])
    else:
        text = answer.choices[0].message.content
    assert text == f"Five days [1].\n\nSources:\n- [1] [FAQ › Refunds]({LINK})"


@pytest.mark.parametrize("target", ["(https://made.up/a)", "\n\n[1]: https://made.up/a"])
async def test_a_stream_holds_back_a_target_that_the_model_gave(api, model, support, target):
    await api.start(creatures=support)
    model.script(says(f"Five days [1]{target}", has_begun := asyncio.Event()))
    text = ""
    async for chunk in await create(api, "How long do refunds take?", stream=True):
        if text := text + (chunk.choices[0].delta.content or ""):
            has_begun.set()
    assert text == f"Five days [1]\n\nSources:\n- [1] [FAQ › Refunds]({LINK})"


@pytest.mark.parametrize(
    "end", ["[1](https://a.b/c) or [2](/d).", "[1]\n\n [1]: http://a.b\nMore."]
)
def test_no_beginning_of_an_answer_shows_what_is_later_removed(end):
    answer = f"See {end}"
    whole = with_sources(answer, {})
    assert whole != answer
    for length in range(len(answer) + 1):
        assert whole.startswith(before_targets(answer[:length].rstrip()))


@pytest.mark.parametrize(
    ("quote", "reply"),
    [
        (" ".join(f"word{n}" for n in range(40)), "How long do refunds take?"),
        ("How long do refunds take?", "Can you answer this?"),
    ],
    ids=["in the reply", "in the quote"],
)
async def test_a_question_is_found_in_a_reply_or_in_what_it_quotes(
    world, chat, model, support, quote, reply
):
    await world.start(creatures=support)
    quoted = await chat.say(world.cleo, chat.room, quote)
    await chat.say(world.ben, chat.room, reply, mention=True, reply_to=quoted)
    await world.shows(chat.room, "Five days")
    assert "A refund takes five days." in heard(model.requests[0])
