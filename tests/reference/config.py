"""The page of config keys. A model that some key takes must have its table here."""

from dataclasses import dataclass
from typing import get_type_hints

from pydantic import BaseModel

from kt_adapters.discord import DiscordSettings
from kt_adapters.email.settings import EmailSettings
from kt_adapters.matrix.settings import MatrixSettings
from kt_adapters.slack.settings import SlackSettings
from kt_adapters.telegram.settings import TelegramSettings
from kt_engine.creature import budget, steps, timers
from kt_engine.creature.context_files import ContextFilesOptions
from kt_engine.creature.presence import Ambient
from kt_engine.creature.termination import TerminationSettings
from kt_engine.loader import controller, spec, tools
from kt_engine.loader.compat.permgate import PermgateOptions
from kt_engine.loader.compat.sandbox import SandboxOptions
from kt_engine.models.settings import ModelSettings, Price, Retries, Timeouts
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.teams import recipe
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.mcp.settings import OAuthSettings, ServerSettings
from kt_engine.tools.memory.settings import EmbeddingSettings, MemorySettings
from kt_engine.tools.session import AskOptions
from kt_engine.tools.setup import ToolOptions
from kt_engine.tools.shell.options import PythonOptions, ShellOptions
from kt_engine.tools.web.fetch import FetchOptions
from kt_engine.tools.web.search import SearchOptions
from kt_engine.tools.web.settings import SearchSettings
from kt_gateway.config import schema
from kt_gateway.config.budgets import BudgetSettings, Caps
from kt_gateway.config.descriptions import descriptions
from kt_gateway.config.destinations import Callback
from kt_gateway.config.http import Http, Listener
from kt_gateway.config.runs import ScheduleSettings, Scheduling
from kt_gateway.config.schema import Retention, StudioSettings
from kt_gateway.config.webhooks import WebhookSettings
from tests.manual import page_named
from tests.reference.markdown import anchor, page, table, with_default
from tests.reference.values import default_of, type_of


@dataclass(frozen=True)
class Table:
    heading: str
    model: type[BaseModel]
    manual: str = ""
    """The page that explains it."""
    beside: type[BaseModel] | None = None
    """A model whose keys stand in the same place, and have a table of their own."""


GATEWAY = (
    Table("gateway.yaml", schema.Settings, "configuration.md"),
    Table("http", Http, "access.md"),
    Table("http: hooks", Listener, "webhooks.md#facing-the-internet"),
    Table("models", ModelSettings, "models.md"),
    Table("models: price", Price, "models.md#prices"),
    Table("models: timeouts", Timeouts),
    Table("models: retry_policy", Retries, "models.md#failures"),
    Table("platforms", schema.Policy, "configuration.md#accounts"),
    Table("platforms: telegram", TelegramSettings, "telegram.md", schema.Policy),
    Table("platforms: discord", DiscordSettings, "discord.md", schema.Policy),
    Table("platforms: slack", SlackSettings, "slack.md", schema.Policy),
    Table("platforms: email", EmailSettings, "email.md", schema.Policy),
    Table("platforms: matrix", MatrixSettings, "matrix.md", schema.Policy),
    Table("routes", schema.Route, "configuration.md#routes"),
    Table("ambient", Ambient, "awareness.md#acting-unasked"),
    Table("schedules", ScheduleSettings, "schedules.md"),
    Table("scheduling", Scheduling, "schedules.md"),
    Table("webhooks", WebhookSettings, "webhooks.md"),
    Table("deliver_to: a URL", Callback, "webhooks.md#posting-to-a-url"),
    Table("budgets", BudgetSettings, "budgets.md"),
    Table("budgets: caps", Caps),
    Table("studio", StudioSettings, "studio.md"),
    Table("location", schema.WeatherLocation, "terrarium.md#the-real-weather"),
    Table("cluster", ClusterSettings, "cluster.md"),
    Table("retention", Retention, "data.md#retention"),
    Table("transcription", schema.Transcription, "voice.md"),
    Table("speech", schema.Speech, "voice.md"),
    Table("images", schema.Images, "voice.md#pictures"),
    Table("outages", schema.OutageSettings, "outages.md"),
    Table("approvals", schema.ApprovalTimes, "approvals.md"),
    Table("web_search", SearchSettings, "web-tools.md#web_search"),
    Table("mcp_servers", ServerSettings, "mcp.md"),
    Table("mcp_servers.oauth", OAuthSettings, "connections.md#servers-that-need-a-registered-app"),
    Table("turns", schema.Turns),
)
CREATURE = (
    Table("A creature's config", spec.CreatureSpec, "creatures.md", controller.Controller),
    Table("controller", controller.Controller, "creatures.md#its-model"),
    Table("controller: retry_policy", controller.RetryPolicy, beside=Retries),
    Table("knowledge", SourceSettings, "knowledge.md"),
    Table("tools and plugins", spec.ModuleSpec, "extending.md"),
    Table("tools: limits", ToolOptions),
    Table("tools: options of all", tools.CommonOptions),
    Table("tools: your own", tools.CustomOptions, "creatures.md#custom-tools", ToolOptions),
    Table("tools: bash and python", ShellOptions, "sandbox.md"),
    Table("tools: python", PythonOptions, "sandbox.md", ShellOptions),
    Table("tools: web_fetch", FetchOptions, "web-tools.md#web_fetch"),
    Table("tools: web_search", SearchOptions, "web-tools.md#web_search"),
    Table("tools: ask_user", AskOptions, "approvals.md#questions", ToolOptions),
    Table("plugins", spec.PluginSpec, "extending.md#plugins", spec.ModuleSpec),
    Table("plugins: budget", budget.BudgetOptions, "migrating.md#guards"),
    Table("plugins: budget limits", budget.TurnLimits),
    Table("plugins: context_files", ContextFilesOptions, "extending.md#agentsmd"),
    Table("plugins: permgate", PermgateOptions, "migrating.md#guards"),
    Table("plugins: sandbox", SandboxOptions, "migrating.md#guards"),
    Table("commands", spec.CommandSpec, "creatures.md#keys"),
    Table("subagents", spec.SubagentSpec, "subagents.md"),
    Table("folders", spec.FolderSpec, "file-tools.md"),
    Table("triggers and input", spec.SourceSpec, "extending.md", spec.ModuleSpec),
    Table("triggers: by the clock", timers.TimerOptions, "extending.md"),
    Table("triggers: timer", timers.TIMER_TYPES["timer"], beside=timers.TimerOptions),
    Table("triggers: cron", timers.TIMER_TYPES["cron"], beside=timers.TimerOptions),
    Table("output", spec.OutputSpec, "extending.md", spec.ModuleSpec),
    Table("steps", steps.Steps, "models.md#a-model-for-each-step"),
    Table("compact", steps.CompactSettings, "compaction.md"),
    Table("memory", MemorySettings, "memory.md"),
    Table("memory: embedding", EmbeddingSettings, "memory.md#search-by-meaning"),
    Table("termination", TerminationSettings, "creatures.md#ending-and-forgetting"),
)
TEAM = (
    Table("A team's recipe", recipe.Recipe, "teams.md"),
    Table("channels", recipe.ChannelSpec),
    Table("A member", recipe.MemberSpec, beside=spec.CreatureSpec),
    Table("A member's channels", recipe.Connections),
    Table("output_wiring", recipe.WireSpec),
)
TABLES = {each.model: each for each in (*GATEWAY, *CREATURE, *TEAM)}

