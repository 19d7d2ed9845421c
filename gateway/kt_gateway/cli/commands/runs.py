"""The subcommands for what starts runs: `schedules`, `hooks`, `runs` and `mcp`."""

from functools import partial
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, listing_group, report, with_config

commands = typer.Typer()
schedules = listing_group(
    commands, "schedules", "List, run, pause and resume schedules, and show their runs."
)
hooks = listing_group(
    commands, "hooks", "List the webhooks, try one on a file, or see what they did."
)
runs = listing_group(commands, "runs", "List the runs that have failed, or try them again.")
stdio = typer.Typer()  # a Typer of its own, so that `mcp` is listed after the groups
commands.add_typer(stdio)

Schedule = Annotated[str, typer.Argument(help="A name or an id, as listed.")]
Hours = Annotated[float, typer.Option(min=0, help="How far back to look for failures.")]
Webhook = Annotated[str, typer.Argument(help="A key under `webhooks`.")]


@schedules.command("list")
def listing(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List those from the config, from triggers and from chats."""
    report(config, reports.schedules.listing, as_json)


@schedules.command()
def run(name: Schedule, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Run one now, besides its due times."""
    report(config, partial(reports.schedules.run, name), as_json)


@schedules.command()
def pause(name: Schedule, config: ConfigFile = None) -> None:
    """Keep one from running until it is resumed."""
    report(config, partial(reports.schedules.pause, name))


@schedules.command()
def resume(name: Schedule, config: ConfigFile = None) -> None:
    """Let one run again, from its next due time."""
    report(config, partial(reports.schedules.resume, name))


@schedules.command()
def delete(name: Schedule, config: ConfigFile = None) -> None:
    """Delete one that was made in a chat."""
    report(config, partial(reports.schedules.delete, name))


@schedules.command()
def history(
    name: Schedule,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many runs.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show one's latest runs, with their outcome and cost."""
    report(config, partial(reports.schedules.history, name, limit), as_json)


@schedules.command("next")
def upcoming(
    name: Schedule,
    start: Annotated[
        str | None,
        typer.Option("--from", help="An ISO time. With no offset, it is in the schedule's zone."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10**6, help="How many times.")] = 5,
    config: ConfigFile = None,
) -> None:
    """Print the next due times, in UTC. This needs no running gateway."""
    times = partial(reports.schedules.upcoming, name=name, start=start, count=count)
    for line in with_config(config, times):
        typer.echo(line)


@hooks.command("list")
def list_hooks(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the webhooks, with each one's backlog and last run."""
    report(config, reports.hooks.listing, as_json)


@hooks.command("history")
def hook_history(
    name: Webhook,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to show.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List a webhook's runs, the latest first."""
    report(config, lambda c, s: reports.hooks.history(c, s, name, limit), as_json)


@hooks.command()
def test(
    name: Webhook,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A body, or - to read it in.")],
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", help="`Name: value`. May be repeated.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a delivery would do. It needs no signature, and nothing is stored or sent."""
    from kt_gateway.config.load import load_config

    made, fits = reports.hooks.trial(load_config(config), name, header or [], file.read())
    made.print(as_json)
    raise typer.Exit(0 if fits else 1)


@hooks.command()
def secret(config: ConfigFile = None) -> None:
    """Print the key that signs POSTs to a `deliver_to` URL."""
    from kt_gateway.config.load import load_config
    from kt_gateway.db.data_folder import DataFolder

    loaded = load_config(config)
    given = loaded.settings.http.signing_secret
    key = given.get_secret_value() if given else DataFolder(loaded.data_dir).signing_secret()
    typer.echo(key)


@runs.command("list")
def list_runs(hours: Hours = 24, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the failed runs of schedules, webhooks and API callers, the oldest first."""
    report(config, partial(reports.runs.listing, hours), as_json)


@runs.command("retry")
def retry_runs(
    ids: Annotated[list[str] | None, typer.Argument(help="Runs' ids, as listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that `runs list` shows.")] = False,
    hours: Hours = 24,
    config: ConfigFile = None,
) -> None:
    """Try failed runs again. A serving gateway starts them within a second."""
    if bool(ids) == every:
        raise typer.BadParameter("give some ids, or else --all")
    report(config, partial(reports.runs.retry, ids or [], hours))


@stdio.command()
def mcp(config: ConfigFile = None) -> None:
    """Offer each creature as a tool, over MCP on standard input and output."""
    from kt_gateway.app.logs import configure_logs
    from kt_gateway.cli.mcp_stdio import serve

    configure_logs("info", as_json=False)
    with_config(config, serve)
