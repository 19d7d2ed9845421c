"""The subcommands of `review`, for the turns that may have fallen short."""

from functools import partial
from typing import Annotated, Literal

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, listing_group, report

commands = typer.Typer()
review = listing_group(
    commands, "review", "See the answers that may have fallen short, and mend them."
)

Only = Annotated[str | None, typer.Option(help="Only this creature's.")]
Turns = Annotated[list[str], typer.Argument(help="Their ids, as `review` lists them.")]


@review.command("list")
def list_waiting(
    creature: Only = None,
    reason: Annotated[
        Literal["disliked", "retried", "failed", "handed_over", "no_knowledge"] | None,
        typer.Option(help="Only those that wait for this reason."),
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List the turns that wait for review, with like questions together."""
    report(config, partial(reports.review.waiting, creature, reason), as_json)


@review.command()
def dismiss(turns: Turns, config: ConfigFile = None) -> None:
    """Take turns off the list."""
    report(config, partial(reports.review.dismiss, turns))


@review.command()
def keep(turns: Turns, config: ConfigFile = None) -> None:
    """Keep turns as test cases, and take them off the list."""
    report(config, partial(reports.review.keep, turns))


@review.command()
def answer(
    creature: Annotated[str, typer.Argument(help="Whose knowledge it joins.")],
    question: Annotated[str, typer.Argument(help="In your own words, since anyone may see it.")],
    text: Annotated[str, typer.Argument(help="The right answer.")],
    turns: Annotated[list[str] | None, typer.Argument(help="Turns to take off the list.")] = None,
    config: ConfigFile = None,
) -> None:
    """Add an answer to a creature's knowledge, in place of any that you gave to that question."""
    report(config, partial(reports.review.answer, creature, question, text, turns or []))


@review.command()
def answers(creature: Only = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the answers that you have written."""
    report(config, partial(reports.review.answers, creature), as_json)


@review.command()
def remove(
    answer: Annotated[str, typer.Argument(help="Its id, as `review answers` lists it.")],
    config: ConfigFile = None,
) -> None:
    """Take an answer out of its creature's knowledge."""
    report(config, partial(reports.review.remove, answer))
