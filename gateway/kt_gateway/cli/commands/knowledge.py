"""The subcommands for creatures' documents: `knowledge status`, `search` and `sync`."""

from functools import partial
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, report, with_config

commands = typer.Typer()
knowledge = typer.Typer(
    help="See what creatures have indexed, try a question, or index now.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
commands.add_typer(knowledge, name="knowledge")

Only = Annotated[
    str | None, typer.Option(help="Only this creature, with its sub-agents and team members.")
]


@knowledge.command()
def status(creature: Only = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show each source, with what could not be read and what was skipped."""
    report(config, partial(reports.knowledge.status, creature), as_json)


@knowledge.command()
def search(
    question: Annotated[list[str], typer.Argument(help="As a person would ask it.")],
    creature: Only = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the passages that a question finds, and whether they would be brought unasked."""
    report(config, partial(reports.knowledge.search, " ".join(question), creature), as_json)


@knowledge.command()
def sync(creature: Only = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Read what has changed, and try again what could not be read. Exits 1 if a source fails."""
    made, has_failed = with_config(config, partial(reports.knowledge.sync, creature))
    made.print(as_json)
    raise typer.Exit(int(has_failed))
