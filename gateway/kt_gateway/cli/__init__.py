"""The `kt-gateway` command. Each subcommand imports what it needs, so that `--help` is quick."""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from kt_gateway.cli.common import plain_errors

_MODULES = (
    "setup",
    "daemon",
    "members",
    "connections",
    "terminal",
    "sessions",
    "knowledge",
    "evals",
    "runs",
    "review",
    "packages",
)
"""Those of `commands/`, in the order that `--help` lists them."""


class _Root(TyperGroup):
    """Builds the subcommands only as far as the one that is asked for."""

    def get_command(self, context: Any, name: str) -> Any:
        for module in _MODULES:
            if name not in self.commands:
                self._add(module)
        return self.commands.get(name)

    def list_commands(self, context: Any) -> list[str]:
        for module in _MODULES:
            self._add(module)
        return list(self.commands)

    def _add(self, module: str) -> None:
        plain = typer.Typer(rich_markup_mode=None)
        plain.add_typer(import_module(f"{__name__}.commands.{module}").commands)
        self.commands.update(typer.main.get_group(plain).commands)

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
