"""Ways in which compatible servers differ from OpenAI."""

import pytest

from tests.emulators.models import frames
from tests.engine.models.asking import reply


def fragment(arguments, name=None, **keys):
    call = {"function": {"name": name, "arguments": arguments}, **keys}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


A, B = '{"n": 1}', '{"n": 2}'
STREAMS = {
    "every index is 0": [
        fragment(A[:3], "f", index=0, id="a"),
        fragment(A[3:], index=0),
        fragment(B, "f", index=0, id="b"),
    ],
    "no index": [fragment(A, "f", id="a"), fragment("", "f", id="b"), fragment(B)],
    "no index and no id": [fragment(A, "f"), fragment(B, "f")],
    "the name and id repeat": [
        fragment(A[:3], "f", index=0, id="a"),
        fragment(A[3:], "f", index=0, id="a"),
        fragment(B, "f", index=1, id="b"),
        fragment("", "f", index=1, id="b"),
    ],
    "interleaved": [
        fragment(A[:3], "f", index=0, id="a"),
        fragment(B[:3], "f", index=1, id="b"),
        fragment(A[3:], "", index=0, id=""),
        fragment(B[3:], "", index=1, id=""),
    ],
    "parsed arguments": [fragment({"n": 1}, "f", index=0), fragment({"n": 2}, "f", index=1)],
    "stray events": [
        b": keep-alive\n\n",
        {"choices": []},
        fragment(A, "f", index=0),
        {"choices": [{"delta": None}]},
        fragment(B, "f", index=1),
    ],
}


@pytest.mark.parametrize("oddity", STREAMS)
async def test_calls_stay_intact(chat, connect, oddity):
    chat.script(frames(*STREAMS[oddity]))
    answer = await reply(connect(chat))
    assert [(call.name, call.arguments) for call in answer.calls] == [("f", A), ("f", B)]
