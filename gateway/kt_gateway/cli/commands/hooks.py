"""`kt-gateway hooks`."""

from typing import Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile, hand_down, plain_errors, report

commands = typer.Typer()
hooks = typer.Typer(rich_markup_mode=None)
commands.add_typer(hooks, name="hooks")

Name = Annotated[str, typer.Argument(help="A key under `webhooks`.")]


@hooks.callback(invoke_without_command=True)
def default(context: typer.Context, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the webhooks, try one on a file, or see what they did."""
    hand_down(context, config, as_json)
    if context.invoked_subcommand is None:
        list_hooks(config, as_json)


@hooks.command("list")
def list_hooks(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List the webhooks, with each one's backlog and last run."""
    from kt_gateway.cli.reports import hooks as reports

    report(config, reports.listing, as_json)


@hooks.command()
def history(
    name: Name,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to show.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List a webhook's runs, the latest first."""
    from kt_gateway.cli.reports import hooks as reports

    report(config, lambda c, s: reports.history(c, s, name, limit), as_json)


@hooks.command()
def test(
    name: Name,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A body, or - to read it in.")],
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", help="`Name: value`. May be repeated.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what a delivery would do. It needs no signature, and nothing is stored or sent."""
    from kt_gateway.cli.reports.hooks import trial
    from kt_gateway.config.load import load_config

    with plain_errors():
        made, fits = trial(load_config(config), name, header or [], file.read())
    made.print(as_json)
    raise typer.Exit(0 if fits else 1)


@hooks.command()
def secret(config: ConfigFile = None) -> None:
    """Print the key that signs POSTs to a `deliver_to` URL."""
    from kt_gateway.config.load import load_config
    from kt_gateway.db.data_folder import DataFolder

    with plain_errors():
        loaded = load_config(config)
        given = loaded.settings.http.signing_secret
        key = given.get_secret_value() if given else DataFolder(loaded.data_dir).signing_secret()
    typer.echo(key)
