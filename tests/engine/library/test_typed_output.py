import asyncio
import json
import os

import pytest
from pydantic import BaseModel, Field

import kt_engine as kt
from kt_engine import testing
from kt_engine.testing import ScriptedModel
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, says
from tests.engine.harness import settings_of
from tests.waiting import until


class City(BaseModel):
    name: str
    people: int = Field(0, ge=0)
    twins: list["City"] = []


class Mood(BaseModel):
    word: str = "calm"


OSLO = '{"name": "Oslo", "people": 7}'


async def ask(*steps, output_type=City, **options):
    with ScriptedModel(*steps) as script:
        async with await kt.Agent.build("@builtin/assistant", llm=script) as agent:
            return await agent.run("Which?", output_type=output_type, **options)


@pytest.mark.parametrize("provider", [ChatApi, ResponsesApi, AnthropicApi])
async def test_faults_go_back_to_the_model_and_the_prefix_stays_as_it_was(provider):
    async with provider() as api:
        api.script(says("Hi."), says('{"name": "Oslo", "people": -1}'), says(OSLO))
        async with await kt.Agent.build("@builtin/assistant", models=settings_of(api)) as agent:
            await agent.run("Hello")
            result = await agent.run("Which?", output_type=City)
    assert result.output == City(name="Oslo", people=7)
    plain, first, second = api.requests
    assert (
        (plain.system, plain.tools) == (first.system, first.tools) == (second.system, second.tools)
    )
    assert '"minimum": 0' in first.messages[-1][1]
    form = '{"name": <string>, "people": <integer>, "twins": [<City>, ...]}'
    assert first.messages[-1][1].endswith(form)
    assert "people: Input should be greater than or equal to 0" in second.messages[-1][1]
    assert api.violations == []


@pytest.mark.parametrize(
    "answer",
    [
        f"```json\n{OSLO}\n```",
        f"Sure! It is {OSLO}, as [1] says. Anything {{else}}?",
        f'A first try: {{"name": "Bern"}}\r\nNo, rather:\r\n```\r\n{OSLO}\r\n```',
        f'{OSLO}\nAnother would be {{"name": "Bern"}}.',
        f'Hm :-[ a 5" map shows {OSLO}',
        '{"name": "Oslo", "people": "7", "note": "a } and ``` and \\" in here"}',
    ],
)
async def test_json_is_found_whatever_surrounds_it(answer):
    assert (await ask(answer)).output == City(name="Oslo", people=7)


@pytest.mark.parametrize(
    "answer",
    [
        "Oslo, I think.",
        '{"name": "Bern", "twins": [{"name": "Graz"}',
        '{"name": "Bern" "twins": [{"name": "Graz"}]}',
        "[" * 5000 + "]" * 5000,
    ],
    ids=["prose", "cut off", "broken", "deep"],
)
async def test_no_part_of_a_faulty_answer_passes_for_the_whole(answer):
    assert (await ask(answer, OSLO)).output.name == "Oslo"


async def test_an_echo_of_the_schema_is_no_answer_even_where_it_would_fit():
    echo = json.dumps(Mood.model_json_schema())
    assert (await ask(echo, '{"word": "glad"}', output_type=Mood)).output.word == "glad"


async def test_other_types_than_models_work_too():
    assert (await ask("These: [1, 2]", output_type=list[int])).output == [1, 2]
    assert (await ask("```json\n42\n```", output_type=int)).output == 42
    with pytest.raises(kt.errors.InvalidRequestError, match="no JSON schema"):
        await ask(output_type=asyncio.Lock)


async def test_only_the_last_answer_is_read_and_all_attempts_are_counted():
    usage = kt.Usage(10, 1)
    aside = testing.says('{"name": "Bern"}', usage=usage) + testing.calls("info", name="info")
    result = await ask(aside, testing.says("Hm.", usage=usage), testing.says(OSLO, usage=usage))
    assert (result.output.name, result.usage.total_tokens, len(result.tool_calls)) == (
        "Oslo",
        33,
        1,
    )


