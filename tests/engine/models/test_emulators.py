"""Every other test relies on the emulators to notice a bad request."""

import json

import aiohttp

from kt_engine.models.messages import ToolMessage
from tests.emulators.models import AnthropicApi, calls, thinks
from tests.engine.models.asking import HI, ask, reply


async def test_a_spoiled_request_is_refused(api, connect):
    api.script(thinks("hm") + calls("weather", city="Oslo"))
    answer = await reply(connect(api))
    id_ = answer.calls[0].id
    await ask(connect(api), HI, answer, ToolMessage(id_, "snow"))
    good = json.dumps(api.requests[-1].body)
    spoiled = [
        good.replace(id_, "other", 1),
        good.replace(id_, "fn.lookup:3"),
        good.replace('"weather"', '"a.b"'),
        good.replace('"snow"', '""'),
        good.replace('"snow"', r'"\ud83c"'),
        good.replace('"stream"', '"unheard_of": 1, "stream"'),
        good.replace('"hm"', '"ha"').replace("aG0=", "aGE="),  # in the clear, and in base64
    ]
    if isinstance(api, AnthropicApi):
        spoiled.append(good.replace("Be brief.", "It is noon."))
    else:
        spoiled.append(good.replace(r"Oslo\"}", "Os"))

    headers = {"Authorization": f"Bearer {api.key}", "anthropic-version": "2026-10-21"}
    async with aiohttp.ClientSession(api.url, headers=headers) as session:
        for body in (good, *spoiled):
            async with session.post(api.path, data=body) as response:
                assert response.status == (200 if body is good else 400), body
    assert len(api.violations) == len(spoiled)
    api.violations.clear()
