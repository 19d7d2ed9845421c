"""The terminal as one more account, so that what is typed takes the same path as a chat's."""

import asyncio
import getpass
from dataclasses import replace
from pathlib import Path

from kt_adapters import ChatId, Limits, MessageId, Outgoing, Place, Refused, Sink, ThreadId, UserId
from kt_engine.session.parties import Address
from kt_engine.store.store import Store
from kt_engine.turn.host import Host
from kt_gateway.app.wiring import build_services
from kt_gateway.chat.commands import registry
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.cli.terminal.chats import FreeConversations, TerminalChat, TerminalChats
from kt_gateway.cli.terminal.loading import Loaded
from kt_gateway.config.budgets import BudgetSettings
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Policy, Route
from kt_gateway.core.account import Account
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import target_of
from kt_gateway.db.health import Health
from kt_gateway.db.hosts import TERMINAL, TERMINAL_HOST, Hosting
from kt_gateway.db.moves import Moves

USER = UserId("local")
LEFT_OUT = {name for name, command in registry.COMMANDS.items() if not command.in_terminal}
COMMANDS = {name: text for name, text in MENU.items() if name not in LEFT_OUT} | {"exit": "Leave"}


class Keyboard:
    """An adapter with no link. The desk hands on what is typed, and the feed reads the outbox."""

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
    """None for an address that is not in this chat."""
    target = target_of(address) if address and address.outlet == TERMINAL else None
    return target if isinstance(target, Place) and target.chat == chat.id else None


async def services_for(
    config: Config, store: Store, chats: TerminalChats, chat: TerminalChat, loaded: Loaded
) -> Services:
    creature, me = loaded.creature, frozenset([USER])
    rights = {name: frozenset[str]() for name in LEFT_OUT} | {"stop": me}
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
        return replace(host, name=TERMINAL_HOST, workspace=lambda _: folder, approvals=approvals)

    hosting = Hosting(lambda address: place_in(chat, address) is not None, adapt)
    creatures = {creature.name: creature}
    services = build_services(config, store, creatures, loaded.models, {TERMINAL: account}, hosting)
    conversations = FreeConversations(store, chats)
    return replace(services, conversations=conversations, model_names=loaded.model_names)
