import pytest

from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, calls, dead, says, thinks
from tests.waiting import until


@pytest.fixture(params=[ChatApi, ResponsesApi, AnthropicApi])
async def model(request):
    async with request.param() as api:
        yield api
    assert api.violations == []


def look():
    return "seen"


async def test_reasoning_goes_back_to_its_model_after_a_restart(bench, model):
    await bench.start(look)
    model.script(thinks("I should look.") + calls("look"), dead(), says("Done."))
    await bench.say("go")
    await until(lambda: len(model.requests) == 2)
    await bench.start(look)
    assert (await bench.ended()).status == "done"
    assert model.requests[2].reasoning == ["I should look."]
    assert model.requests[2].body == model.requests[1].body


async def test_a_session_with_reasoning_survives_a_change_of_tools(bench, model):
    await bench.start(look)
    model.script(thinks("I should look.") + calls("look"), thinks("Fine.") + says("Done."))
    await bench.say("go")
    await bench.ended()
    await bench.start()
    await bench.say("again")
    assert (await bench.ended(2)).status == "done"
    assert model.requests[2].tools == []
