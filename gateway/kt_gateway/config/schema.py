"""The schema of `gateway.yaml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from kt_adapters import Rate
from kt_engine.config.fields import Duration, Many, Section, seconds_in
from kt_engine.config.zones import Zone
from kt_engine.creature.presence import AmbientSetting, AwarenessLevel
from kt_engine.models.settings import ModelSettings
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.setup import SandboxMode
from kt_engine.tools.web.settings import SearchSettings, named_alone
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.destinations import Destination, parse_destination
from kt_gateway.config.http import Http
from kt_gateway.config.location import WeatherLocation, from_a_pair
from kt_gateway.config.media import Images, Speech, Transcription
from kt_gateway.config.runs import ScheduleSettings, Scheduling
from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.config.who import AccessSubject, Who

_DAY = 86400
_SHORTEST = 3600
WEB = "web"
"""The browser chat's account, which is always there."""

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


def _host_name(text: str) -> str:
    if not (match := re.fullmatch(r"([\w-]+(?:\.[\w-]+)*)\.?(?::\d+)?", text.strip().lower())):
        raise ValueError("write a host's name alone, such as bot.example.com")
    return match[1]


class StudioSettings(Section):
    packs: str | None = None
    """A folder of more themes and gear for the terrarium. Default: `packs`."""
    hosts: Many[Annotated[str, AfterValidator(_host_name)]] = ()
    """More host names under which browsers may reach it."""


def _lifetime(value: object) -> float | None:
    if str(value).strip().lower() in ("forever", "off"):
        return None
    try:
        seconds = seconds_in(value)
    except ValueError:
        seconds = 0
    if seconds < _SHORTEST or str(value).strip().isdecimal():  # a bare 30 was meant as days
        raise ValueError("write `forever`, or a time of an hour or more with its unit, such as 30d")
    return seconds


Lifetime = Annotated[float | None, BeforeValidator(_lifetime)]
"""In seconds since a thing was last used. None is for ever."""


class Retention(Section):
    sessions: Lifetime = None
    """Sessions that have been idle so long, with their forks and sub-agents."""
    runs: Lifetime = 90 * _DAY
    """One-off runs, with their sessions and their lines in the history."""
    media: Lifetime = None
    """Files in `media/` of that age. The model is no longer shown such a picture."""
    workspaces: Lifetime = None
    """Files in `workspaces/` that have not changed for so long."""
    undelivered: Lifetime = 90 * _DAY
    """Failed and expired replies in the outbox."""


def _rate(value: object) -> Rate | None:
    text = str(value).lower().replace(" ", "")
    if text in ("off", "false"):
        return None
    if not (match := re.fullmatch(rf"([1-9]\d*)/({'|'.join(_SECONDS)})", text)):
        raise ValueError("write a rate such as 30/minute or 200/day, or `off`")
    return Rate(int(match[1]), _SECONDS[match[2]])


def _pingable(who: frozenset[str]) -> frozenset[str]:
    if any(name.startswith(("chat:", "server:")) for name in who):
        raise ValueError('write role:ID, or "*" for @everyone. Single people can always be pinged')
    return who


class Policy(Section):
    """The keys that every account has, beside those of its adapter."""

    type: str | None = None
    """The adapter. Give it for a second bot on one platform. Default: the account's name."""
    allow: Who = frozenset()
    """Who may talk to the bot."""
    block: Who = frozenset()
    """Who is ignored, even if allowed, paired or an owner."""
    owners: Who = frozenset()
    """They are allowed, have no rate limit, and may use every command."""
    approvers: Who | None = None
    """Who may answer requests for approval. Default: the owners."""
    dms: Literal["pair", "off"] = "pair"
    """With `pair`, a stranger's DM gets a pairing code."""
    bots: bool = False
    """Whether other bots that `allow` matches are heard."""
    pacing: bool = True
    """Whether sends are kept within the platform's rates."""
    rate_limit: Annotated[Rate | None, PlainValidator(_rate)] = Rate(30, 60)
    """Turns and commands per person. Text over it waits, and is answered together.
    Default: `30/minute`, or `off` with `pacing: false`."""

    @property
    def who_approves(self) -> frozenset[str]:
        return self.owners if self.approvers is None else self.approvers

    def allows(self, subject: AccessSubject, *, paired: bool) -> bool:
        """Whether someone may talk to the bot there. A member counts as paired."""
        if subject.matches(self.block):
            return False
        by_name_only = subject.private and self.dms == "off"
        listed = subject.is_named_in if by_name_only else subject.matches
        return listed(self.allow) or subject.matches(self.owners) or paired

    @property
    def rate_per_person(self) -> Rate | None:
        """Turning pacing off, as for a load test, turns off the default limit too."""
        return self.rate_limit if self.pacing or "rate_limit" in self.model_fields_set else None


