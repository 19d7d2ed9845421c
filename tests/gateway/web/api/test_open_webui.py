"""Requests shaped as Open WebUI 0.12.4 sends them when it is set up as docs/using/api.md says.

The keys, the headers and their order are from a run of the real program. The wording is ours.
"""

import json

import pytest

from tests.emulators.models import calls, says
from tests.gateway.web.api.client import talk, user
from tests.world import heard, results

ANA, BEN = "0c9d4a1e-7b52-4f08-9a36-5e1f2d8c4b70", "6f2e8b13-d0a4-4c97-b581-93a7c6e0f24d"
OFFSET = {"days": {"default": 0, "description": "How far back (default: 0)", "type": "integer"}}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "One of the front end's own.\nIt sends thirty with each message.",
            "parameters": {"properties": properties, "type": "object"},
        },
    }
    for name, properties in [("clock", {}), ("clock_then", OFFSET), ("ask_user", {})]
]


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


class OpenWebUi:
    """One user's browser. The header for tasks is always sent, and is empty for a chat."""

    def __init__(self, api, id):
        self.api, self.headers = api, {"X-User": id, "X-KT-Task": ""}

    async def models(self):
        listing = await self.api.call("GET", "/v1/models", 200, headers=self.headers)
        return [model["id"] for model in listing["data"]]

    async def chat(self, *messages):
        """Returns the streamed answer as it would send it back."""
        body = {"stream": True, "model": "worker", "messages": messages, "tools": TOOLS}
        async with self.api.request("POST", "/v1/chat/completions", self.headers, json=body) as r:
            assert r.status == 200, await r.text()
            *frames, last = (await r.text()).removesuffix("\n\n").split("\n\n")
        assert last == "data: [DONE]"
        deltas = [json.loads(f.removeprefix("data: "))["choices"][0]["delta"] for f in frames]
        made = [call for delta in deltas for call in delta.get("tool_calls", ())]
        made = [{key: call[key] for key in ("id", "type", "function")} for call in made]
        text = "".join(delta.get("content", "") for delta in deltas)
        return assistant(text, tool_calls=made) if made else assistant(text)

    async def task(self, name, said, **more):
        prompt = f"### Job\nAnswer in JSON about this chat.\n<chat>\nUSER: {said}\n</chat>"
        body = {"model": "worker", "messages": [user(prompt)], "stream": False, **more}
        headers = self.headers | {"X-KT-Task": name}
        answer = await self.api.post("/v1/chat/completions", headers=headers, **body)
        return answer["choices"][0]["message"]["content"]


@pytest.fixture
async def browsers(api, world):
    creatures = world.creature(tools=["remember", "search_memory", "ask_user"])
    await api.start(http={"user_header": "X-User"}, creatures=creatures)
    return OpenWebUi(api, ANA), OpenWebUi(api, BEN)


async def test_two_users_have_their_own_memories_and_no_task_is_in_them(browsers, model):
    foods = ["walnuts", "shrimp"]
    for browser, food in zip(browsers, foods, strict=True):
        said = f"Note that I cannot eat {food}"
        note = calls("remember", key="diet", text=f"Allergic to {food}.")
        model.script(says('{"title": "Diet"}'), note, says("Noted."))
        assert await browser.models() == ["worker"]
        assert await browser.task("title_generation", said, max_tokens=1000) == '{"title": "Diet"}'
        assert await browser.chat(user(said)) == assistant("Noted.")
        for task in ("follow_up_generation", "tags_generation"):
            await browser.task(task, said)
            assert model.requests[-1].tools == []
            assert "Allergic" not in heard(model.requests[-1])

    for browser, food in zip(browsers, foods, strict=True):
        await browser.chat(user("What is it that I cannot eat?"))
        given = heard(model.requests[-1])
        assert f"Allergic to {food}." in given and f"Note that I cannot eat {food}" in given
        assert [each for each in foods if each in given] == [food]
        assert "### Job" not in given


async def test_a_chat_uses_its_tool_goes_on_and_has_an_answer_continued(browsers, model):
    ana, _ = browsers
    model.script(calls("clock"), says("Noon."), says("Once upon"), says("a time."))
    messages = [user("What time is it?")]
    messages.append(asked := await ana.chat(*messages))
    assert {"ask_user", "client_ask_user", "clock"} <= set(model.requests[0].tools)
    [call] = asked["tool_calls"]
    assert call["function"] == {"name": "clock", "arguments": "{}"}
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": '{"hour":12}'})
    messages += [await ana.chat(*messages), user("Tell a story")]
    messages.append(await ana.chat(*messages))
    assert [results(request) for request in model.requests[1:]] == [['{"hour":12}']] * 2

    assert await ana.chat(*messages) == assistant("a time.")
    *earlier, (_, request) = talk(model.requests[-1])
    assert [text for _, text in earlier[-3:]] == ["Noon.", "Tell a story", "Once upon"]
    assert request.startswith("[Go on from where your last message ends")
