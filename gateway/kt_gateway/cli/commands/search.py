"""The `search` subcommand."""

from enum import StrEnum
from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile, report

commands = typer.Typer()


class Mode(StrEnum):
    FTS = "fts"
    SEMANTIC = "semantic"
    HYBRID = "hybrid"


@commands.command()
def search(
    query: Annotated[list[str], typer.Argument(help='Words, or a "phrase" in its own quotes.')],
    config: ConfigFile = None,
    creature: Annotated[str | None, typer.Option(help="Only this creature's sessions.")] = None,
    mode: Annotated[Mode, typer.Option(help="By words, by meaning, or by both.")] = Mode.FTS,
    limit: Annotated[
        int, typer.Option("--limit", "-k", min=1, max=200, help="How many hits.")
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Search the messages, tool calls and results of all sessions."""
    from kt_gateway.cli.reports.search import Search

    report(config, Search(" ".join(query), creature, mode.value, limit).run, as_json)
