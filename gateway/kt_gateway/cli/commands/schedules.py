"""`kt-gateway schedules`."""

from functools import partial
from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile, hand_down, plain_errors, report

commands = typer.Typer()
schedules = typer.Typer(rich_markup_mode=None)
commands.add_typer(schedules, name="schedules")

Name = Annotated[str, typer.Argument(help="A name or an id, as listed.")]


@schedules.callback(invoke_without_command=True)
def default(context: typer.Context, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List, run, pause and resume schedules, and show their runs."""
    hand_down(context, config, as_json)
    if context.invoked_subcommand is None:
        listing(config, as_json)


@schedules.command("list")
def listing(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List those from the config, from triggers and from chats."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, reports.listing, as_json)


@schedules.command()
def run(name: Name, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Run one now, besides its due times."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, partial(reports.run, name), as_json)


@schedules.command()
def pause(name: Name, config: ConfigFile = None) -> None:
    """Keep one from running until it is resumed."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, partial(reports.pause, name))


@schedules.command()
def resume(name: Name, config: ConfigFile = None) -> None:
    """Let one run again, from its next due time."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, partial(reports.resume, name))


@schedules.command()
def delete(name: Name, config: ConfigFile = None) -> None:
    """Delete one that was made in a chat."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, partial(reports.delete, name))


@schedules.command()
def history(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many runs.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show one's latest runs, with their outcome and cost."""
    from kt_gateway.cli.reports import schedules as reports

    report(config, partial(reports.history, name, limit), as_json)


@schedules.command("next")
def upcoming(
    name: Name,
    start: Annotated[
        str | None,
        typer.Option("--from", help="An ISO time. With no offset, it is in the schedule's zone."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10**6, help="How many times.")] = 5,
    config: ConfigFile = None,
) -> None:
    """Print the next due times, in UTC. This needs no running gateway."""
    import asyncio

    from kt_gateway.cli.reports import schedules as reports
    from kt_gateway.config.load import load_config

    with plain_errors():
        lines = asyncio.run(reports.upcoming(load_config(config), name, start, count))
    for line in lines:
        typer.echo(line)
