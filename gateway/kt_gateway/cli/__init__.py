"""The `kt-gateway` command. Each subcommand imports what it needs, so that `--help` is quick."""

import typer

from kt_gateway.cli import (
    daemon,
    hooks,
    mcp,
    members,
    migrate,
    packages,
    schedules,
    search,
    sessions,
    setup,
    terminal,
    usage,
)

app = typer.Typer(
    help="Hosts AI agents as services on chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (
    setup,
    daemon,
    migrate,
    members,
    terminal,
    sessions,
    search,
    usage,
    schedules,
    hooks,
    mcp,
    packages,
):
    app.add_typer(group.commands)