async def test_it_gives_up_after_its_retries():
    with pytest.raises(kt.errors.TurnError, match="name: Field required") as raised:
        await ask("no", "no", "{}")
    assert isinstance(raised.value, kt.OutputError) and raised.value.result.text == "{}"
    result = await ask("no", output_retries=0, raise_on_error=False)
    assert (result.status, result.output) == ("error", None)


@pytest.mark.slow
async def test_a_fault_of_the_provider_or_a_timeout_is_not_tried_again():
    with pytest.raises(kt.errors.TurnError, match="quota"):
        await ask(testing.fails(testing.Fault.QUOTA))
    with pytest.raises(kt.errors.TurnTimeoutError, match="in 1 s"):
        await ask("no", testing.hangs(), timeout=1)


async def test_an_interrupted_run_raises_since_it_has_no_output():
    script = ScriptedModel(testing.hangs())
    async with await kt.Agent.build("@builtin/assistant", llm=script) as agent:
        run = asyncio.create_task(agent.run("Which?", output_type=City))
        await until(lambda: script.requests)
        await agent.interrupt()
        with pytest.raises(kt.errors.TurnError, match="interrupted"):
            await run


async def test_a_correction_says_which_of_two_overlapping_requests_it_means():
    with ScriptedModel("no", '{"name": "Bern"}', OSLO) as script:
        async with await kt.Agent.build("@builtin/assistant", llm=script) as agent:
            runs = [agent.run(land, output_type=City) for land in ("Norway?", "Switzerland?")]
            assert [result.output.name for result in await asyncio.gather(*runs)] == [
                "Oslo",
                "Bern",
            ]
    assert "Norway?" in script.requests[2].messages[-1].text


@pytest.mark.skipif(not os.environ.get("KT_TEST_MODEL_URL"), reason="needs KT_TEST_MODEL_URL")
async def test_a_real_model_fills_a_type_in(tmp_path):
    class Person(BaseModel):
        name: str
        age: int
        hobbies: list[str]

    (tmp_path / "config.yaml").write_text("system_prompt: You are a helpful assistant.")
    url, name = os.environ["KT_TEST_MODEL_URL"], os.environ.get("KT_TEST_MODEL", "any")
    models = {"default": kt.ModelSettings(model=name, base_url=url, temperature=0, max_tokens=200)}
    async with await kt.Agent.build(tmp_path, models=models) as agent:
        text = "Ana is 31 and likes chess and rowing. Extract the person."
        assert (await agent.run(text, output_type=Person)).output.age == 31


@pytest.mark.parametrize(
    ("kind", "answer", "meant"),
    [
        (list[int], "The primes are [2, 3, 5], as the source says [1].", [2, 3, 5]),
        (list[int], '```json\n["x", 2]\n```\nSee [1].', [7, 2]),
        (list[str], 'Here: ["a","b"]. If none I would return [].', ["a", "b"]),
        (list[int], "Of [2, 3, 5] the even one is [2].", [2]),
        (dict[str, int], 'It is {"a": 1}. Empty would be {}.', {"a": 1}),
    ],
)
async def test_what_may_be_an_aside_is_asked_for_again(kind, answer, meant):
    assert (await ask(answer, json.dumps(meant), output_type=kind)).output == meant


@pytest.mark.parametrize(
    ("kind", "answer", "meant"),
    [
        (list[int], "It is [2]. Yes, [2].", [2]),
        (list[int], 'For {"over": 9} there are none: [].', []),
        (list[int], "Of [2, 3, 5]:\r\n```json\r\n[2]\r\n```\r\nSee [1].", [2]),
        (list[int], "By [1], they are [2, 3].", [2, 3]),
        (list[str], 'They are ["a"], as [1] says.', ["a"]),
    ],
)
async def test_a_short_answer_that_is_clear_is_taken_at_once(kind, answer, meant):
    assert (await ask(answer, output_type=kind)).output == meant
