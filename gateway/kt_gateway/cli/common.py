"""What the subcommands share. Like them, it imports little until it is called."""

import json
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer.core import TyperGroup

if TYPE_CHECKING:
    from kt_engine.store.store import Store
    from kt_gateway.config.load import Config
    from kt_gateway.db.runs import Run

T = TypeVar("T")
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", help="The config. Default: gateway.yaml here, or else the environment."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def listing_group(parent: typer.Typer, name: str, help: str) -> typer.Typer:
    """Add a group of subcommands, which runs its `list` when it is given no subcommand."""
    group = typer.Typer(help=help, rich_markup_mode=None)
    parent.add_typer(group, name=name)

    @group.callback(invoke_without_command=True)
    def default(context: typer.Context, config: ConfigFile = None, as_json: AsJson = False) -> None:
        hand_down(context, config, as_json)

    return group


def hand_down(context: typer.Context, config: Path | None, as_json: bool) -> None:
    """Pass a group's flags on to its subcommand, and run `list` if none was given."""
    name = context.invoked_subcommand or "list"
    context.default_map = {name: {"config": config, "as_json": as_json}}
    if context.invoked_subcommand is None:
        assert isinstance(context.command, TyperGroup)
        listing = context.command.commands[name]
        listing.invoke(listing.make_context(name, [], parent=context))


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a failure into a message without secrets, and an exit code. It wraps every command."""
    try:
        yield
    except (BrokenPipeError, typer.Exit, typer.Abort, typer.TyperException):  # Typer handles these
        raise
    except Exception as error:
        import traceback

        from kt_engine.errors import ConfigError, KTError
        from kt_engine.util.text import redact

        text = f"Error: {error}" if isinstance(error, KTError) else traceback.format_exc()
        typer.echo(redact(text), err=True)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


@dataclass(frozen=True, slots=True)
class Report:
    """What a command prints."""

    lines: list[str]
    data: object = None
    """What `--json` prints in place of the lines."""

    def print(self, as_json: bool) -> None:
        typer.echo(json.dumps(self.data, indent=2) if as_json else "\n".join(self.lines))


def with_config(file: Path | None, command: Callable[["Config"], Coroutine[None, None, T]]) -> T:
    import asyncio

    from kt_gateway.config.load import load_config

    return asyncio.run(command(load_config(file)))


def report(
    file: Path | None,
    command: Callable[["Config", "Store"], Awaitable[Report]],
    as_json: bool = False,
) -> None:
    """Run a command on the database, whether or not a gateway is serving it, and print."""
    from kt_gateway.db.storage import open_store

    async def with_store(config: "Config") -> Report:
        async with open_store(config) as store:
            return await command(config, store)

    with_config(file, with_store).print(as_json)


def run_facts(run: "Run") -> dict[str, object]:
    times = {"due_at": iso(run.due_at), "finished_at": run.finished_at and iso(run.finished_at)}
    return asdict(run) | times


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
