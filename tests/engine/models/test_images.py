from pathlib import Path

import pytest

from kt_engine.models.history import IMAGE_NOTE
from kt_engine.models.messages import AssistantMessage, Image, ToolCall, ToolMessage, UserMessage
from kt_engine.models.model import Fault
from tests.emulators.models import fails, says, thinks
from tests.engine.models.asking import HI, ask, failure, reply

OK = AssistantMessage("ok")


@pytest.fixture
def corrupt(tmp_path):
    (tmp_path / "corrupt.png").write_bytes(b"not a picture")
    return Image(str(tmp_path / "corrupt.png"), "image/png")


def counts(api):
    return [request.images for request in api.requests]


async def test_images_go_in_user_messages_and_tool_results(api, connect, photo):
    asked = AssistantMessage(calls=(ToolCall("a", "look", "{}"), ToolCall("b", "look", "{}")))
    results = [ToolMessage("a", "", images=(photo,)), ToolMessage("b", "two", images=(photo,))]
    await ask(connect(api), UserMessage("", (photo,)), asked, *results, HI)
    assert counts(api) == [3]


async def test_a_text_only_model_gets_a_note(api, connect, photo):
    await ask(connect(api, vision=False), UserMessage("see", (photo,)))
    assert counts(api) == [0]
    assert api.requests[0].messages == [("user", f"see\n{IMAGE_NOTE}")]


async def test_a_file_that_has_gone_becomes_a_note(api, connect, photo):
    shown = UserMessage("", (photo,))
    api.script(thinks("red") + says("Red."))
    answer = await reply(connect(api), shown)
    Path(photo.path).unlink()
    await ask(connect(api), shown, answer, HI)
    assert api.requests[-1].messages[0] == ("user", IMAGE_NOTE)


async def test_a_rejected_image_is_left_out_from_then_on(api, connect, photo, corrupt):
    history = [UserMessage("good", (photo,)), OK, UserMessage("bad", (corrupt,))]
    await ask(connect(api), *history)
    await ask(connect(api), *history, OK, HI)
    assert counts(api) == [2, 1, 1]
    assert api.requests[-1].messages[2] == ("user", f"bad\n{IMAGE_NOTE}")


async def test_an_old_bad_image_does_not_cost_a_new_good_one(api, connect, photo, corrupt):
    await ask(connect(api), UserMessage("bad", (corrupt,)), OK, UserMessage("good", (photo,)))
    assert api.requests[-1].images == 1
    assert api.requests[-1].messages[2] == ("user", "good")


async def test_a_model_that_turns_out_to_have_no_vision_still_answers(api, connect, photo, corrupt):
    api.vision = False
    history = [UserMessage("a", (photo,)), OK, UserMessage("b", (corrupt,))]
    assert (await reply(connect(api), *history)).text == "ok"
    assert counts(api)[-1] == 0


async def test_an_image_is_not_blamed_for_another_rejection(api, connect, photo):
    api.script(fails(400, "bad schema"), fails(400, "bad schema"))
    shown = UserMessage("see", (photo,))
    assert (await failure(connect(api), shown)).fault is Fault.REJECTED
    await ask(connect(api), shown)
    assert counts(api) == [1, 0, 1]
