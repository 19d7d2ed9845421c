"""Tool calls that a model writes in its text."""

import json

import pytest

import kt_engine as kt
from kt_engine.errors import TurnError
from kt_engine.models.messages import Context, ToolSchema
from tests.emulators.models import calls, says
from tests.engine.models.asking import Lockstep, shown, start, stream

JSON = '{"name": "weather", "arguments": {"city": "Oslo"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
XML = "<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>"
CALLS = [
    JSON,
    TAGGED,
    XML,
    f"\n<tool_call>\n{XML}\n</tool_call>\n",
    f"```json\n{JSON}\n```",
    f"```\n{TAGGED}\n```",
    JSON.replace("arguments", "parameters"),
    '{"arguments": "{\\"city\\": \\"Oslo\\"}", "name": "weather"}',
    '<function=weather>{"city": "Oslo"}</function>',
]


@pytest.fixture
def answer(chat, connect):
    """What is previewed and what is kept of a text that comes a character at a time."""

    async def answer(text, on=True, **options):
        chat.script(says(*text))
        *deltas, completion = await stream(connect(chat, text_tool_calls=on), **options)
        return "".join(shown(deltas)), completion.message

    return answer


def made(message):
    return [(call.name, json.loads(call.arguments)) for call in message.calls]


async def test_a_call_in_any_form_is_made_and_never_shown(answer):
    for text in CALLS:
        preview, message = await answer(text)
        assert (preview, message.text) == ("", ""), text
        assert made(message) == [("weather", {"city": "Oslo"})], text


async def test_with_the_setting_off_it_is_sent_back_and_the_setting_is_named(answer, caplog):
    for text in CALLS:
        preview, message = await answer(text, on=False)
        assert (preview, message.text) == ("", ""), text
        assert [call.name for call in message.calls] == ["call_written_as_text"], text
    assert "Set `text_tool_calls: true`" in caplog.text


async def test_several_calls_get_ids_of_their_own(answer):
    _, message = await answer(f"{TAGGED}\n{XML}")
    assert len({call.id for call in message.calls}) == 2


async def test_xml_parameters_take_the_types_of_the_schema(answer):
    kinds = {"zip": {"type": "string"}, "days": {"type": "integer"}, "rain": {"type": "boolean"}}
    context = Context("", (ToolSchema("weather", "", {"type": "object", "properties": kinds}),))
    values = {"zip": "150", "days": "3", "rain": "True"}
    parameters = "".join(f"<parameter={key}>{value}</parameter>" for key, value in values.items())
    _, message = await answer(f"<function=weather>{parameters}</function>", context=context)
    assert made(message) == [("weather", {"zip": "150", "days": 3, "rain": True})]


async def test_a_malformed_or_doubtful_call_neither_runs_nor_shows(answer):
    for prose, markup in [
        ("", JSON[:-2]),
        ("", JSON + "}"),
        ("", TAGGED[:30]),
        ("", TAGGED.replace("weather", "unknown")),
        ("", TAGGED.replace('{"city": "Oslo"}', "[]")),
        ("", XML.replace("</parameter>", "")),
        ("", '<tool_call>weather(city="Oslo")</tool_call>'),
        ("", f"{TAGGED}\n{TAGGED[:30]}"),
        ("", f"{TAGGED}\nIt is sunny."),
        ("The page says:\n", TAGGED),
    ]:
        preview, message = await answer(prose + markup)
        assert (preview, message.text) == (prose, prose.strip()), markup
        assert [call.name for call in message.calls] == ["call_written_as_text"], markup


@pytest.mark.parametrize("on", [True, False])
async def test_quoted_examples_and_other_json_are_answers(answer, on):
    for text in [
        f"Write {TAGGED} to call it.",
        f"Like so:\n{TAGGED}\nThat is all.",
        f"Like so:\n```xml\n{TAGGED}\n```",
        f"Like so:\n```json\n{JSON}\n```",
        f"Like so: `<tool_call>{JSON}</tool_call>`",
        f"It said:\n> <tool_call>{JSON}</tool_call>",
        f"```json\n{JSON}\n```\nThat is the form.",
        f"```python\nprint('''{TAGGED}''')\n```",
        f"{JSON} is the form.",
        "<tool_call> is a tag, and 1 <",
        '{"name": "Ana", "arguments": {}}',
        '{"name": "weather", "description": "A tool.", "parameters": {}}',
    ]:
        preview, message = await answer(text, on)
        assert (preview, message.text, message.calls) == (text, text, ()), text


async def test_with_no_tools_on_offer_nothing_is_a_call(answer):
    preview, message = await answer(TAGGED, context=Context(""))
    assert (preview, message.text, message.calls) == (TAGGED, TAGGED, ())


async def test_a_native_call_is_not_made_twice(chat, connect):
    chat.script(says(TAGGED) + calls("weather", city="Bergen"))
    *_, completion = await stream(connect(chat, text_tool_calls=True))
    assert made(completion.message) == [("weather", {"city": "Bergen"})]


async def test_ordinary_answers_stream_piece_by_piece(chat, connect):
    for pieces in (["It is ", "<b>3</b> ", "{degrees}"], ['{"name": "Ana"', ", ", '"age": 3}']):
        chat.script((answer := Lockstep(*pieces)).step)
        assert shown(await answer.read(start(connect(chat)))) == pieces


@pytest.mark.parametrize("on", [True, False])
async def test_in_a_turn_the_tool_runs_or_the_model_is_corrected_and_then_stopped(
    chat, connect, on, tmp_path, monkeypatch
):
    monkeypatch.setenv("KT_HOME", str(tmp_path))
    (tmp_path / "config.yaml").write_text("name: plain")
    asked = []

    @kt.tool
    def weather(city: str):
        asked.append(city)

    chat.script(says(TAGGED), *([says("Sunny.")] if on else [says(TAGGED)] * 2))
    model = connect(chat, text_tool_calls=on)
    async with await kt.Agent.build(tmp_path, llm=model, tools=[weather]) as agent:
        if on:
            assert (await agent.run("Weather?")).text == "Sunny."
        else:
            with pytest.raises(TurnError, match="kept making invalid tool calls"):
                await agent.run("Weather?")
    assert asked == (["Oslo"] if on else [])
    assert ("you wrote a call as text" in json.dumps(chat.requests[1].body)) is not on
