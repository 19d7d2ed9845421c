"""The `kt-gateway` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kt_gateway.cli.operate import Report

app = typer.Typer(
    help="Hosts AI agents as services on chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
outbox = typer.Typer(rich_markup_mode=None)
app.add_typer(outbox, name="outbox")

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="Default: gateway.yaml here, or else the environment."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Level(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@contextmanager
def _plain_errors() -> Iterator[None]:
    import traceback

    from kt_engine.errors import ConfigError, KTError
    from kt_engine.text import redact

    try:
        yield
    except Exception as error:
        text = f"Error: {error}" if isinstance(error, KTError) else traceback.format_exc()
        typer.echo(redact(text), err=True)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


def _show(report: "Report", as_json: bool = False) -> None:
    typer.echo(json.dumps(report.data, indent=2) if as_json else "\n".join(report.lines))


@app.command()
def serve(
    config: ConfigFile = None,
    log_level: Annotated[Level, typer.Option(case_sensitive=False)] = Level.INFO,
    log_json: Annotated[bool, typer.Option("--log-json", help="Log lines of JSON.")] = False,
) -> None:
    """Run the gateway."""
    import asyncio

    from kt_gateway.config.load import load_config
    from kt_gateway.logs import configure_logs
    from kt_gateway.serve import serve

    configure_logs(log_level, as_json=log_json)
    with _plain_errors():
        asyncio.run(serve(load_config(config)))


@app.command()
def check(
    path: Annotated[str | None, typer.Argument(help="A creature's folder or config file.")] = None,
    config: ConfigFile = None,
) -> None:
    """Check the gateway's config, or one creature, with no network."""
    from kt_gateway.cli.check import check_creature, check_gateway

    with _plain_errors():
        if path and Path(path).stem == "gateway" and Path(path).is_file():
            config, path = Path(path), None
        typer.echo("\n".join(check_creature(path, config) if path else check_gateway(config)))


@app.command()
def status(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show whether the gateway runs, each account's link, and the work that waits."""
    from kt_gateway.cli import operate

    with _plain_errors():
        _show(operate.run(config, operate.status), as_json)


@app.command()
def pair(
    code: Annotated[str | None, typer.Argument(help="With none, list all pairings.")] = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Shut them out again.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Let in someone who has a pairing code."""
    from kt_gateway.cli import operate

    with _plain_errors():
        _show(operate.run(config, lambda _, store: operate.pair(store, code, revoke)), as_json)


@app.command()
def grants(
    revoke: Annotated[str | None, typer.Option(help="A grant's id, or `all`.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List or revoke the tools that are always allowed somewhere."""
    from kt_gateway.cli import operate

    with _plain_errors():
        _show(operate.run(config, lambda _, store: operate.grants(store, revoke)), as_json)


@outbox.callback(invoke_without_command=True)
def outbox_default(
    context: typer.Context, config: ConfigFile = None, as_json: AsJson = False
) -> None:
    """List the replies that have not been delivered, or send them again."""
    context.obj = config
    if context.invoked_subcommand is None:
        outbox_list(context, config, as_json)


@outbox.command("list")
def outbox_list(context: typer.Context, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the replies that are waiting, have failed or have expired."""
    from kt_gateway.cli import operate

    with _plain_errors():
        _show(operate.run(config or context.obj, lambda _, store: operate.outbox(store)), as_json)


@outbox.command("retry")
def outbox_retry(
    context: typer.Context,
    ids: Annotated[list[int] | None, typer.Argument(help="As listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that failed or expired.")] = False,
    config: ConfigFile = None,
) -> None:
    """Send failed or expired replies again."""
    from kt_gateway.cli import operate

    if bool(ids) == every:
        raise typer.BadParameter("give ids, or --all")
    with _plain_errors():
        _show(operate.run(config or context.obj, lambda _, store: operate.retry(store, ids)))
