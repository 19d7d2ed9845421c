"""Makes the services out of the config."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_engine.runtime.engine import Engine
from kt_engine.runtime.runner import Runner, Work
from kt_engine.session.inputs import Message
from kt_engine.store.journal import Journal, Recorder
from kt_engine.store.store import Store
from kt_engine.turn.host import Approvals, Host
from kt_gateway.app.creatures import load_creatures, router_for
from kt_gateway.chat.media.fetch import Fetcher
from kt_gateway.chat.owners import is_for_owner, outage_name
from kt_gateway.chat.rooms.tool import with_room_tool
from kt_gateway.config.destinations import Callback
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB
from kt_gateway.core.access import require_allowed
from kt_gateway.core.account import Account
from kt_gateway.core.approvals import ask_approval
from kt_gateway.core.budgets.budgets import Budgets, payer_of
from kt_gateway.core.connections.asking import TurnCredentials
from kt_gateway.core.connections.connections import Connections
from kt_gateway.core.delivery.dispatcher import Dispatcher
from kt_gateway.core.delivery.outlet import DeliveryRules
from kt_gateway.core.delivery.speaker import Speaker
from kt_gateway.core.locations import locate
from kt_gateway.core.outages.delays import Outages
from kt_gateway.core.runs.pools import pool_limit
from kt_gateway.core.runs.record import record_run
from kt_gateway.core.runs.runs import Runs
from kt_gateway.core.runs.targets import Targets
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import callback_address
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.hosts import HOST, Hosting
from kt_gateway.db.people import People
from kt_gateway.db.side_threads import SideThreads
from kt_gateway.db.turn_totals import record_turn
from kt_gateway.db.versions import record_version
from kt_gateway.review.flags import record_flags
from kt_gateway.schedules.configured import trigger_recipients


def build_services(
    config: Config,
    store: Store,
    creatures: dict[str, Creature],
    models: Models,
    accounts: dict[str, Account],
    hosting: Hosting | None = None,
    runner: Callable[[Work], Runner] | None = None,
    node_trouble: Callable[[], str | None] = lambda: None,
) -> Services:
    def limit(pool: str) -> int:
        return pool_limit(services.settings, pool)

    async def permit(journal: Journal) -> None:
        await require_allowed(services.config, services.people, journal.turn)
        if any(isinstance(p.input, Message) and p.input.attachments for p in journal.inbox):
            await budgets.require_funds(payer_of(journal), journal.turn)  # before any is fetched

    hosting = hosting or Hosting()
    store = hosting.share_of(store)
    budgets = Budgets(config.settings, store, accounts)
    outages = Outages(store, lambda: services.settings, accounts)
    connections = Connections(store, config, lambda: services.engine.creatures.values())
    lasting = Host(
        name=HOST,
        workspace=DataFolder(config.data_dir).workspace,
        media=DataFolder(config.data_dir).media,
        locate=partial(locate, accounts),
        recorders=_recorders(budgets, outages, creatures),
        credentials=TurnCredentials(connections),
        permit=permit,
        admit=budgets.admit,
        meter=lambda journal: budgets.meter(payer_of(journal) if journal else None),
        is_for_owner=lambda turn: is_for_owner(services, turn),
        around_call=lambda journal, model, call: outages.around_call(
            journal, outage_name(services, journal.turn, model), call
        ),
    )
    host = _configured(lasting, config, store, accounts)
    with_tools = with_room_tool(creatures, router_for(config), accounts)
    engine = Engine(store, with_tools, models, hosting.adapt(host), runner)
    dispatcher = Dispatcher(store, _delivery_rules(config, creatures, budgets, store))
    services = Services(
        config=config,
        model_names=tuple(config.models),
        store=store,
        engine=engine,
        accounts=accounts,
        dispatcher=dispatcher,
        conversations=Conversations(store.database),
        people=People(store),
        side_threads=SideThreads(store.database),
        runs=Runs(store, limit, config.settings.timezone),
        targets=Targets(config, store),
        budgets=budgets,
        outages=outages,
        connections=connections,
        load_creatures=load_creatures,
        node_trouble=node_trouble,
    )
    return services


def reconfigure(services: Services, config: Config, creatures: Mapping[str, Creature]) -> Host:
    """Have the services go by another config. Returns the host for the engine's new turns."""
    services.config, services.model_names = config, tuple(config.models)
    services.dispatcher.rules = _delivery_rules(config, creatures, services.budgets, services.store)
    services.targets = Targets(config, services.store)
    services.runs.zone = config.settings.timezone
    services.budgets.go_by(config.settings)
    recorders = _recorders(services.budgets, services.outages, creatures)
    host = replace(services.engine.host, recorders=recorders)
    return _configured(host, config, services.store, services.accounts)


def _recorders(
    budgets: Budgets, outages: Outages, creatures: Mapping[str, Creature]
) -> tuple[Recorder, ...]:
    """A turn that outlasts a reload keeps these, and so is put down to the version that ran it."""
    version = partial(record_version, creatures)
    return record_run, budgets.record, record_turn, version, record_flags, outages.record


def _configured(host: Host, config: Config, store: Store, accounts: dict[str, Account]) -> Host:
    settings, folder = config.settings, DataFolder(config.data_dir)
    return replace(
        host,
        fetch=Fetcher(accounts, folder, settings.transcription, store.clock),
        approvals=Approvals(
            ask=partial(ask_approval, accounts),
            wait_seconds=settings.approvals.wait_minutes * 60,
            grant_seconds=settings.approvals.grant_days * 86400,
        ),
        resume_attempts=settings.turns.resume_attempts,
        max_turns=settings.turns.max_concurrent,
        config_lag=_config_lag(config),
    )


def _delivery_rules(
    config: Config, creatures: Mapping[str, Creature], budgets: Budgets, store: Store
) -> DeliveryRules:
    recipients = [to for *_, run in config.runs() for to in run.deliver_to]
    recipients += trigger_recipients(creatures)
    given, speech = config.settings.http.signing_secret, config.settings.speech
    return DeliveryRules(
        router_for(config),
        (*config.accounts, WEB),
        {callback_address(to.name): to for to in recipients if isinstance(to, Callback)},
        given.get_secret_value if given else DataFolder(config.data_dir).signing_secret,
        config.settings.retry_delivery_hours * 3600,
        _config_lag(config),
        Speaker(speech, budgets, store) if speech else None,
    )


def _config_lag(config: Config) -> float:
    """A change reaches a cluster's nodes one after another."""
    return 120 if config.settings.cluster else 0
