"""Creatures that can be put in each state, by what they are told."""

import asyncio
import re

import yaml

from tests.emulators.models import calls, dead, fails, says
from tests.world import WORKER

KEYS = {
    "base_config": WORKER,
    "tools": ["ask_user"],
    "require_approval": ["whoami"],
    "subagents": [{"name": "scout", "system_prompt": "Look around.", "tools": ["work", "whoami"]}],
}
TEAM = {"creatures": [{"name": "writer", "output_wiring": ["editor"]}, {"name": "editor"}]}


def creatures(folder, *names, team=None):
    """A value for `creatures`."""
    (folder / "one.yaml").write_text(yaml.safe_dump(KEYS))
    (folder / "terrarium.yaml").write_text(yaml.safe_dump(TEAM))
    return dict.fromkeys(names, "one.yaml") | ({team: "terrarium.yaml"} if team else {})


def obedient(work):
    """A model that does as the first `do:WORD` says. A sub-agent is given the rest."""

    def respond(request):
        role, text = request.messages[-1]
        order = re.search(r"do:(\w+)(.*)", text)
        if role == "tool" or not order:
            return says("Done.")
        return {
            "think": dead(),
            "write": says("Once upon a time", asyncio.Event()),
            "work": work.call,
            "risk": calls("whoami"),
            "ask": calls("ask_user", question="Which one?"),
            "delegate": calls("scout", task=order[2]),
            "background": calls("scout", task="do:think", background=True),
            "say": says(order[2]),
            "fail": fails(400),
        }[order[1]]

    return respond
