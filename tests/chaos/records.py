"""What a round leaves for the checker.

Everything is named in the text that passes through the gateway. An input is `Q7`. Each answer of
the model, with its tool calls, is `A9`, and the task that it hands to a child is `T9`. Where an
input is only referred to, as in a summary, it is `q7`.
"""

import base64
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kt_adapters import Place
from tests.emulators.models import Request
from tests.emulators.platform import Platform

PROBE = "Say OK."
RECALLED = "[From earlier conversations"
TOKEN = re.compile(r"tracker-[ar]-[0-9a-f]{32}")
_LOOKED_UP = re.compile(
    rf"\n\n(?:{re.escape(RECALLED)}|\[Overheard|\[Your notes|\[From your documents)"
    r".*?(?=\[End of the records|\n\n\(from |$)",
    re.DOTALL,
)


def own_words(text):
    """A message without the records that came with it, which quote other inputs."""
    return _LOOKED_UP.sub("", text)


def is_summarising(text):
    return "Summarise all of the above" in text


def step_of(arguments):
    """The answer that a call of a tallied tool is from. The tracker's is inside an `mcp_call`."""
    return arguments.get("args", arguments).get("step")


def thoughts(text):
    """The API and the answer that each piece of reasoning is from, also where it is "encrypted"."""
    sealed = re.findall(r"([A-Za-z0-9+/=]{20,})\.[0-9a-f]{64}", text)
    opened = " ".join(base64.b64decode(each).decode() for each in sealed)
    return re.findall(r"(\w+) thinks (A\d+)", f"{text} {opened}")


@dataclass
class Ask:
    """One input."""

    name: str
    plan: str
    """What the model is to do about it."""
    source: str
    """One of "chat", "aside", "webhook" and "schedule"."""
    chat: Platform
    place: Place
    """Where its answer belongs. An aside's may be in a thread of that chat."""
    life: int
    """How many kills came before it."""
    user: str = ""
    message: str = ""
    """The platform's id."""
    accepted: bool = False
    """Whether a webhook was answered with success."""

    @property
    def audience(self):
        return self.chat.type, self.place.chat


@dataclass
class Exchange:
    """One request to a model, and what it was answered."""

    name: str
    api: str
    request: Request
    point: str
    """What it follows on from. Two requests with one point are the same call."""
    covers: list[str] = field(default_factory=list)
    """The inputs that it is the final answer to."""
    paragraphs: int = 0
    """With none, a final answer is a silence."""

    @property
    def said(self):
        """What people and runs said in it."""
        return " ".join(own_words(text) for role, text in self.request.messages if role == "user")


@dataclass(frozen=True)
class Thumb:
    """One person's reaction to one post."""

    chat: Platform
    user: str
    message: str
    answer: str
    rating: int


@dataclass
class Stored:
    """What the database held at one instant, since nothing else knows what was committed."""

    work: Counter
    """What was under way."""
    setbacks: list[int]
    """For each turn that was given up: its crashes since any progress, or its tools cut off."""
    failures: set[str]
    """Each turn or run that failed, unless crashes made it."""
    outages: set[tuple[str, float]]
    """The model and the start of each that the gateway knew of."""
    ratings: list[tuple]
    """The account, user, message and rating of each, and then its turn's session and position."""
    inputs: set[str] = field(default_factory=set)
    answers: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each with its turn's session and position."""
    started: set[str] = field(default_factory=set)
    """The answers whose tallied tool has a stored start, and does not wait for a person."""
    finished: set[str] = field(default_factory=set)
    events: dict[tuple[str, int], int] = field(default_factory=dict)
    """A hash of each, by session and position."""


@dataclass
class Kill:
    stored: Stored
    acknowledged: set[str]
    tally: range
    """The lines that were added to it while the database was read, as another node may do."""
    posts: dict[str, int]
    """How many each platform had."""


@dataclass
class Records:
    chats: list[Platform]
    models: dict
    steers: bool
    """Whether `busy` is `steer`, or else `queue`."""
    staff: dict[str, Place] = field(default_factory=dict)
    """Each platform's private room, which its last user is not in."""
    asks: dict[str, Ask] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    covered: set[str] = field(default_factory=set)
    """The inputs to which the model has given a final answer."""
    verdicts: dict[str, bool] = field(default_factory=dict)
    """Whether each gated call was allowed."""
    tickets: dict[str, str] = field(default_factory=dict)
    """For each answer whose call reached the tracker, the account that it came as."""
    sign_ins: Counter = field(default_factory=Counter)
    """By outcome."""
    excuses: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By account, the errors that its calls have been given cause for."""
    in_clear: list[str] = field(default_factory=list)
    """The files that hold a token at the end."""
    thumbs: dict[Thumb, bool] = field(default_factory=dict)
    """Whether each is still on."""
    unsure: set[Thumb] = field(default_factory=set)
    """Those whose platform may not have told of each change in order."""
    kills: list[Kill] = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    """By service and fault."""
    probes: int = 0
    unreadable: set[tuple[str, Place]] = field(default_factory=set)
    """The places where a look at history met a fault."""
    threadless: int = 0
    """How often the opening of a thread under a mention met one."""
    tally: list[list[str]] = field(default_factory=list)
    at_end: Stored | None = None
    mishaps: list[str] = field(default_factory=list)
    """Faults of the gateway that break no promise by themselves, such as a traceback."""

    @property
    def cut_off(self):
        """The answers whose tallied tool was running at a kill."""
        return set().union(*(kill.stored.started - kill.stored.finished for kill in self.kills))

    @property
    def snapshots(self):
        return [*(kill.stored for kill in self.kills), self.at_end]

    @property
    def outages(self):
        """The gateway keeps one for at least 30 s, so each is in some snapshot."""
        return set().union(*(stored.outages for stored in self.snapshots))

    def add(self, plan, source, chat, place, user=""):
        ask = Ask(f"Q{len(self.asks)}", plan, source, chat, place, len(self.kills), user)
        self.asks[ask.name] = ask
        return ask
