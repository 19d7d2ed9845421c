"""What waits for review, and what the operator can do about it."""

import json

import aiohttp
import pytest

from kt_gateway.review.grouping import like_questions
from tests.emulators.discord import Discord
from tests.emulators.models import calls, fails, says
from tests.end_to_end.browser import MARKUP
from tests.gateway.maintenance.helpers import count, kt
from tests.gateway.review.test_feedback import ratings, reply_to
from tests.gateway.web.studio.conftest import Studio
from tests.world import heard

QUESTION, ANSWER = "Do you ship to Norway?", "Yes, we ship to Norway in *nine* days."


@pytest.fixture
def support(world, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "faq.md").write_text("# FAQ\n\n## Refunds\n\nA refund takes five days.\n")
    return world.creature(knowledge=[{"path": str(docs)}], knowledge_only=True)


async def review(world, *arguments):
    result = await kt(world.folder, "review", *arguments)
    assert result.exit_code == 0, result.output
    return result.output


async def waiting(world, *options):
    await world.at_rest()
    groups = json.loads(await review(world, "list", "--json", *options))["groups"]
    return [group["turns"] for group in groups]


async def reasons(world, *options):
    groups = await waiting(world, *options)
    return {turn["question"]: turn["reasons"] for turns in groups for turn in turns}


def test_like_questions_are_grouped_and_those_that_merely_share_a_word_are_not():
    """The groups are model-labelled."""
    groups = [
        [
            "How do I reset my password?",
            "password reset pls",
            "I forgot my password, can I reset it",
        ],
        ["Do you ship to Norway?", "Hi! Is shipping to Norway possible?"],
        ["Can I export my notes as PDF?", "export to pdf", "How does exporting a PDF work?"],
        ["Why was my account charged twice this month?"],
        ["How do I delete my account?", "Please delete my account, thanks"],
        ["如何重置密码", "怎么重置密码"],
        ["hello"],
        [""],
    ]
    questions = [question for group in groups for question in group]
    assert [[questions[i] for i in found] for found in like_questions(questions)] == groups


@pytest.mark.slow
@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_each_reason_brings_a_turn_and_a_good_turn_stays_out(world, chat, model):
    await world.start(route={"may_ping": "role:77"})
    thread = chat.new_thread()
    liked, disliked = [await reply_to(world, world.ben, word, thread) for word in ("good", "bad")]
    await chat.react(world.ben, liked, "👍")
    for user in world.ben, world.cleo:
        await chat.react(user, disliked, "👎")
    model.script(says("Over to <@&77>"), fails(400, "No such model"))
    await world.ask(world.ben, thread, "refund", mention=True)
    await world.dm(world.ben, "broken")
    await world.dm(world.cleo, "weak")
    await world.at_rest()
    await world.command(world.cleo, chat.dm(world.cleo), "retry")
    assert await reasons(world) == {
        "bad": {"disliked": 2},
        "refund": {"handed_over": 1},
        "broken": {"failed": 1},
        "weak": {"retried": 1},
    }
    [[failed]] = await waiting(world, "--reason", "failed")
    assert "No such model" in failed["error"]
    [[retried]] = await waiting(world, "--reason", "retried", "--creature", "worker")
    assert retried["reply"] == "re weak"


@pytest.mark.slow
async def test_a_gap_is_a_question_that_no_document_answered(world, chat, model, support):
    await world.start(creatures=support, route={"respond": "always"})
    for text in "hello", "How long do refunds take?", QUESTION, "Is shipping to Norway possible":
        await world.dm(world.ben, text)
        await world.command(world.ben, chat.dm(world.ben), "new")
    model.script(calls("search_knowledge", query="refund"), says("Five days [1]."))
    await world.dm(world.cleo, "When is my money returned?")
    for text in "nice weather in Paris", "Who painted Guernica?":
        await chat.say(world.ben, chat.room, text)
        await ratings(world)
    assert [[turn["question"] for turn in turns] for turns in await waiting(world)] == [
        ["Is shipping to Norway possible", QUESTION],
        ["Who painted Guernica?"],
    ]
    assert "worker: 2 like questions" in await review(world)


