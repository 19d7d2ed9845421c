"""Following an example's instructions."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def folder_in(request):
    """As a model would learn of it: from its prompt."""
    [path] = re.findall(r"(?m)^- (/.*) \(read-only\)$", request.system)
    return path


def follow(model, *steps):
    """A script in which a step may be a function of the request."""
    waiting = list(steps)

    def respond(request):
        step = waiting.pop(0)
        return step(request) if callable(step) else step

    model.respond = respond
