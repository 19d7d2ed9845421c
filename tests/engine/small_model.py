"""A model with a small window, which also writes summaries."""

import json
import re

from tests.emulators.models import (
    overflows,
    says,
)
from tests.world import heard

WINDOW = 4000
PADDING = " and so on" * 30


def summarising(request):
    return request.system.startswith("You summarise")


def size(request):
    return len(json.dumps([request.body["messages"], request.body.get("tools")])) // 4


class SmallModel:
    """Refuses what is over its window. Its summaries name the last turn that they cover."""

    def __init__(self, api, window=WINDOW):
        self.api, self.window, self.refusals = api, window, 0
        self.answer = lambda request: says("Noted.")
        self.summarise = lambda request: says(self.gist(request))
        api.respond = self.respond

    @staticmethod
    def gist(request):
        return f"Up to turn {(re.findall(r'turn (.+?)[.:]', heard(request)) or ['?'])[-1]}."

    def respond(self, request):
        if size(request) > self.window:
            self.refusals += 1
            return overflows()
        return (self.summarise if summarising(request) else self.answer)(request)

    @property
    def last(self):
        return next(r for r in reversed(self.api.requests) if not summarising(r))


async def talk(bench, first, last):
    for number in range(first, last):
        end = await bench.turn(f"This is turn {number}:{PADDING}")
        assert end.status == "done", end