@pytest.mark.slow
async def test_a_dismissed_turn_keeps_its_rating_and_comes_back_with_a_new_one(world, chat):
    await world.start()
    reply = await reply_to(world, world.ben, "bad")
    await chat.react(world.ben, reply, "👎")
    await ratings(world)
    [[turn]] = await waiting(world)
    refused = await kt(world.folder, "review", "dismiss", turn["id"], "nothing:1")
    assert "no turn `nothing:1`" in refused.output and await waiting(world)
    await review(world, "dismiss", turn["id"])
    assert await ratings(world) == [-1] and "Nothing to review" in await review(world)
    await chat.react(world.cleo, reply, "👎")
    await ratings(world)
    assert await reasons(world) == {"bad": {"disliked": 1}}
    await review(world, "keep", turn["id"])
    assert await count(world, "marked_turns") == 1 and not await waiting(world)


@pytest.mark.slow
@pytest.mark.parametrize("has_documents", [True, False])
async def test_an_answer_comes_with_the_next_like_question_and_nothing_of_the_dm_does(
    world, chat, model, support, has_documents
):
    async def brought(text):
        await world.command(world.cleo, chat.dm(world.cleo), "new")
        await world.dm(world.cleo, text)
        await world.at_rest()
        return heard(model.requests[-1])

    await world.start(creatures=support if has_documents else world.creature())
    await world.dm(world.ben, "My locker code is 318. Can it be shipped to Norway?")
    await world.at_rest()
    await world.command(world.ben, chat.dm(world.ben), "retry")
    [turns] = await waiting(world)
    await review(world, "answer", "worker", QUESTION.lower(), "No.")
    await review(world, "answer", "worker", QUESTION, ANSWER, *(turn["id"] for turn in turns))
    assert not await waiting(world)
    context = await brought("Is shipping to Norway possible?")
    assert ANSWER in context and "locker" not in context and "No." not in context
    assert ANSWER not in await brought("Who painted Guernica?")
    before = len(model.requests)
    assert (await kt(world.folder, "eval", "worker", "--replay", "9", "--json")).exit_code == 0
    replayed = {
        r.messages[-1][1].split()[0]: heard(r).count(ANSWER) for r in model.requests[before:]
    }
    assert (replayed["Is"], replayed["Who"]) == (1, 0)
    [written] = json.loads(await review(world, "answers", "--json"))
    await review(world, "remove", written["id"])
    assert ANSWER not in await brought(QUESTION)


@pytest.mark.slow
@pytest.mark.sqlite
async def test_answers_belong_to_one_creature_and_follow_it_to_a_new_name(world, chat, model):
    [folder] = world.creature().values()
    routes = [{"creature": "other", "who": world.cleo}, {"creature": "new"}]
    world.configure(creatures={"worker": folder})
    await review(world, "answer", "worker", QUESTION, ANSWER)
    world.configure(creatures={"new": folder, "other": folder}, routes=routes)
    assert (await kt(world.folder, "rename", "creature", "worker", "new")).exit_code == 0
    await world.start()
    for user in world.ben, world.cleo:
        await world.dm(user, QUESTION)
    assert [ANSWER in heard(request) for request in model.requests] == [True, False]


async def test_the_page_shows_peoples_words_as_text_and_refuses_a_bad_answer(world, chat):
    async with aiohttp.ClientSession() as http, (studio := Studio(world, http)).openai:
        await studio.start()
        assert "Nothing to review" in (await studio.page("/review")).text
        await world.dm(world.ben, MARKUP)
        await world.at_rest()
        await world.command(world.ben, chat.dm(world.ben), "retry")
        page = await studio.page("/review")
        assert MARKUP in page.text and not {"img", "b"} & {tag for tag, _ in page.tags}
        assert MARKUP in (await studio.follow(page, "transcript")).text
        assert "no creature" in (await studio.page("/review?creature=x", 404)).text
        for question, answer, problem in (" ", "a", "is empty"), ("q", "a" * 3001, "3,000"):
            fields = {"creature": "worker", "question": question, "answer": answer}
            assert problem in str(await studio.post("/review/answers", 400, **fields))
        assert await studio.press(page, "Dismiss") == 200
        assert "Nothing to review" in (await studio.page("/review")).text
