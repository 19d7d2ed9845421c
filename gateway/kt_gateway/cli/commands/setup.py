"""The subcommands that set a gateway up, find what is wrong with one, and show it in a window."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile

commands = typer.Typer()

_Timeout = Annotated[float, typer.Option(min=0.1, max=86400, help="Seconds for each check.")]


@commands.command()
def init(
    provider: Annotated[
        str | None, typer.Option(help="As for `login`, or `other` with --base-url, or `echo`.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The id that the provider knows it by.")] = None,
    base_url: Annotated[
        str | None, typer.Option(help="An address in place of the provider's.")
    ] = None,
    creature: Annotated[
        str | None, typer.Option(help="A folder, or @package/path. Default: @builtin/assistant.")
    ] = None,
    knowledge: Annotated[
        str | None, typer.Option(help="A folder of documents, for @builtin/support to answer from.")
    ] = None,
    platform: Annotated[
        list[str] | None, typer.Option(help="Such as telegram, or `none`. Repeat it for more.")
    ] = None,
    owner: Annotated[
        list[str] | None, typer.Option(metavar="[PLATFORM:]ID", help="Your user id on a platform.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="[PLATFORM.]KEY=VALUE", help="Another key of an account."),
    ] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="A secret. It shows in `ps`: prefer a variable, or stdin."
        ),
    ] = None,
    secrets_stdin: Annotated[
        bool, typer.Option("--secrets-stdin", help="Read secrets as lines of NAME=VALUE.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The HTTP port. Default: 8750.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            "--config", "-c", help="The file to write, beside its .env. Default: gateway.yaml here."
        ),
    ] = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Use no network.")] = False,
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files, keeping copies.")] = False,
    timeout: _Timeout = 90,
) -> None:
    """Ask for a model and for bots' tokens, try each, and write gateway.yaml and .env."""
    from kt_gateway.app.logs import configure_logs
    from kt_gateway.cli.wizard.init import init
    from kt_gateway.cli.wizard.prompter import Prompter
    from kt_gateway.cli.wizard.steps import Options

    piped = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if secrets_stdin else ""
    piped_secrets = [line for line in piped.split("\n") if not line.lstrip().startswith("#")]
    present = (file for file in map(Path, ("gateway.yaml", "gateway.yml")) if file.exists())
    options = Options(
        file=config or next(present, Path("gateway.yaml")),
        provider=provider,
        model=model,
        base_url=base_url,
        creature=creature,
        knowledge=knowledge,
        platforms=platform or (),
        owners=owner or (),
        settings=settings or (),
        secrets=[*(secret or ()), *piped_secrets],
        port=port,
        verify=not no_verify,
        timeout=timeout,
        force=force,
    )
    configure_logs("error", as_json=False)
    init(options, Prompter(sys.stdin.isatty() and not (no_input or secrets_stdin)))


@commands.command()
def doctor(config: ConfigFile = None, as_json: AsJson = False, timeout: _Timeout = 90) -> None:
    """Try the config, database, bots, models and tools, and give the fix for each fault."""
    import asyncio

    from kt_gateway.app.logs import configure_logs
    from kt_gateway.cli.doctor.examine import doctor

    configure_logs("error", as_json=False)
    raise typer.Exit(asyncio.run(doctor(config, timeout, as_json=as_json)))


@commands.command()
def app(config: ConfigFile = None) -> None:
    """Open Studio in a window. If no gateway is running, one runs until the window is closed."""
    from kt_gateway.app.logs import configure_logs
    from kt_gateway.cli.desktop import open_window
    from kt_gateway.config.load import load_config

    configure_logs("info", as_json=False)
    open_window(load_config(config))
