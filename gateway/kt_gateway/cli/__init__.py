"""The `kt-gateway` command. Each subcommand imports what it needs, so that `--help` is quick."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from kt_gateway.cli.commands import (
    connections,
    daemon,
    evals,
    knowledge,
    members,
    packages,
    review,
    runs,
    sessions,
    setup,
    terminal,
)
from kt_gateway.cli.common import plain_errors


class _Root(TyperGroup):
    def invoke(self, context: Any) -> Any:
        with plain_errors():
            return super().invoke(context)


app = typer.Typer(
    cls=_Root,
    help="Hosts AI agents as services on chat platforms.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"kt-gateway {version('kt-gateway')}")
        raise typer.Exit


_VERSION = typer.Option("--version", help="Print the version.", callback=_show_version)


@app.callback()
def _main(version: Annotated[bool, _VERSION] = False) -> None:
    pass


for group in (
    setup,
    daemon,
    members,
    connections,
    terminal,
    sessions,
    knowledge,
    evals,
    runs,
    review,
    packages,
):
    app.add_typer(group.commands)
