"""The subcommands for packages and their marketplace."""

from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, hand_down, plain_errors

commands = typer.Typer()
marketplace = typer.Typer(rich_markup_mode=None)
commands.add_typer(marketplace, name="marketplace")

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Install Python dependencies unasked.")]
NoDeps = Annotated[bool, typer.Option("--no-deps", help="Install no Python dependencies.")]


@commands.command()
def new(name: Annotated[Path, typer.Argument(help="The folder to make.")]) -> None:
    """Make a creature to start from."""
    import shlex

    from kt_engine.packages.scaffold import scaffold

    files = scaffold(name)
    typer.echo(f"Made {name}, with {', '.join(files)}.")
    typer.echo(f"Try it: kt run {shlex.quote(str(name))} --llm echo")


@commands.command()
def install(
    source: Annotated[str, typer.Argument(help="A folder, a git URL[#tag] or @name[@version].")],
    editable: Annotated[
        bool, typer.Option("--editable", "-e", help="Use the folder in place.")
    ] = False,
    name: Annotated[str | None, typer.Option(help="Install it under this name.")] = None,
    yes: Yes = False,
    no_deps: NoDeps = False,
) -> None:
    """Install a package of creatures, teams, skills or tools."""
    from kt_engine.packages import installer

    consent = reports.packages.consent(yes, no_deps)
    with reports.packages.printing_warnings():
        outcome = installer.install(
            source, consent, name=name, editable=editable, announce=reports.packages.fetching
        )
        reports.packages.installed(outcome)


@commands.command()
def update(
    names: Annotated[list[str] | None, typer.Argument(help="As listed.")] = None,
    every: Annotated[bool, typer.Option("--all", help="All that `install` installed.")] = False,
    yes: Yes = False,
    no_deps: NoDeps = False,
) -> None:
    """Install packages again from where they came."""
    from kt_engine.packages import installed, installer

    if bool(names) == every:
        raise typer.BadParameter("give names, or --all")
    consent, code = reports.packages.consent(yes, no_deps), 0
    if not (chosen := names or installed.names()):
        typer.echo("No package has been installed.")
    for name in chosen:
        try:
            with plain_errors(), reports.packages.printing_warnings():
                reports.packages.updated(installer.update(name.removeprefix("@"), consent))
        except typer.Exit as failure:  # the others are still updated
            typer.echo(f"{name} was not updated.", err=True)
            code = max(code, failure.exit_code)
    raise typer.Exit(code)


@commands.command()
def uninstall(name: Annotated[str, typer.Argument(help="A package, as listed.")]) -> None:
    """Remove a package."""
    from kt_engine.packages import installer

    name = name.removeprefix("@")
    installer.uninstall(name)
    typer.echo(f"Uninstalled {name}.")


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the packages, with their creatures and teams."""
    reports.packages.packages(as_json)


@commands.command()
def info(
    name: Annotated[str, typer.Argument(help="A package, as listed.")], as_json: AsJson = False
) -> None:
    """Show where a package came from, and all that it holds."""
    reports.packages.package(name.removeprefix("@").partition("/")[0], as_json)


@marketplace.callback(invoke_without_command=True)
def marketplace_default(context: typer.Context, as_json: AsJson = False) -> None:
    """Choose and search the indexes that `install @name` uses."""
    hand_down(context, None, as_json)


@marketplace.command("list")
def marketplace_list(as_json: AsJson = False) -> None:
    """List the indexes, in the order that they are tried."""
    reports.packages.indexes(as_json)


@marketplace.command("add")
def marketplace_add(
    location: Annotated[str, typer.Argument(help="The URL or path of a registry.yaml.")],
    name: Annotated[
        str | None, typer.Option(help="A name for it. Default: its host or folder.")
    ] = None,
) -> None:
    """Add an index. The default one is used only while there is no other."""
    from kt_engine.packages.marketplace import add_source

    typer.echo(f"Added the index {add_source(location, name).name}.")


@marketplace.command("remove")
def marketplace_remove(name: Annotated[str, typer.Argument(help="An index, as listed.")]) -> None:
    """Remove an index. Its packages stay installed."""
    from kt_engine.packages.marketplace import remove_source

    remove_source(name)
    typer.echo("Removed the index.")


@marketplace.command("reset")
def marketplace_reset() -> None:
    """Remove every index that was added."""
    from kt_engine.packages.marketplace import reset_sources

    reset_sources()
    typer.echo("Removed every index that was added.")


@marketplace.command("refresh")
def marketplace_refresh() -> None:
    """Fetch the indexes again."""
    from kt_engine.packages.marketplace import sources

    for source in sources():
        typer.echo(f"{source.name}: {len(source.index(refresh=True).packages)} listed")


@marketplace.command("search")
def marketplace_search(
    words: Annotated[list[str] | None, typer.Argument(help="With none, list all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find packages by name, description or tag."""
    reports.packages.search(" ".join(words or ()), as_json)


@marketplace.command("info")
def marketplace_info(
    name: Annotated[str, typer.Argument(help="A package that an index lists.")],
    as_json: AsJson = False,
) -> None:
    """Show what an index says of a package."""
    reports.packages.listing(name.removeprefix("@"), as_json)
