"""The subcommands that run the gateway, look after it, and move it to a cluster."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, listing_group, report, with_config

if TYPE_CHECKING:
    from kt_gateway.config.load import Config

commands = typer.Typer()
outbox = listing_group(
    commands, "outbox", "List the replies that have not been delivered, and retry or discard them."
)
cluster = typer.Typer()  # a Typer of its own, so that `migrate` is listed after `outbox`
commands.add_typer(cluster)


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class OutboxState(StrEnum):
    PENDING = "pending"
    FAILED = "failed"
    EXPIRED = "expired"


LogLevel = Annotated[Level, typer.Option(case_sensitive=False, help="The least that is logged.")]
LogJson = Annotated[bool, typer.Option("--log-json", help="Log lines of JSON.")]


@commands.command()
def serve(
    config: ConfigFile = None, log_level: LogLevel = Level.INFO, log_json: LogJson = False
) -> None:
    """Run the gateway."""
    _run(config, log_level, log_json, as_worker=False)


@commands.command()
def worker(
    config: ConfigFile = None, log_level: LogLevel = Level.INFO, log_json: LogJson = False
) -> None:
    """Take a cluster's turns, with no port and no platform's link."""
    _run(config, log_level, log_json, as_worker=True)


def _run(file: Path | None, level: Level, as_json: bool, *, as_worker: bool) -> None:
    from kt_gateway.app.heap import prepare_heap

    prepare_heap()
    sys.setswitchinterval(0.001)  # how long a busy thread can delay each step of the event loop
    from kt_gateway.app.gateway import serve, work
    from kt_gateway.app.logs import configure_logs

    configure_logs(level, as_json=as_json)
    with_config(file, work if as_worker else serve)


@commands.command()
def check(
    path: Annotated[str | None, typer.Argument(help="A creature's folder or config file.")] = None,
    config: ConfigFile = None,
    schema: Annotated[
        bool,
        typer.Option(
            "--schema", help="Print a JSON Schema: of gateway.yaml, or add `creature` or `team`."
        ),
    ] = False,
) -> None:
    """Check the gateway's config, or one creature, with no network."""
    if schema:
        from kt_gateway.cli.json_schema import schema_text

        return typer.echo(schema_text(path or "gateway"))
    if path and Path(path).stem == "gateway" and Path(path).is_file():
        config, path = Path(path), None
    lines = (
        reports.check.check_creature(path, config) if path else reports.check.check_gateway(config)
    )
    return typer.echo("\n".join(lines))


@commands.command()
def status(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show whether the gateway runs, each account's link, and the work that waits."""
    report(config, reports.status.status, as_json)


@commands.command()
def pair(
    code: Annotated[str | None, typer.Argument(help="With none, list all pairings.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Shut them out again.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Let in someone who has a pairing code."""
    report(config, partial(reports.status.pair, code, revoke), as_json)


@commands.command()
def grants(
    revoke: Annotated[str | None, typer.Option(help="A grant's id, or `all`.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List or revoke the tools that are always allowed somewhere."""
    report(config, lambda _, store: reports.status.grants(store, revoke), as_json)


@outbox.command("list")
def outbox_list(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the replies that are waiting, have failed or have expired."""
    report(config, lambda _, store: reports.status.outbox(store), as_json)


@outbox.command("retry")
def outbox_retry(
    ids: Annotated[list[int] | None, typer.Argument(help="As listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that failed or expired.")] = False,
    config: ConfigFile = None,
) -> None:
    """Send failed or expired replies again."""
    if bool(ids) == every:
        raise typer.BadParameter("give ids, or --all")
    report(config, lambda _, store: reports.status.retry(store, ids))


@outbox.command("discard")
def outbox_discard(
    ids: Annotated[list[int] | None, typer.Argument(help="As listed.")] = None,
    state: Annotated[OutboxState | None, typer.Option(help="All in this state.")] = None,
    to: Annotated[str | None, typer.Option(help="All for this place, as listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All, also those that wait.")] = False,
    config: ConfigFile = None,
) -> None:
    """Delete replies that are waiting, have failed or have expired."""
    if [bool(ids), bool(state or to), every].count(True) != 1:
        raise typer.BadParameter("give ids, or --state and --to (either or both), or --all")
    report(config, lambda _, store: reports.status.discard(store, ids, state and state.value, to))


@cluster.command()
def migrate(config: ConfigFile = None) -> None:
    """Copy the data folder's SQLite database into the cluster's empty PostgreSQL database."""
    typer.echo(with_config(config, _migrate))


async def _migrate(config: "Config") -> str:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from kt_engine.errors import ConfigError, ConflictError
    from kt_gateway.db.data_folder import DataFolder
    from kt_gateway.db.storage import open_store

    folder = DataFolder(config.data_dir)
    if not config.settings.cluster:
        raise ConfigError("there is nowhere to copy to. Add `cluster:` to the config first")
    if not folder.database.exists():
        raise ConfigError(f"there is no database in {folder.path}. Give the gateway's `--config`")
    if server := folder.server():
        raise ConflictError(f"a gateway ({server}) is serving {folder.path}. Stop it first")
    async with open_store(config) as store:  # it says what to install, so it comes first
        from kt_engine.store.postgres import Postgres
        from kt_gateway.app.cluster.move_in import move_in

        target = store.database
        assert isinstance(target, Postgres)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Copying rows", total=None)
            counts = await move_in(
                folder, target, lambda done, total: bar.update(task, completed=done, total=total)
            )
    lines = [f"{count:>12,}  {table}" for table, count in sorted(counts.items()) if count]
    copied = f"Copied {sum(counts.values()):,} rows to {target.name}."
    kept = f"{folder.database} is as it was, and is no longer used. Keep the rest of its folder."
    return "\n".join([*lines, copied, kept])
