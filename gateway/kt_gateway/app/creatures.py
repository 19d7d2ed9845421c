"""Loads the creatures that a config names, for life in a chat."""

from collections.abc import Mapping

from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.models.saved import logins_folder, saved_file
from kt_engine.session.silence import SILENCE_PROMPT
from kt_engine.teams.load import load_any
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.quota import Quota
from kt_engine.tools.setup import Containment
from kt_gateway.chat.commands.registry import RESERVED
from kt_gateway.chat.rooms.chat_tools import chat_tools
from kt_gateway.chat.rooms.rule import with_room_rule
from kt_gateway.config.destinations import parse_destination
from kt_gateway.config.load import Config
from kt_gateway.core.account import Account
from kt_gateway.core.media.images import image_tools
from kt_gateway.core.routing import Router
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.review.answers import with_answers
from kt_gateway.schedules.tools import schedule_tools


def router_for(config: Config) -> Router:
    return Router(config.settings.routes, first_creature=next(iter(config.creatures)))


def loader_for(config: Config, models: Models, accounts: Mapping[str, Account] = {}) -> Loader:
    settings = config.settings
    hidden = (
        config.data_dir,
        config.document.path,
        config.folder / ".env",
        saved_file(),
        logins_folder(),
    )
    workspaces = DataFolder(config.data_dir).workspaces
    containment = Containment(
        settings.sandbox,
        tuple(path.resolve() for path in hidden),
        settings.web_search,
        schedule_tools(settings, accounts)
        | chat_tools(settings, router_for(config), accounts)
        | image_tools(settings.images),
        Quota(workspaces, settings.workspace_mb) if settings.workspace_mb else None,
        commands=RESERVED,
    )
    servers = [Server(server, config.folder) for server in settings.mcp_servers]
    return Loader(models, containment, servers)


def load_creatures(
    config: Config, models: Models, accounts: Mapping[str, Account] = {}, *, llm: str | None = None
) -> dict[str, Creature]:
    """They reach chats through `accounts`, which may be filled later. A check needs none."""
    loader, creatures = loader_for(config, models, accounts), {}
    for name, reference in config.creatures.items():
        with config.document.blamed("creatures", name):
            if "/" in name:
                raise ConfigError("a creature's name cannot hold a slash")
            file = locate(reference, config.folder)
        loaded = with_answers(load_any(loader, file, name, SILENCE_PROMPT, llm))
        creatures[name] = with_room_rule(loaded, config, accounts)
        for source in creatures[name].sources:
            if source.deliver_to[1:]:
                problem = f"`deliver_to`: {source.name} is a module, and can have only one"
                raise config.document.error(("creatures", name), problem)
            for destination in source.deliver_to:
                _check_destination(config, name, destination)
    with config.document.blamed("models"):
        models.check()
    return creatures


def _check_destination(config: Config, creature: str, text: str) -> None:
    try:
        to = parse_destination(text)
    except ValueError as error:
        raise config.document.error(("creatures", creature), f"`deliver_to`: {error}") from None
    config.require_destination(to, "creatures", creature)
