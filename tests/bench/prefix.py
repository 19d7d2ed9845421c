"""The tokens of a conversation of 50 turns, and how many of them a provider's cache could serve.

The gateway has its default settings. Only the model's window is set, so that a compaction comes.
"""

import itertools
import json
import random
import re
import tempfile
from pathlib import Path

from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, calls, says
from tests.emulators.telegram import Telegram
from tests.engine.small_model import summarising
from tests.samples import picture
from tests.waiting import until
from tests.world import World, heard, results

APIS = {"Chat Completions": ChatApi, "Responses": ResponsesApi, "Anthropic": AnthropicApi}
TURNS, WINDOW = 50, 32_000
PER_IMAGE = 1000
LEAST_CACHED = 1024  # Both providers cache no shorter prefix.
OPENAI_STEP = 128  # OpenAI serves a prefix in steps of so many tokens.
LOOK_BACK = 20  # Anthropic seeks a cached prefix only so many blocks before a breakpoint.

SUBJECTS = ["billing", "deploy", "firewall", "invoice", "laptop"]
SUBJECTS += ["payroll", "printer", "refund", "travel", "warranty"]
EARLIER = ["Lisbon offsite hotel", "Oslo supplier contract", "Kyoto workshop budget"]
SYLLABLES = [first + second for first in "bdklmnrst" for second in "aeiou"]


def filler(seed, words):
    """Text that no other shares a prefix with, and that no search matches."""
    chance = random.Random(seed)
    return " ".join("".join(chance.choices(SYLLABLES, k=3)) for _ in range(words))


def script():
    """Each turn's words, its files, and the calls that the model makes one after another."""
    for number, subject in enumerate(SUBJECTS):
        plan = f"plan{number}.md"
        yield f"What are the {subject} rules?", [], []
        write = calls("write", path=plan, content=filler(plan, 150))
        yield f"Draft {plan}: {filler(number, 30)}", [], [write]
        if number % 2:
            yield "Look at this.", [picture((64 + number, 64))], []
        else:
            yield f"Note this: {subject}.", [], [calls("remember", text=filler(subject, 12))]
        yield f"Check {plan}.", [], [calls("glob", pattern="*.md"), calls("read", path=plan)]
        yield f"What did we settle on the {EARLIER[number % len(EARLIER)]}?", [], []


async def converse(world):
    """Returns the requests of the 50 turns. The conversation before them is there for recall."""
    (docs := world.folder / "docs").mkdir()
    for subject in SUBJECTS:
        parts = (f"## Part {n}\n\nThe {subject} rules: {filler(subject * n, 80)}" for n in (1, 2))
        (docs / f"{subject}.md").write_text("\n\n".join([f"# The {subject} rules", *parts]))
    model, steps, serial = world.model, [], itertools.count(100)

    def respond(request):
        if summarising(request):
            return says(filler(next(serial), 400))
        return steps.pop(0) if steps else says(filler(next(serial), 100))

    async def turn(text, files=(), made=()):
        steps.extend(made)
        await world.dm(world.owner, text, files=files)
        await world.at_rest()

    model.respond = respond
    await world.start(
        models={"default": model.config(context_window=WINDOW)},
        creatures=world.creature(base_config="@builtin/assistant", knowledge=[{"path": str(docs)}]),
    )
    knowledge = world.gateway.services.engine.creatures["worker"].knowledge
    await until(lambda: knowledge.is_complete(world.store))
    for matter in EARLIER:
        await turn(f"About the {matter}: {filler(matter, 40)}")
    await world.command(world.owner, world.chat.dm(world.owner), "new")
    model.requests.clear()
    for each in script():
        await turn(*each)
    return model.requests


def require_every_feature(requests):
    asked = [request for request in requests if not summarising(request)]
    newest = [request.messages[-1][1] for request in asked]
    assert sum(request.messages[-1][0] == "user" for request in asked) == TURNS
    assert sum("From your documents" in text for text in newest) >= len(SUBJECTS)
    assert sum("From earlier conversations" in text for text in newest) >= len(EARLIER)
    assert len({image for request in asked for image in request.pictures}) == 5
    assert any(filler("plan9.md", 150) in text for text in results(asked[-1])), "no file was read"
    assert len(asked) < len(requests) and "a summary of the earlier part" in heard(asked[-1])


def tokens_in(unit):
    """Four characters of JSON to a token, and a fixed number for an image."""
    text, images = re.subn(r"iVBORw0KGgo[\w+/=]+", "", json.dumps(unit))
    return len(text) // 4 + images * PER_IMAGE


def breakpoints(body, units):
    """Anthropic's marks, as positions in `units`. One on the request stands for its last block."""
    marked = [n for n, unit in enumerate(units) if '"cache_control":' in json.dumps(unit)]
    return marked + [len(units) - 1] * ("cache_control" in body)


def count(api, requests):
    """Returns the tokens sent, and those in a prefix that an earlier request left in the cache."""
    cache, sent, served = set(), 0, 0
    for request in requests:
        units = api.units(request.body)
        prefixes = list(itertools.accumulate(map(json.dumps, units), lambda a, b: hash((a, b))))
        sizes = list(itertools.accumulate(map(tokens_in, units)))
        if isinstance(api, AnthropicApi):
            kept, step = breakpoints(request.body, units), 1
            sought = [n for mark in kept for n in range(mark + 1)[-LOOK_BACK:]]
        else:
            kept = sought = range(len(units))
            step = OPENAI_STEP
        found = max((sizes[n] for n in sought if prefixes[n] in cache), default=0)
        sent, served = sent + sizes[-1], served + found // step * step
        cache.update(prefixes[n] for n in kept if sizes[n] >= LEAST_CACHED)
    return sent, served


async def requests_to(model):
    with tempfile.TemporaryDirectory() as folder:
        async with Telegram() as chat, model:
            world = World(Path(folder), chat, model)
            try:
                requests = await converse(world)
            finally:
                await world.stop()
    assert not chat.violations and not model.violations
    require_every_feature(requests)
    return requests


async def prefix_figures():
    figures = {}
    for name, api in APIS.items():
        requests = await requests_to(model := api())
        sent, served = count(model, requests)
        figures |= {
            f"{name}: requests": len(requests),
            f"{name}: summaries among them": sum(map(summarising, requests)),
            f"{name}: tokens sent (thousands)": sent / 1000,
            f"{name}: share that the cache could serve (%)": 100 * served / sent,
        }
    return figures
