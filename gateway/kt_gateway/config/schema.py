"""The schema of `gateway.yaml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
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
from kt_engine.cluster.settings import ClusterSettings
from kt_engine.config.fields import Many, Secret, Section, Url
from kt_engine.config.zones import Zone
from kt_engine.creature.presence import AmbientSetting, AwarenessLevel
from kt_engine.mcp.settings import ServerSettings
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.setup import SandboxMode
from kt_engine.tools.web.settings import SearchSettings
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.destinations import Destination, SigningSecret, parse_destination
from kt_gateway.config.retention import Retention
from kt_gateway.config.schedules import ScheduleSettings, Scheduling
from kt_gateway.config.studio import StudioSettings
from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.config.who import Who

WEB = "web"
"""The browser chat's account, which is always there."""

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}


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


class Listener(Section):
    host: Annotated[str, AfterValidator(lambda host: host.strip() or "127.0.0.1")] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)]


class Http(Listener):
    port: Annotated[int, Field(ge=0, le=65535)] = 8750
    token: Secret | None = None
    public_url: Url | None = None
    hooks: Listener | None = None
    metrics_token: Secret | None = None
    mcp: bool = False
    signing_secret: SigningSecret | None = None


class Policy(Section):
    """The keys that every account has, beside those of its adapter."""

    type: str | None = None
    allow: Who = frozenset()
    block: Who = frozenset()
    owners: Who = frozenset()
    approvers: Who | None = None
    dms: Literal["pair", "off"] = "pair"
    bots: bool = False
    pacing: bool = True
    rate_limit: Annotated[Rate | None, PlainValidator(_rate)] = Rate(30, 60)

    @property
    def who_approves(self) -> frozenset[str]:
        return self.owners if self.approvers is None else self.approvers

    @property
    def rate_per_person(self) -> Rate | None:
        """Turning pacing off, as for a load test, turns off the default limit too."""
        return self.rate_limit if self.pacing or "rate_limit" in self.model_fields_set else None


class Route(Section):
    platform: Many[str] = ()
    who: Who | None = None
    kind: Literal["dm", "group"] | None = None
    creature: Annotated[Many[str], Field(min_length=1)]
    busy: Literal["steer", "queue", "interrupt"] = "steer"
    session_scope: Literal["shared", "user"] = "shared"
    respond: Literal["addressed", "always", "first_post"] = "addressed"
    threads: bool = True
    awareness: AwarenessLevel | None = None
    ambient: AmbientSetting | None = None
    may_ping: Annotated[Who, AfterValidator(_pingable)] = frozenset()
    commands: dict[str, Who] = Field(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _no_blank_condition(cls, data: object, check: ModelWrapValidatorHandler[Self]) -> Self:
        """With its last id commented out, a `who` must not come to mean everyone."""
        if isinstance(data, dict) and "who" in data and data["who"] is None:
            data = data | {"who": []}
        return check(data)


class Transcription(Section):
    model: str
    base_url: Url = "https://api.openai.com/v1"
    api_key: Secret | None = None
    language: str | None = None


class Turns(Section):
    max_concurrent: PositiveInt = 1000
    max_queued: PositiveInt = 100
    resume_attempts: NonNegativeInt = 3
    drain_seconds: NonNegativeFloat = 8  # a container is usually killed after ten


class ApprovalTimes(Section):
    wait_minutes: PositiveFloat = 30
    grant_days: PositiveFloat = 30


class Settings(Section):
    data_dir: str | None = None
    timezone: Zone | None = None
    notify: Many[Annotated[Destination, PlainValidator(parse_destination)]] = ()
    http: Http = Http()
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    creatures: dict[str, str] = Field(default_factory=dict)
    platforms: dict[str, dict[str, object]] = Field(default_factory=dict)
    """Each is checked against its own adapter's schema."""
    routes: Many[Route] = ()
    schedules: dict[str, ScheduleSettings] = Field(default_factory=dict)
    scheduling: Scheduling = Scheduling()
    webhooks: dict[str, WebhookSettings] = Field(default_factory=dict)
    budgets: BudgetSettings = BudgetSettings()
    studio: StudioSettings = StudioSettings()
    cluster: ClusterSettings | None = None
    watch_files: bool = True
    retention: Retention = Retention()
    transcription: Transcription | None = None
    sandbox: SandboxMode = "auto"
    approvals: ApprovalTimes = ApprovalTimes()
    web_search: SearchSettings | None = None
    mcp_servers: Many[ServerSettings] = ()
    turns: Turns = Turns()
    retry_delivery_hours: NonNegativeFloat = 24