class Route(Section):
    never_blank = ("platform",)

    platform: Many[str] = ()
    """A condition: these accounts. `web` is the browser chat. Default: any."""
    who: Who | None = None
    """A condition: these people. Left blank, it matches no one. Default: anyone."""
    kind: Literal["dm", "group"] | None = None
    """A condition: the kind of chat. Default: either."""
    creature: Annotated[Many[str], Field(min_length=1)]
    """Who answers: names from `creatures`."""
    busy: Literal["steer", "queue", "interrupt"] = "steer"
    """Whether a message joins its sender's running turn, waits for it, or stops it."""
    session_scope: Literal["shared", "user"] = "shared"
    """`user` gives each person in a room their own session."""
    respond: Literal["addressed", "always", "first_post"] = "addressed"
    """Which of a room's messages it answers."""
    threads: bool = True
    """On Discord and Slack, whether a channel's message is answered in a thread under it."""
    awareness: AwarenessLevel | None = None
    """How much of a room it perceives. Default: the creature's."""
    ambient: AmbientSetting | None = None
    """Whether it acts unasked: `true`, `false` or its keys. Default: the creature's."""
    may_ping: Annotated[Who, AfterValidator(_pingable)] = frozenset()
    """The groups that a reply may notify: `role:ID`, or `"*"` for `@everyone` and its like."""
    may_post: Many[Annotated[Destination, PlainValidator(parse_destination)]] = ()
    """Where `post_message` needs no confirmation, each as `platform:chat`. A chat covers its
    threads."""
    commands: dict[str, Who] = Field(default_factory=dict)
    """Chat commands, each with who may use it in place of the default. Owners always may."""

    @model_validator(mode="wrap")
    @classmethod
    def _no_blank_condition(cls, data: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        """With its last id commented out, a `who` must not come to mean everyone."""
        if isinstance(data, dict) and "who" in data and data["who"] is None:
            data = data | {"who": []}
        return check(data)


class OutageSettings(Section):
    chats: Duration = 3600
    """How long a chat's message waits for a model that is down, before its sender is told."""
    runs: Duration = 86400
    """The same for a webhook, a one-off schedule, or a message sent through `/api`."""
    recurring: Duration | None = None
    """The same for a recurring schedule. Default: until its next occurrence."""


class Turns(Section):
    max_concurrent: PositiveInt = 1000
    """Turns that run at once. One that waits for a person or a sub-agent does not count."""
    max_queued: PositiveInt = 100
    """Messages that may wait in one session, or for one person's rate. More get a notice."""
    resume_attempts: NonNegativeInt = 3
    """How often a turn is taken up after crashes with no progress between them."""
    drain_seconds: NonNegativeFloat = 8  # a container is usually killed after ten
    """How long running turns get after a signal to stop."""


class ApprovalTimes(Section):
    wait_minutes: PositiveFloat = 30
    """How long a request stays open."""
    grant_days: PositiveFloat = 30
    """How long an "Always here" lasts."""


class Settings(Section):
    data_dir: str | None = None
    """For the database, workspaces and media. Default: `KT_HOME`, or the user's data folder."""
    timezone: Zone | None = None
    """For the times that are shown, schedules, and budgets' days. Default: the machine's."""
    location: Annotated[WeatherLocation, BeforeValidator(from_a_pair)] | None = None
    """A latitude and longitude, such as `52.52, 13.41`, whose weather the terrarium shows."""
    notify: Many[Annotated[Destination, PlainValidator(parse_destination)]] = ()
    """Where the gateway reports trouble. Default: the owners' DMs and the browser chat."""
    http: Http = Http()
    """The server for Studio, the API and webhooks."""
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """A creature that names none uses `default`. Default: from the environment, or `echo`."""
    creatures: dict[str, str] = Field(default_factory=dict)
    """Each one's folder, file or `@package/path`. Default: `assistant: "@builtin/assistant"`."""
    platforms: dict[str, dict[str, object]] = Field(default_factory=dict, repr=False)
    """Bot accounts, each with the keys of all accounts and those of its adapter."""
    routes: Many[Route] = ()
    """The first that matches takes a message. Default: everything to the first creature."""
    schedules: dict[str, ScheduleSettings] = Field(default_factory=dict)
    """Tasks and posts that go by the clock."""
    scheduling: Scheduling = Scheduling()
    """Limits for all schedules, those from chats included."""
    webhooks: dict[str, WebhookSettings] = Field(default_factory=dict)
    """Each is served at `POST /hooks/NAME`."""
    budgets: BudgetSettings = BudgetSettings()
    """Caps on tokens and dollars."""
    studio: StudioSettings = StudioSettings()
    """The web application."""
    cluster: ClusterSettings | None = None
    """Runs on PostgreSQL and Temporal. Default: one process on SQLite."""
    watch_files: bool = True
    """Whether an edit is reloaded with no signal."""
    retention: Retention = Retention()
    """When old data is deleted."""
    transcription: Transcription | None = None
    """Turns voice messages into text."""
    speech: Speech | None = None
    """Answers a voice note with a voice note."""
    images: Images | None = None
    """The service behind the tool `generate_image`."""
    sandbox: SandboxMode = "auto"
    """For shell tools. With no bubblewrap, `auto` asks for each call and `required` refuses."""
    workspace_mb: Annotated[int, Field(ge=0)] = 1024
    """What each workspace may hold, for the file tools and the sandbox. `0` lifts it."""
    approvals: ApprovalTimes = ApprovalTimes()
    """How long requests and grants last."""
    web_search: Annotated[SearchSettings, BeforeValidator(named_alone)] = SearchSettings()
    """The service behind the tool `web_search`. A provider's name alone will do, such as `off`."""
    mcp_servers: Many[ServerSettings] = ()
    """Servers for every creature."""
    outages: OutageSettings = OutageSettings()
    """How long work waits for a model that is down or limited."""
    turns: Turns = Turns()
    """Limits on the work from a message to its answer."""
    retry_delivery_hours: NonNegativeFloat = 24
    """How long a reply is tried before it is listed as expired."""
