"""A client's own tools, through OpenAI's own client."""

import json

import openai
import pytest
import yaml

from kt_engine.session.history import NO_RESULT
from kt_gateway.maintenance.retention import apply_retention
from tests.emulators.models import calls, fails, raw_call, says
from tests.gateway.web.api.client import create, reply, talk, user
from tests.waiting import until
from tests.world import heard, relay, results

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def tool(name, **more):
    return {"type": "function", "function": {"name": name, "parameters": CITY, **more}}


TOOLS = [tool("weather"), tool("time")]
OSLO = calls("weather", city="Oslo")


def result(call, text):
    return {"role": "tool", "tool_call_id": call.id, "content": text}


async def called(api, *messages, tools=TOOLS, **options):
    """The assistant's message, which must be one of calls."""
    [choice] = (await create(api, *messages, tools=tools, **options)).choices
    assert choice.finish_reason == "tool_calls"
    return choice.message


def made(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]


@pytest.mark.parametrize("session", [None, "s"])
async def test_a_round_with_parallel_and_mixed_calls_outlives_a_restart(api, model, session):
    await api.start()
    model.script(says("Looking.") + OSLO + calls("whoami") + calls("time", city="Lima"))
    async with api.openai.chat.completions.stream(
        model="worker",
        messages=[user("go")],
        tools=[tool(name, strict=True) for name in ("weather", "time")],
        user="ana",
        extra_headers={"X-Session-Id": session} if session else {},
    ) as stream:
        [choice] = (await stream.get_final_completion()).choices
    assert (choice.message.content, choice.finish_reason) == ("Looking.", "tool_calls")
    assert made(choice.message) == [("weather", {"city": "Oslo"}), ("time", {"city": "Lima"})]

    await api.start()
    model.script(says("Rain, at noon."))
    weather, time = choice.message.tool_calls
    messages = ["go", choice.message, result(time, "noon"), result(weather, "rain")]
    answer = await reply(api, *messages, tools=TOOLS, user="ana", session=session)
    first, second = model.requests
    assert answer == "Rain, at noon."
    assert [text.split()[0] for text in results(second)] == ["rain", "ana", "noon"]
    assert second.body["tools"] == first.body["tools"]
    assert (second.body["messages"][:2], len(second.messages)) == (first.body["messages"], 5)
    assert len(await api.every("/api/sessions")) == 1


@pytest.mark.parametrize("session", [None, "s"])
async def test_a_client_may_resend_old_calls_or_go_on_without_a_result(api, model, session):
    await api.start()
    model.script(OSLO, says("Wet."), calls("time", city="Oslo"))
    first = await called(api, "go", session=session)
    assert first.content is None
    messages = ["go", first, result(first.tool_calls[0], "rain")]
    answer = await reply(api, *messages, tools=TOOLS, session=session)
    messages += [{"role": "assistant", "content": answer}, "when"]
    second = await called(api, *messages, session=session)
    assert await reply(api, *messages, second, "never mind", session=session) == "re mind"
    assert [text for _, text in talk(model.requests[-1])] == (
        ["go", "", "rain", "Wet.", "when", "", NO_RESULT, "never mind"]
    )
    assert [name for name, _ in model.requests[-1].calls] == ["weather", "time"]


async def test_a_long_loop_keeps_its_question_and_is_not_held_to_one_turns_steps(api, world, model):
    await api.start(creatures=world.creature(ephemeral=True, max_iterations=2))
    model.respond, messages = lambda request: OSLO, ["go"]
    for number in range(4):
        rule = {"role": "system", "content": f"Rule {number // 2}."}
        message = await called(api, rule, *messages)
        messages += [message, result(message.tool_calls[0], f"r{number}")]
    last = model.requests[-1]
    assert results(last) == ["r0", "r1", "r2"]
    assert [heard(last).count(text) for text in ("\ngo\n", "Rule 0.", "Rule 1.")] == [1, 1, 1]


async def test_nothing_waits_for_a_client_and_a_one_off_round_expires(api, world, model):
    await api.start()
    model.script(OSLO, OSLO)
    await called(api, "never comes back")
    message = await called(api, "comes back the next day")
    assert await world.store.sessions.unfinished("gateway") == []
    world.clock.skip(86400)
    await reply(api, "go", message, result(message.tool_calls[0], "rain"), tools=TOOLS)
    assert len(await api.every("/api/sessions")) == 2
    world.clock.skip(400 * 86400)
    await apply_retention(world.store, world.gateway.services.config)
    assert await api.every("/api/sessions") == []


@pytest.mark.parametrize("session", [None, "s"])
async def test_results_can_be_sent_again_after_a_failure(api, model, session):
    await api.start()
    model.script(OSLO, fails(400), says("Wet."))
    message = await called(api, "go", session=session)
    messages = ["go", message, result(message.tool_calls[0], "rain")]
    with pytest.raises(openai.InternalServerError):
        await reply(api, *messages, tools=TOOLS, session=session)
    assert await reply(api, *messages, tools=TOOLS, session=session) == "Wet."
    assert results(model.requests[-1]) == ["rain"]


