"""A model for each step of a turn."""

import io

import pytest
from PIL import Image

from kt_engine.errors import ConfigError
from kt_gateway.cli.reports.check import check_gateway
from tests.emulators.models import calls, dead, fails, says
from tests.emulators.platform import File
from tests.engine.small_model import SmallModel
from tests.waiting import until
from tests.world import heard


def own_models(model, *names):
    return {name: model.config(model=f"{name}-1") for name in names}


def called(model):
    return [request.body["model"] for request in model.requests]


async def test_three_models_by_their_usual_names_need_no_steps(world, chat, model):
    await world.start(
        creatures=world.creature(models=own_models(model, "planner", "worker", "vision"))
    )
    model.script(calls("whoami"), calls("whoami"), says("rough notes"), says("The reply."))
    assert await world.dm(world.ben, "Who am I?") == "The reply."
    assert called(model) == ["planner-1", "worker-1", "worker-1", "planner-1"]
    assert await world.dm(world.ben, "thanks") == "re thanks"
    assert "rough notes" not in heard(model.requests[-1]) + str(chat.posted)
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    await world.dm(world.ben, "look", files=[File("a.png", "image/png", picture.getvalue())])
    await world.dm(world.ben, "more")
    await world.command(world.ben, chat.dm(world.ben), "compact")
    assert called(model)[4:] == ["planner-1", "vision-1", "planner-1", "worker-1"]
    shown = "\n".join(check_gateway(world.folder / "gateway.yaml"))
    assert "act: worker/worker (worker-1)" in shown and "answer: worker/planner" in shown


async def test_a_restart_after_the_work_goes_on_with_the_answer(world, chat, model):
    models = own_models(model, "default", "cheap", "fine")
    await world.start(
        models=models, creatures=world.creature(steps={"act": "cheap", "answer": "fine"})
    )
    model.script(calls("whoami"), says("rough notes"), dead(), says("The reply."))
    await chat.say(world.ben, chat.dm(world.ben), "Who am I?")
    await until(lambda: len(model.requests) == 3)
    await world.start()
    await world.shows(chat.dm(world.ben), "The reply.")
    assert called(model) == ["default-1", "cheap-1", "fine-1", "fine-1"]


async def test_a_chosen_model_and_a_sub_agent_s_own_win(world, chat, model):
    keys = {"steps": {"plan": "cheap"}, "subagents": [{"name": "summarize", "model": "fine"}]}
    await world.start(
        models=own_models(model, "default", "cheap", "fine"), creatures=world.creature(**keys)
    )
    model.script(calls("summarize", task="this"))
    await world.dm(world.ben, "go")
    await world.command(world.ben, chat.dm(world.ben), "model", "default")
    await world.dm(world.ben, "go")
    assert called(model) == ["cheap-1", "fine-1", "cheap-1", "default-1"]


async def test_a_step_with_an_unknown_model_is_refused_where_it_is_written(world):
    with pytest.raises(
        ConfigError, match=r"config.yaml:\d+: steps: there is no model `defualt`.*default"
    ):
        await world.start(creatures=world.creature(steps={"act": "defualt"}))


async def test_a_smaller_fallback_gets_a_request_that_fits(world, model):
    big = model.config(model="big", fallback="small", retry_policy={"max_retries": 0})
    await world.start(models={"default": big, "small": model.config(context_window=4000)})
    for _ in range(8):
        await world.dm(world.ben, "word " * 700)
    small = SmallModel(model)
    model.respond = lambda r: fails(503) if r.body["model"] == "big" else small.respond(r)
    assert await world.dm(world.ben, "hi") == "Noted."


async def test_what_vision_saw_in_a_tool_s_image_is_not_withheld(world, chat, model):
    models = own_models(model, "planner", "worker", "vision")
    await world.start(creatures=world.creature(models=models, tools=["read"]))
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    make = calls("report", name="a.png", mime="image/png", hex=picture.getvalue().hex())
    model.script(make, calls("read", path="a.png"), says("A red barn."))
    await chat.say(world.ben, chat.dm(world.ben), "What is in it?")
    await world.shows(chat.dm(world.ben), "A red barn.")
    assert called(model) == ["planner-1", "worker-1", "vision-1"]
