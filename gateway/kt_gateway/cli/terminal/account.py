"""Loads a creature for the terminal, and sets the terminal up as one more account.

What is typed then takes the same path as a chat's message.
"""

import asyncio
import getpass
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kt_adapters import ChatId, Limits, MessageId, Outgoing, Place, Refused, Sink, ThreadId, UserId
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, LLMNotConfiguredError
from kt_engine.loader.compat.tool_names import SHELLS
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.models.saved import Saved
from kt_engine.session.parties import Address
from kt_engine.store.store import Store
from kt_engine.teams.load import load_any
from kt_engine.turn.host import Host
from kt_gateway.app.creatures import loader_for
from kt_gateway.app.wiring import build_services
from kt_gateway.chat.commands import registry
from kt_gateway.cli.terminal.chats import FreeConversations, Launch, TerminalChat, TerminalChats
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Policy, Route
from kt_gateway.core.account import Account
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import target_of
from kt_gateway.db.health import Health
from kt_gateway.db.hosts import TERMINAL, TERMINAL_HOST, Hosting
from kt_gateway.db.moves import Moves

_PROMPT = "You are in a terminal, which shows Markdown. Your workspace is the user's folder {}."
_NO_MODEL = (
    "No model is set up, so the offline `echo` model answers. For a real one, run"
    " `kt login PROVIDER` and `kt config llm add NAME --provider PROVIDER --model ID`."
)
USER = UserId("local")
LEFT_OUT = {name for name, command in registry.COMMANDS.items() if not command.in_terminal}


@dataclass(frozen=True, slots=True)
class Loaded:
    creature: Creature
    models: Models
    model_names: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def model(self) -> str:
        name = str(self.creature.model)
        settings = self.models.settings.get(name)
        return settings.model or settings.provider if settings else name

    @property
    def menu(self) -> dict[str, str]:
        menu = registry.menu_of([self.creature]) | {"exit": "Leave"}
        return {name: text for name, text in menu.items() if name not in LEFT_OUT}


def launch_of(config: Config, creature: str, pwd: Path, llm: str | None, sandbox: bool) -> Launch:
    """A name from the config comes before a folder of that name, which `./name` still means."""
    name = creature if creature in config.creatures else None
    reference, base = (config.creatures[name], config.folder) if name else (creature, Path.cwd())
    file = locate(reference, base)
    # A package's files move when it is updated.
    in_package = reference.startswith("@") and not reference.startswith("@/")
    folder = str(pwd.expanduser().resolve())
    return Launch(reference if in_package else str(file), folder, name, llm, sandbox)


def load(config: Config, launch: Launch, attended: bool) -> Loaded:
    if not (folder := Path(launch.folder)).is_dir():
        raise ConfigError(f"there is no folder {folder} to work in. Make it, or give `--pwd`")
    saved = Saved.read()
    named = {name: saved.settings(name, os.environ) for name in saved.models}
    models = Models({**named, **config.models})
    names = tuple(models.settings)
    usual = loader_for(config, models)
    # With no config file, the document's path is a mere word, which a user's folder may be too.
    hidden = set(usual.containment.hidden) - {Path("environment").resolve()}
    containment = replace(
        usual.containment,
        sandbox="required" if launch.sandbox or config.settings.sandbox == "required" else "off",
        hidden=tuple(hidden),
        tools={},  # a schedule needs a host that stays up
    )
    loader = _Loader(models, containment, usual.mcp_servers, pwd=folder, attended=attended)
    file = locate(launch.creature, folder)
    creature = load_any(loader, file, launch.name, _PROMPT.format(folder), launch.llm)
    _require_keys(creature, models, saved)
    warnings = creature.skipped
    by_default = not (config.settings.models or os.environ.get("KT_MODEL") or saved.default)
    if by_default and str(creature.model).rpartition("/")[2] == "default":
        warnings += (_NO_MODEL,)
    return Loaded(creature, models, names, warnings)


@dataclass(frozen=True, slots=True)
class _Loader(Loader):
    """Every creature passes through here: sub-agents, members, and those that a team adds later."""

    attended: bool = True

    def load(self, *arguments: Any, **options: Any) -> Creature:
        return self._fitted(Loader.load(self, *arguments, **options))

    def _fitted(self, creature: Creature) -> Creature:
        tools = dict(creature.tools)
        for name in tools.keys() & SHELLS if self.containment.sandbox == "off" else ():
            tools[name] = replace(tools[name], always_asks=True)
        if not self.attended:
            tools.pop("ask_user", None)
        subagents = tuple(map(self._fitted, creature.subagents))
        return replace(creature, tools=tools, subagents=subagents)


def _require_keys(creature: Creature, models: Models, saved: Saved) -> None:
    used = [models.settings.get(name) for kin in creature.family() for name in kin.model_names]
    for name in saved.models:
        if (lack := saved.lack(name, os.environ)) and saved.settings(name, os.environ) in used:
            raise LLMNotConfiguredError(f"the model `{name}` has no key: {lack}")


class Keyboard:
    """An adapter that does nothing: `OpenSession` sends the input, and `Feed` reads the outbox."""

    limits = Limits(text=2**31, dm_threads=True)

    async def listen(self, sink: Sink) -> None:
        await asyncio.Event().wait()

    async def send(self, message: Outgoing) -> MessageId:
        raise Refused("a terminal shows only what is in its outbox")

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        return Place(chat, ThreadId(under))

    async def close(self) -> None:
        pass


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have none
        return "user"


def place_in(chat: TerminalChat, address: Address | None) -> Place | None:
    """Return the address's place, or None if it is not in this chat."""
    target = target_of(address) if address and address.outlet == TERMINAL else None
    return target if isinstance(target, Place) and target.chat == chat.id else None


async def services_for(
    config: Config, store: Store, chats: TerminalChats, chat: TerminalChat, loaded: Loaded
) -> Services:
    creature, me = loaded.creature, frozenset([USER])
    rights = {name: frozenset[str]() for name in LEFT_OUT}
    rights |= dict.fromkeys(["stop", *creature.commands], me)
    route = Route(creature=(creature.name,), commands=rights)
    settings = config.settings.model_copy(update={"routes": (route,), "budgets": BudgetSettings()})
    config = replace(
        config, settings=settings, creatures={creature.name: chat.launch.creature}, accounts={}
    )
    policy = Policy(allow=me, approvers=me, pacing=False)
    moves = await Moves.load(store.database, TERMINAL)
    account = Account(TERMINAL, Keyboard(), policy, frozenset(), moves, Health("up"))

    def adapt(host: Host) -> Host:
        # Requests are not posted: the feed shows them one at a time, also after a restart.
        approvals = replace(host.approvals, ask=lambda turn, *_: () if turn.address else None)
        folder = Path(chat.launch.folder)
        host = replace(host, around_call=lambda journal, model, call: call())  # it fails at once
        host = replace(host, is_for_owner=lambda turn: True)
        return replace(host, name=TERMINAL_HOST, workspace=lambda _: folder, approvals=approvals)

    hosting = Hosting(lambda address: place_in(chat, address) is not None, adapt)
    creatures = {creature.name: creature}
    services = build_services(config, store, creatures, loaded.models, {TERMINAL: account}, hosting)
    conversations = FreeConversations(store, chats)
    return replace(services, conversations=conversations, model_names=loaded.model_names)
