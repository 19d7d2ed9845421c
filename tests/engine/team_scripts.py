"""Scripts for a team's members, and what each was asked."""

import re

from tests.emulators.models import says
from tests.world import heard


def who(request):
    return re.findall(r"You are ([\w-]+)", f"{request.system}\n{heard(request)}")[-1]


def cast(model, **parts):
    """Each member plays its steps in turn, and after those says its name."""
    parts = {name: iter(steps) for name, steps in parts.items()}
    model.respond = lambda r: next(parts.get(who(r), iter(())), says(f"by {who(r)}"))


def turns_of(model, name):
    return [request for request in model.requests if who(request) == name]
