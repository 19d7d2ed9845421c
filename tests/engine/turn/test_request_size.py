"""A long conversation's requests stay small, in tokens and in images."""

import base64
import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest
from PIL import Image as Pillow

from kt_engine.models.messages import Image
from kt_engine.session import events
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, calls, says, thinks
from tests.engine.harness import Bench
from tests.engine.small_model import SmallModel, size, summarising
from tests.waiting import until
from tests.world import heard, results

LONG = "word " * 16_000  # About 20,000 tokens.
PHOTO = 30_200  # About as many bytes as each has.


@pytest.fixture
async def large(bench, model):
    bench.model_keys = {"context_window": 1_000_000}
    await bench.start()
    return SmallModel(model, 1_000_000)


async def talk_at_length(bench, turns):
    async def no_summary_is_under_way():
        began = await bench.events(events.CompactionBegan)
        return len(began) == len(await bench.events(events.Compacted))

    for number in range(turns):
        await bench.turn(f"This is turn {number}: {LONG}")
        await until(no_summary_is_under_way)


async def test_a_summary_begins_at_100_000_tokens_whatever_the_window(bench, model, large):
    await talk_at_length(bench, 4)
    assert not any(map(summarising, model.requests))
    await talk_at_length(bench, 8)
    assert 100_000 < max(map(size, model.requests)) < 125_000
    assert len(await bench.events(events.Compacted)) <= 3


@pytest.mark.parametrize("limit", [0, 300_000])
async def test_the_limit_can_be_lifted(bench, model, large, limit):
    await bench.start(creature=bench.creature(compact={"at_tokens": limit}))
    await talk_at_length(bench, 7)
    assert not any(map(summarising, model.requests))


async def test_one_message_that_fits_the_model_is_answered_whole(bench, model, large):
    await talk_at_length(bench, 2)
    assert (await bench.turn(book := LONG * 15 + "The end.")).status == "done"
    assert book in heard(large.last)
    assert not await bench.events(events.Trimmed)


@pytest.mark.slow
async def test_a_sub_agents_long_task_is_summarised_too(bench, model, large):
    (bench.folder / "long").write_text("word word word\n" * 2000)
    steps = [calls("read", path="long", offset=n) for n in range(1, 26)]

    def answer(request):
        if request.system.startswith("You help"):
            return steps.pop() if steps else says("Read.")
        return says("Done.") if results(request) else calls("helper", task="read")

    large.answer = answer
    helper = {"name": "helper", "system_prompt": "You help.", "tools": ["read"]}
    await bench.start(creature=bench.creature(tools=["read"], subagents=[helper]))
    await bench.turn("go")
    assert any(map(summarising, model.requests))


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(30)]
    for number, path in enumerate(paths):
        Pillow.frombytes("RGB", (100, 100), random.Random(number).randbytes(30_000)).save(path)
    return [Image(str(path), "image/png") for path in paths]


def numbers(request, photos):
    contents = [Path(photo.path).read_bytes() for photo in photos]
    return [contents.index(base64.b64decode(data)) for _, data in request.pictures]


async def show(bench, *photos):
    turns = len(await bench.events(events.TurnFinished))
    await bench.say("look", images=photos)
    assert (await bench.ended(turns + 1)).status == "done"


@pytest.fixture(params=[ChatApi, ResponsesApi, AnthropicApi])
async def each(request, tmp_path):
    """A bench on each of the APIs."""
    async with request.param() as api:
        bench = Bench(tmp_path, api)
        await bench.start(creature=bench.creature(tools=["read"]))
        yield bench
        await bench.stop()
    assert api.violations == []


@pytest.mark.slow
async def test_old_images_go_in_batches_and_the_estimate_follows(each, photos):
    each.api.respond = lambda request: thinks("Hm.") + says("Nice.")
    for photo in photos:
        await show(each, photo)
    await each.turn("hello")
    requests = each.api.requests
    assert numbers(requests[-1], photos) == [25, 26, 27, 28, 29]
    assert max(request.images for request in requests) == 8
    misses = [b.messages[: len(a.messages)] != a.messages for a, b in pairwise(requests)]
    assert sum(misses) == 5
    assert 5000 < (await each.events(events.ModelAnswered))[-1].estimate < 8000


async def test_the_bytes_are_bounded_and_a_restart_sends_the_same(bench, model, photos):
    bench.model_keys = {"max_images_mb": 4.5 * PHOTO / 2**20}
    await bench.start()
    for photo in photos[:6]:
        await show(bench, photo)
    assert [request.images for request in model.requests] == [1, 2, 3, 4, 2, 3]
    await bench.start()
    await bench.turn("hello")
    before, after = (request.body["messages"] for request in model.requests[-2:])
    assert json.dumps(after[: len(before)]) == json.dumps(before)
    assert "ask the person to send it again" in model.requests[-1].messages[0][1]


@pytest.mark.parametrize(("room", "first"), [(99, 1), (10.5, 3), (0.5, 12)])
async def test_an_album_is_seen_whole_as_far_as_the_bytes_allow(bench, model, photos, room, first):
    bench.model_keys = {"max_images_mb": room * PHOTO / 2**20}
    await bench.start()
    await show(bench, photos[0])
    await show(bench, *photos[1:13])
    assert numbers(model.requests[-1], photos) == list(range(first, 13))


def look_again(request):
    return calls("read", path=re.search('path "(.+?)"', request.messages[0][1])[1])


async def test_the_note_says_how_to_see_an_image_again(each, photos):
    for photo in photos[:9]:
        await show(each, photo)
    each.api.script(look_again(each.api.requests[-1]))
    await each.turn("What was in the first?")
    assert numbers(each.api.requests[-1], photos) == [5, 6, 7, 8, 0]


async def test_at_a_413_the_oldest_go_and_the_model_is_told(each, photos):
    api = each.api
    api.largest_request = 4.5 * PHOTO * 4 / 3
    for photo in photos[:5]:
        await show(each, photo)
    assert numbers(api.requests[-1], photos) == [3, 4]
    assert "refused the request as too large" in api.requests[-1].messages[0][1]
    api.script(look_again(api.requests[-1]))
    api.requests.clear()
    await each.turn("What was in the first?")
    assert [numbers(request, photos)[-3:] for request in api.requests] == [[3, 4], [3, 4, 0]]


async def test_an_image_that_is_too_large_even_alone_is_not_left_out_in_silence(each, photos):
    each.api.largest_request = PHOTO
    await show(each, photos[0])
    assert "too large. To see it, ask for a smaller copy" in heard(each.api.requests[-1])
