"""What the subcommands share. Like them, it imports little until it is called."""

import json
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from kt_engine.store.store import Store
    from kt_gateway.config.load import Config

T = TypeVar("T")
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", help="The config. Default: gateway.yaml here, or else the environment."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def hand_down(context: typer.Context, config: Path | None, as_json: bool) -> None:
    """Flags that come before a subcommand count as they would after it."""
    context.default_map = {context.invoked_subcommand or "": {"config": config, "as_json": as_json}}


@contextmanager
def plain_errors() -> Iterator[None]:
    import traceback

    from kt_engine.errors import ConfigError, KTError
    from kt_engine.util.text import redact

    try:
        yield
    except BrokenPipeError:  # as in `kt sessions | head`
        raise
    except Exception as error:
        text = f"Error: {error}" if isinstance(error, KTError) else traceback.format_exc()
        typer.echo(redact(text), err=True)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


@dataclass(frozen=True, slots=True)
class Report:
    lines: list[str]
    data: object = None
    """The same, for `--json`."""

    def print(self, as_json: bool) -> None:
        typer.echo(json.dumps(self.data, indent=2) if as_json else "\n".join(self.lines))


def with_config(file: Path | None, command: Callable[["Config"], Coroutine[None, None, T]]) -> T:
    import asyncio

    from kt_gateway.config.load import load_config

    with plain_errors():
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


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
