"""/v1, through OpenAI's own client."""

import asyncio
import base64
import io
import random
import re

import openai
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from kt_engine.session.silence import without_marker
from kt_engine.session.streamed import StreamedText
from kt_gateway.web.api.v1.completions import Appender, StepText
from kt_gateway.web.api.v1.schema import ImageUrl
from tests.emulators.models import calls, cut, fails, says, truncated
from tests.gateway.web.api.client import create, reply, rest, talk, user
from tests.world import heard, relay


async def next_text(stream):
    while not (text := (await anext(stream)).choices[0].delta.content):
        pass
    return text


def picture(colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


async def test_a_streamed_conversation_of_two_turns_outlives_a_restart(api, model):
    await api.start()
    assert [m.id async for m in api.openai.models.list()] == ["worker"]
    model.script(says("Hello,", go_on := asyncio.Event(), " Ana."))
    stream = await create(api, "I am Ana", session="s", stream=True)
    assert await next_text(stream) == "Hello,"
    go_on.set()
    assert await rest(stream) == " Ana."

    await api.start()
    async with api.openai.chat.completions.stream(
        model="worker",
        messages=[user("not this"), {"role": "assistant", "content": "nor this"}, user("Who?")],
        stream_options={"include_usage": True},
        extra_headers={"X-Session-Id": "s"},
    ) as stream:
        [choice] = (whole := await stream.get_final_completion()).choices
    assert (choice.message.content, choice.finish_reason) == ("re Who?", "stop")
    assert [text for _, text in talk(model.requests[-1])] == ["I am Ana", "Hello, Ana.", "Who?"]
    assert whole.usage.prompt_tokens > whole.usage.completion_tokens > 0


async def test_without_a_session_the_requests_messages_are_the_history(api, model):
    await api.start()
    await reply(api, "forget me")
    history = [
        {"role": "system", "content": "Be terse."},
        "one",
        {"role": "assistant", "content": "uno"},
    ]
    blank = {"role": "assistant", "content": None}
    assert await reply(api, *history, blank, "two", temperature=0.2, n=1, tools=[]) == "re two"
    *first, answer, last = talk(model.requests[-1])
    assert (answer, last) == (("assistant", "uno"), ("user", "two"))
    assert "\n".join(text for _, text in first).split()[-3:] == ["Be", "terse.", "one"]
    assert "forget" not in str(first)


async def test_each_request_carries_the_date_and_begins_with_the_last_ones_bytes(api, world, model):
    await api.start(timezone="Asia/Tokyo")
    await reply(api, "one", session="s", user="ana")
    world.clock.skip(86400)
    await api.send("two", session_name="s", user="ana")
    first, second = model.requests
    assert second.body["messages"][:2] == first.body["messages"]
    signed = r'\w+\n\n\(from the caller "ana", \w{3} (\d{4}-\d\d-\d\d) \d\d:\d\d JST\)'
    assert len({re.fullmatch(signed, r.messages[-1][1])[1] for r in model.requests}) == 2


@pytest.mark.parametrize("ephemeral", [False, True])
async def test_a_sessions_system_message_is_given_whenever_the_model_lacks_it(
    api, world, model, ephemeral
):
    await api.start(creatures=world.creature(ephemeral=ephemeral))
    counts = []
    for rule in ("Be terse. Rhyme.", "Be terse. Rhyme.", "Be terse.", "Be terse. Rhyme."):
        await reply(api, {"role": "system", "content": rule}, "go", session="s")
        *earlier, latest = heard(model.requests[-1]).split("[Instructions from the program")
        assert latest.splitlines()[1] == rule
        counts.append(len(earlier))
    assert counts == ([1, 1, 1, 1] if ephemeral else [1, 1, 2, 3])


async def test_only_one_user_or_one_session_shares_a_workspace(api, model):
    await api.start()
    model.respond = lambda r: relay(r) if r.messages[-1][0] == "tool" else calls("whoami")
    askers = [{}, {}, {"user": "ana"}, {"user": "ben"}, {"session": "ana"}, {"session": "b"}]
    folders = [await reply(api, "where", **asker) for asker in askers]
    assert len(set(folders)) == len(askers)
    assert await reply(api, "where", user="ana", session="b") == folders[2]
    assert len(model.requests[-2].messages) == 1  # her "b" is not the other's
    assert await reply(api, "where", session="b") == folders[5]


async def test_words_beside_a_tool_call_are_streamed_but_are_not_the_answer(api, model):
    await api.start()
    model.script(*[says("Let me look.") + calls("whoami"), says("Found.") + truncated()] * 2)
    assert await rest(await create(api, "go", stream=True)) == "Let me look.\n\nFound."
    [choice] = (await create(api, "go")).choices
    assert (choice.message.content, choice.finish_reason) == ("Found.", "length")


async def test_a_draft_that_another_model_rewrites_is_not_streamed(api, world, model):
    await api.start(
        models={"default": model.config(), "writer": model.config()},
        creatures=world.creature(steps={"answer": "writer"}),
    )
    model.script(calls("whoami"), says("Rough."), says("Polished."))
    assert await rest(await create(api, "go", stream=True)) == "Polished."


async def test_a_team_answers_when_its_last_member_has(api, world, model):
    members = [{"name": "drafter", "output_wiring": ["editor"]}, {"name": "editor"}]
    (recipe := world.folder / "terrarium.yaml").write_text(
        yaml.safe_dump({"name": "desk", "creatures": members})
    )
    await api.start(creatures={"worker": str(recipe)})
    model.script(*[says("Rough."), says("Polished.")] * 2)
    assert await rest(await create(api, "go", stream=True)) == "Polished."
    assert await reply(api, "go") == "Polished."


async def test_silence_is_an_empty_answer(api, model):
    await api.start()
    model.script(says("[SIL", "ENT]"), says("[SILENT]"))
    assert await rest(await create(api, "go", stream=True)) == ""
    assert await reply(api, "go") == ""


PIECES = ["[SILENT]", "[silent]", "[", "SILENT", "]", "(", "*", "`", "```", ".", " ", "\n", "a"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
@example("*[SILENT]*[SILENT]")
@example("A text that is longer than the end which is looked at. *[SILENT]* More")
def test_what_is_streamed_adds_up_to_the_answer_however_the_marker_is_cut(text):
    appender, whole = Appender(), without_marker(text, finished=True)
    steps = [
        StepText(StreamedText([text[:end]]).showable, finished=False)
        for end in range(len(text) + 1)
    ]
    assert "".join(map(appender.more, [*steps, StepText(whole, finished=True)])) == whole.lstrip()


async def test_a_model_that_begins_again_is_followed_only_if_it_says_the_same(api, model):
    await api.start()

    async def broken_off(then):
        model.script(says("The answer", seen := asyncio.Event()) + cut(), says(then))
        stream = await create(api, "go", stream=True, key=then)
        assert await next_text(stream) == "The answer"
        seen.set()
        return await rest(stream)

    assert await broken_off("The answer is 4.") == " is 4."
    with pytest.raises(openai.APIError, match="Discard that"):
        await broken_off("Four.")
    assert await reply(api, "go", key="Four.") == "Four."
    assert len(model.requests) == 4


async def test_a_failed_turn_is_an_error_that_the_client_does_not_repeat(api, model):
    await api.start()
    model.respond = lambda request: fails(400, "No such luck.")
    with pytest.raises(openai.InternalServerError, match="No such luck") as caught:
        await create(api, "go")
    assert (caught.value.code, len(model.requests)) == ("turn_failed", 1)
    with pytest.raises(openai.APIError, match="No such luck"):
        await rest(await create(api, "go", stream=True))
    assert len(model.requests) == 2


async def test_a_key_runs_once_even_midway_and_is_refused_for_another_request(api, model):
    await api.start()
    model.script(says("First", go_on := asyncio.Event(), " half"))
    first = await create(api, "go", key="k", stream=True)
    assert await next_text(first) == "First"
    second = await create(api, "go", key="k", stream=True)
    assert await next_text(second) == "First"
    go_on.set()
    assert [await rest(first), await rest(second)] == [" half"] * 2
    await api.start()
    again = await create(api, "go", key="k")
    assert (again.choices[0].message.content, again.usage.completion_tokens > 0) == (
        "First half",
        True,
    )
    for other in ({"user": "ben"}, {"session": "s"}):
        with pytest.raises(openai.ConflictError, match="different request"):
            await create(api, "go", key="k", **other)
    with pytest.raises(openai.ConflictError, match="different request"):
        await create(api, "something else", key="k")
    assert len(model.requests) == len(await api.every("/api/sessions")) == 1


async def test_requests_to_one_session_take_turns_and_each_gets_its_own_answer(api):
    await api.start()
    streams = [await create(api, f"n{n}", session="s", stream=True) for n in range(4)]
    assert await asyncio.gather(*map(rest, streams)) == [f"re n{n}" for n in range(4)]


@pytest.mark.slow
@pytest.mark.parametrize("stream", [True, False])
async def test_hanging_up_stops_only_a_turn_that_no_one_could_get_at(api, world, model, stream):
    await api.start()
    model.respond = lambda request: relay(request) if request.messages[1:] else world.work.call

    async def ask(**options):
        answer = await create(api, "go", stream=stream, **options)
        async with answer:
            await rest(answer)

    for count, options in enumerate([{"key": "k"}, {"session": "s"}, {}], 1):
        asking = asyncio.create_task(ask(**options))
        await world.work.begun(count)
        asking.cancel()
    table = world.gateway.services.runs.table
    bare, *kept = await table.history("caller:operator", 3)
    assert (await api.ended(bare.id))["status"] == "stopped"
    world.work.finish()
    assert [(await api.ended(run.id))["status"] for run in kept] == ["done"] * 2


async def test_a_stopping_gateway_invites_a_retry_only_with_a_key(api, world, model):
    await api.start()
    model.respond = lambda request: relay(request) if request.messages[1:] else world.work.call
    body = {"model": "worker", "messages": [user("go")]}
    waiting = [
        asyncio.ensure_future(api.request("POST", "/v1/chat/completions", headers, json=body))
        for headers in ({"Idempotency-Key": "k"}, {})
    ]
    await world.work.begun(2)
    await api.start()
    answers = [(r.status, r.headers["X-Should-Retry"]) for r in await asyncio.gather(*waiting)]
    assert answers == [(503, "true"), (503, "false")]
    assert (await reply(api, "go", key="k")).startswith("got ")
    await world.settled()
    assert len(model.requests) == 3


@pytest.mark.slow
async def test_a_request_that_is_stopped_while_it_waits_is_told(api, world, model):
    await api.start()
    model.script(world.work.call)
    streams = [await create(api, "go", session="s", stream=True) for _ in range(2)]
    await world.work.begun()
    await api.post(f"/api/sessions/{streams[0].response.headers['X-KT-Session']}/stop")
    for stream in streams:
        with pytest.raises(openai.APIError, match="was stopped"):
            await rest(stream)


async def test_images_come_as_data_and_are_never_fetched(api, world, model):
    await api.start()
    red, blue = picture("red"), picture("blue")
    earlier = [{"type": "text", "text": "this"}, image(f"data:image/jpeg;base64,{red}")]
    answer = {"role": "assistant", "content": "Red."}
    model.script(says("Blue."))
    assert await reply(api, earlier, answer, [image(f"data:image/png;base64,{blue}")]) == "Blue."
    assert model.requests[0].pictures == [("image/png", red), ("image/png", blue)]
    for url, fault in [
        (f"{model.url}/cat.png", "not fetched"),
        ("data:image/png;base64,A", "not base64"),
        ("data:image/png;base64,AAAA", "damaged"),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            await create(api, [image(url)])
    assert len(list((world.folder / "data" / "media").rglob("*"))) == 4  # two folders, two files


async def test_a_history_of_many_messages_reaches_the_model_whole_and_in_order(api, model):
    await api.start()
    lines = [(("user", "assistant")[n % 2], f"Line {n}") for n in range(701)]
    await reply(api, *({"role": role, "content": text} for role, text in lines))
    assert talk(model.requests[0]) == lines


@pytest.mark.parametrize("size", [2**21, 2**21 + 1, 2**21 + 2])
def test_a_large_image_decodes_with_or_without_line_breaks_and_padding(size):
    data = random.Random(size).randbytes(size)
    whole, wrapped = base64.b64encode(data).decode(), base64.encodebytes(data).decode()
    for letters in (whole, whole.rstrip("="), wrapped, " " + wrapped.replace("\n", "\r\n")):
        assert ImageUrl(url=f"data:image/png;base64,{letters}").url == data


async def test_what_a_creature_cannot_do_is_refused_with_the_reason(api, model):
    await api.start()
    with pytest.raises(openai.NotFoundError, match="Did you mean `worker`"):
        await create(api, "go", model="wroker")
    with pytest.raises(openai.AuthenticationError, match="Bearer") as caught:
        await api.openai.with_options(api_key="wrong").models.list()
    assert caught.value.code == "invalid_api_key"
    for messages, options, fault in [
        (["go"], {"functions": [{"name": "f"}]}, "Give them as `tools`"),
        (["go"], {"n": 2}, "one answer"),
        ([[{"type": "input_audio"}]], {}, "content.0.type"),
        (["go", {"role": "assistant", "content": " "}], {}, "must end in a `user`"),
        ([{"role": "system", "content": "Hm"}], {}, "must end in a `user`"),
        ([" "], {}, "not blank"),
        ([], {}, "at least 1"),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            await create(api, *messages, **options)
    assert (model.requests, await api.every("/api/sessions")) == ([], [])