async def test_a_key_repeats_either_half_of_a_round(api, model):
    await api.start()
    model.script(OSLO, says("Wet."))
    message = await called(api, "go", key="1")
    messages = ["go", message, result(message.tool_calls[0], "rain")]
    assert [await reply(api, *messages, tools=TOOLS, key="2") for _ in range(2)] == ["Wet."] * 2
    assert await called(api, "go", key="1") == message
    with pytest.raises(openai.ConflictError, match="different request"):
        await create(api, "go", key="1", tools=TOOLS[:1])
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    "other",
    [{"user": "ben"}, {"user": "ben", "session": "s"}, {}, {"user": "ana", "session": "t"}],
)
async def test_a_result_for_anothers_call_neither_reads_nor_answers_it(api, model, other):
    await api.start()
    model.script(OSLO, says("Hm."))
    model.respond = relay
    message = await called(api, "marzipan", user="ana", session="s")
    [call] = message.tool_calls
    await reply(api, "go", message, result(call, "snow"), **other)
    assert "snow" in heard(model.requests[-1])
    assert "marzipan" not in heard(model.requests[-1])
    assert await reply(api, result(call, "rain"), user="ana", session="s") == "got rain"
    assert "snow" not in heard(model.requests[-1])


async def test_a_tool_with_the_name_of_the_creatures_own_is_offered_beside_it(api, model):
    await api.start()
    model.script(calls("whoami") + calls("client1_whoami", city="Oslo"))
    tools = [tool("whoami"), tool("client_whoami")]
    message = await called(api, "go", tools=tools)
    assert made(message) == [("whoami", {"city": "Oslo"})]
    await reply(
        api, "go", message, result(message.tool_calls[0], "me"), "on", tools=tools, user="b"
    )
    assert model.requests[-1].calls == [("client1_whoami", {"city": "Oslo"})]


async def test_tool_choice_says_which_are_offered_and_whether_one_must_be_called(api, model):
    await api.start()
    time = {"type": "function", "function": {"name": "time"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [time]}}
    for choice, offered in [("none", []), ("auto", ["weather", "time"]), (allowed, ["time"])]:
        assert await reply(api, "go", tools=TOOLS, tool_choice=choice) == "re go"
        assert model.requests[-1].tools == ["work", "whoami", "report", "fork", *offered]

    model.script(says("It is late."), calls("time", city="Oslo"), says("Noon."))
    message = await called(api, "go", tool_choice=time)
    assert (made(message), message.content) == ([("time", {"city": "Oslo"})], None)
    messages = ["go", message, result(message.tool_calls[0], "12")]
    assert await reply(api, *messages, tools=TOOLS) == "Noon."
    with pytest.raises(openai.InternalServerError, match="must be a call of weather or time"):
        await create(api, "go", tools=TOOLS, tool_choice="required")

    model.script(OSLO + calls("time", city="Oslo"))
    assert made(await called(api, "go", parallel_tool_calls=False)) == [
        ("weather", {"city": "Oslo"})
    ]


async def test_a_call_that_is_invalid_or_denied_is_not_handed_over(api, world, model):
    await api.start(creatures=world.creature(require_approval=["*i*"]))
    model.script(raw_call("weather", "{"), calls("weather", city=4), calls("time", city="x"), OSLO)
    stream = await create(
        api, "go", tools=[tool("weather", strict=True), tool("time")], stream=True
    )
    [wait] = await until(lambda: api.every("/api/approvals"))
    await api.post(f"/api/approvals/{wait['ticket']}", verdict="deny")
    handed = [call async for chunk in stream for call in chunk.choices[0].delta.tool_calls or ()]
    assert [call.function.arguments for call in handed] == ['{"city": "Oslo"}']
    assert "4 is not of type 'string'" in results(model.requests[-1])[1]


async def test_a_team_is_not_offered_them_and_cannot_be_made_to_call_one(api, world, model):
    (recipe := world.folder / "terrarium.yaml").write_text(
        yaml.safe_dump({"name": "desk", "creatures": [{"name": "clerk"}]})
    )
    await api.start(creatures={"worker": str(recipe)})
    assert await reply(api, "go", tools=TOOLS) == "re go"
    assert "weather" not in model.requests[0].tools
    for options in ({"tool_choice": "required"}, {"response_format": {"type": "json_object"}}):
        with pytest.raises(openai.BadRequestError, match="is a team"):
            await create(api, "go", tools=TOOLS, **options)


async def test_bad_tools_and_results_are_refused_with_the_reason(api, model):
    await api.start()
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    asks = {"role": "assistant", "tool_calls": [call]}
    gives = {"role": "tool", "tool_call_id": "1", "content": "4"}
    for messages, options, fault in [
        (["go"], {"tools": [tool("a b")]}, "tools.0.function.name"),
        (["go"], {"tools": [tool("a")] * 2}, "two are named `a`"),
        (["go"], {"tools": [tool(f"t{n}") for n in range(129)]}, "at most 128"),
        (["go"], {"tools": [{"type": "custom", "custom": {"name": "a"}}]}, "tools.0.type"),
        (["go"], {"tools": [tool("a", strict=True, parameters={"required": 1})]}, "no valid"),
        (["go"], {"tool_choice": "required"}, "give some `tools`"),
        (["go"], {"tool_choice": "any"}, "allowed_tools"),
        (["go"], {"tools": TOOLS, "tool_choice": tool("tide")}, "names `tide`"),
        (["go", gives], {}, "answers no open call"),
        (["go", asks, gives, gives], {}, "answers no open call"),
        (["go", asks | {"tool_calls": [call] * 2}, gives], {}, "one `id`"),
        (["go", asks, gives | {"tool_call_id": None}], {}, "`tool_call_id` is missing"),
        (["go", asks], {}, "must end in"),
    ]:
        with pytest.raises(openai.BadRequestError, match=fault):
            await create(api, *messages, **options)
    assert (model.requests, await api.every("/api/sessions")) == ([], [])
