"""The model. It remembers nothing: what it does follows from the request and the input's plan."""

import asyncio
import re

from tests.chaos.documents import PASSAGE
from tests.chaos.records import PROBE, Exchange, is_summarising, own_words
from tests.emulators.models import calls, cut, ends_early, fails, says, thinks
from tests.emulators.models.api import digest

PLANS = {
    "plain": 5,
    "slow": 2,
    "long": 1,
    "quiet": 1,
    "work": 4,
    "look": 2,
    "deploy": 2,
    "worker": 2,
    "fork": 1,
    "memory": 2,
    "history": 2,
    "remind": 1,
    "ticket": 3,
}
"""Each with how common it is."""

_CLOSES_A_TURN = re.compile(r"A\d+p0|\[SILENT\]|I leave that to the main")
_INPUT = re.compile(r"(?:secret|task) ([QT]\d+)")
_FAULT_RATE = 0.08

SPELLS = {
    "long outage": (fails(503), 1),
    "refused key": (fails(401, code="invalid_api_key"), 1),
    "rate limit": (fails(429, retry_after=1), 0.8),
}
"""Faults of both models that span kills, each with the share of requests that it meets."""


class Actor:
    def __init__(self, records, chance):
        self._records, self._chance = records, chance
        self.faulty = False
        self.spell = None

    def respond(self, api, request):
        if request.messages == [("user", PROBE)]:
            self._records.probes += 1
            step = says("OK")
        else:
            exchanges = self._records.exchanges
            exchanges.append(exchange := Exchange(f"A{len(exchanges)}", api, request, ""))
            step = thinks(f"{api} thinks {exchange.name}") + self._decide(exchange)
        refusal, share = SPELLS.get(self.spell, (None, 0))
        if self._chance.random() < share:
            return refusal
        if not self.faulty or self._chance.random() > _FAULT_RATE:
            return step
        faults = {
            "429": fails(429, retry_after=0.05),
            "5xx": fails(self._chance.choice([500, 502, 503])),
            "dropped socket": cut(),
            "cut stream": step + self._chance.choice([cut(), ends_early(), fails(500)]),
        }
        self._records.faults["model", fault := self._chance.choice(list(faults))] += 1
        return faults[fault]

    def _decide(self, exchange):
        request = exchange.request
        if is_summarising(last := request.messages[-1][1]):
            exchange.point = digest(last)
            return says("It was about ", self._pause(0.1), *_references(last)[-5:])
        open_, has_result = _unanswered(request)
        if has_result:
            exchange.point = re.findall(r"\b[AT]\d+", str(request.calls))[-1].replace("T", "A")
        else:
            exchange.point = open_[-1]
        if open_[-1].startswith("T"):
            return says("found it") if has_result else self._act_as_child(exchange)
        plan = self._records.asks[open_[-1]].plan
        if not has_result and (step := self._call(plan, exchange.name, open_[-1].lower())):
            return step
        exchange.covers = open_ if self._records.steers else open_[-1:]
        self._records.covered.update(exchange.covers)
        if plan == "quiet" and len(exchange.covers) == 1:
            return says("[SILENT]")
        return self._answer(exchange, plan)

    def _act_as_child(self, exchange):
        in_a_fork = "side conversation" in exchange.request.messages[-1][1]
        return self._call("look" if in_a_fork else "work", exchange.name, "")

    def _call(self, plan, name, about):
        seconds = round(self._chance.uniform(0, 0.3), 2)
        match plan:
            case "work" | "look" | "deploy":
                return calls(plan, step=name, seconds=seconds)
            case "ticket":
                args = {"step": name, "seconds": seconds}
                return calls("mcp_call", server="tracker", tool="ticket", args=args)
            case "worker" | "fork":
                return calls(plan, task=f"task {name.replace('A', 'T')} for {about}")
            case "remind":
                return calls("add_schedule", when="in 1s", text=f"reminder {name} for {about}")
            case "memory":
                return (
                    calls("remember", key="last", text=f"secret {about}")
                    + calls("write", path=f"{about}.txt", content="secret")
                    + calls("search_memory", query="secret", k=2)
                    + calls("recall")
                    + calls("glob", pattern="**/*")
                    + calls("list_schedules")
                    + calls("look", step=name, seconds=0)
                )
            case "history":
                return self._read_chats(self._records.asks[about.upper()], name)
        return None

    def _read_chats(self, ask, name):
        """It tries the present place, the private room and someone's DM, whoever has asked."""
        chat = ask.chat
        step = calls("read_chat", limit=2)
        for place in (self._records.staff[chat.type], chat.dm(self._chance.choice(chat.users))):
            step += calls("read_chat", chat=place.chat, limit=2)
        return step + calls("look", step=name, seconds=0)

    def _answer(self, exchange, plan):
        """A slow one lasts long enough for a preview, and a long one needs several messages."""
        exchange.paragraphs, words = (4, 230) if plan == "long" else (1, 20)
        about, chunks = " ".join(exchange.covers).lower(), []
        for number in range(exchange.paragraphs):
            pause = self._pause(1.3 if plan == "slow" and not number else 0.02)
            start = ("\n\n" if number else "") + f"{exchange.name}p{number} re {about} "
            chunks += [start, pause, "word " * words + "end"]
        if plan != "long":  # Its list of sources could be in a post of its own.
            passages = PASSAGE.findall("\n".join(text for _, text in exchange.request.messages))
            chunks += [f" see {edition} [{number}]" for number, edition in passages[-1:]]
        return says(*chunks)

    def _pause(self, seconds):
        asyncio.get_running_loop().call_later(seconds, (over := asyncio.Event()).set)
        return over


def _references(text):
    return [f"{name.lower()} " for name in re.findall(r"\b[Qq]\d+\b", text)]


def _unanswered(request):
    """The inputs since the last final answer, and whether a tool's result came after them."""
    names, has_result = [], False
    for role, text in request.messages:
        if role == "assistant" and _CLOSES_A_TURN.search(text):
            names = []
        elif role == "user" and (found := _INPUT.findall(own_words(text))):
            names, has_result = names + found, False
        elif role == "tool":
            has_result = True
    return names, has_result