_INTRODUCTION = """\
# Config keys

Every key of [gateway.yaml](#gatewayyaml), of [a creature's config](#a-creatures-config) and of
[a team's recipe](#a-teams-recipe). For how they are read, see
[Configuration](../getting-started/configuration.md).

Keys that are accepted only so that KohakuTerrarium's files load are in
[Migrating](../getting-started/migrating.md#skipped).

| Type | Is written |
|---|---|
| list | `[a, b]`, or one item alone |
| duration | `90s`, `20m`, `1h30m`, `7d`, or in seconds. Under `retention` it needs its unit |
| people | [Ids](../getting-started/configuration.md#naming-people): `1001`, `role:ID`, \
`chat:ID` and so on |
| chat | `account:chat` or `account:chat/thread`, such as `telegram:1001` |
| rate | A count by `second`, `minute`, `hour` or `day`, such as `30/minute`. Or `off` |
| secret | Text that is kept out of logs and errors. As a rule, `${NAME}` |
| size | Bytes, or with a unit such as `512KiB` |
| time zone | A name such as `Europe/Berlin` |"""


def config_page():
    blocks = [
        block
        for first, *rest in (GATEWAY, CREATURE, TEAM)
        for level, each in (("##", first), *(("###", each) for each in rest))
        if _shown_keys(each)
        for block in (f"{level} {each.heading}", _lead(each), _keys(each))
    ]
    return page(_INTRODUCTION, *blocks)


def _link_to(model):
    each = TABLES[model]
    heading = (each if _shown_keys(each) else TABLES[each.beside]).heading
    return f"[{heading.rpartition(': ')[2]}](#{anchor(heading)})"


def _lead(each):
    beside = each.beside and f"Beside the keys of {_link_to(each.beside)}."
    name = each.manual.partition("#")[0]
    manual = name and f"See [{name}](../{page_named(name).parent.name}/{each.manual})."
    return " ".join(filter(None, [beside, manual]))


def keys_with_no_effect(model):
    return {key for key, text in descriptions(model).items() if text.startswith("No effect")}


def _shown_keys(each):
    inherited = each.beside.model_fields if issubclass(each.model, each.beside or ()) else ()
    left_out = {*inherited, *keys_with_no_effect(each.model)}
    return {name: field for name, field in each.model.model_fields.items() if name not in left_out}


def _keys(each):
    hints, said = get_type_hints(each.model, include_extras=True), descriptions(each.model)
    rows = []
    for name, field in _shown_keys(each).items():
        key, kind = field.alias or name, type_of(hints[name], _link_to)
        rows.append((f"`{key}`", kind, *with_default(said[key], default_of(field, kind))))
    return table(("Key", "Type", "Default", "Meaning"), rows)
