"""The subcommands that talk to a creature in the terminal."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli.commands import saved_models
from kt_gateway.cli.common import ConfigFile, plain_errors

commands = typer.Typer()
commands.add_typer(saved_models.commands)


class Mode(StrEnum):
    CLI = "cli"
    PLAIN = "plain"
    TUI = "tui"


Prompt = Annotated[
    str | None,
    typer.Option("--prompt", "-p", help="Answer this and any piped input, and exit."),
]
Screen = Annotated[Mode, typer.Option(case_sensitive=False, help="How the conversation is shown.")]
Llm = Annotated[str | None, typer.Option(help="A model's name, in place of the creature's own.")]
Pwd = Annotated[Path | None, typer.Option(help="The folder to work in.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="TOOL", help="Run this tool without asking. A pattern; may be repeated."),
]
Sandbox = Annotated[
    bool, typer.Option("--sandbox", help="Run shell tools in the sandbox, and without asking.")
]


@commands.command()
def run(
    creature: Annotated[
        str, typer.Argument(help="A folder, a file, @package/path, or a name from the config.")
    ] = "@builtin/assistant",
    prompt: Prompt = None,
    mode: Screen = Mode.CLI,
    llm: Llm = None,
    pwd: Pwd = None,
    allow: Allow = None,
    sandbox: Sandbox = False,
    config: ConfigFile = None,
) -> None:
    """Talk to a creature or a team, which works in the current folder."""
    import asyncio

    from kt_gateway.cli.terminal import start
    from kt_gateway.config.load import load_config

    with plain_errors():
        options = start.Options(load_config(config), prompt, mode, llm, pwd, allow or [], sandbox)
        status = asyncio.run(start.run(creature, options))
    raise typer.Exit(status)


@commands.command()
def resume(
    id: Annotated[str | None, typer.Argument(help="Its start will do. With none, list.")] = None,
    last: Annotated[bool, typer.Option("--last", help="The latest session.")] = False,
    prompt: Prompt = None,
    mode: Screen = Mode.CLI,
    llm: Llm = None,
    pwd: Pwd = None,
    allow: Allow = None,
    sandbox: Sandbox = False,
    config: ConfigFile = None,
) -> None:
    """Go on with a terminal session."""
    import asyncio

    from kt_gateway.cli.terminal import start
    from kt_gateway.config.load import load_config

    named = id is not None
    if (named and last) or (prompt is not None and not (named or last)):
        raise typer.BadParameter("give an id, or --last")
    with plain_errors():
        options = start.Options(load_config(config), prompt, mode, llm, pwd, allow or [], sandbox)
        if not (named or last):
            return typer.echo(asyncio.run(start.listing(options.config)))
        status = asyncio.run(start.resume(id, options))
    raise typer.Exit(status)
