"""The subcommands that run the gateway and look after it."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile, hand_down, plain_errors, report

commands = typer.Typer()
outbox = typer.Typer(rich_markup_mode=None)
commands.add_typer(outbox, name="outbox")


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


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
    gc.disable()  # Imports make many objects and little garbage. It is enabled after start-up.
    sys.setswitchinterval(0.001)  # how long a busy thread can delay each step of the event loop
    import asyncio

    from kt_gateway.app.logs import configure_logs
    from kt_gateway.app.serve import serve, work
    from kt_gateway.config.load import load_config

    configure_logs(level, as_json=as_json)
    with plain_errors():
        asyncio.run((work if as_worker else serve)(load_config(file)))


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
        from kt_gateway.cli.json_schema.files import schema_text

        with plain_errors():
            return typer.echo(schema_text(path or "gateway"))
    from kt_gateway.cli.reports.check import check_creature, check_gateway

    with plain_errors():
        if path and Path(path).stem == "gateway" and Path(path).is_file():
            config, path = Path(path), None
        lines = check_creature(path, config) if path else check_gateway(config)
    return typer.echo("\n".join(lines))


@commands.command()
def status(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show whether the gateway runs, each account's link, and the work that waits."""
    from kt_gateway.cli.reports import status as reports

    report(config, reports.status, as_json)


@commands.command()
def pair(
    code: Annotated[str | None, typer.Argument(help="With none, list all pairings.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Shut them out again.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Let in someone who has a pairing code."""
    from kt_gateway.cli.reports import status as reports

    report(config, lambda _, store: reports.pair(store, code, revoke), as_json)


@commands.command()
def grants(
    revoke: Annotated[str | None, typer.Option(help="A grant's id, or `all`.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List or revoke the tools that are always allowed somewhere."""
    from kt_gateway.cli.reports import status as reports

    report(config, lambda _, store: reports.grants(store, revoke), as_json)


@outbox.callback(invoke_without_command=True)
def outbox_default(
    context: typer.Context, config: ConfigFile = None, as_json: AsJson = False
) -> None:
    """List the replies that have not been delivered, or send them again."""
    hand_down(context, config, as_json)
    if context.invoked_subcommand is None:
        outbox_list(config, as_json)


@outbox.command("list")
def outbox_list(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the replies that are waiting, have failed or have expired."""
    from kt_gateway.cli.reports import status as reports

    report(config, lambda _, store: reports.outbox(store), as_json)


@outbox.command("retry")
def outbox_retry(
    ids: Annotated[list[int] | None, typer.Argument(help="As listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that failed or expired.")] = False,
    config: ConfigFile = None,
) -> None:
    """Send failed or expired replies again."""
    from kt_gateway.cli.reports import status as reports

    if bool(ids) == every:
        raise typer.BadParameter("give ids, or --all")
    report(config, lambda _, store: reports.retry(store, ids))
