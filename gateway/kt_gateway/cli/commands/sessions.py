"""The subcommands for stored data, such as `sessions`, `backup`, `rename` and `search`."""

import sys
from datetime import datetime
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, iso, listing_group, report, with_config

commands = typer.Typer()

sessions = listing_group(commands, "sessions", "List, show, export and delete sessions.")

Id = Annotated[str, typer.Argument(help="A session's id, or the start of it.")]
queries = typer.Typer()  # a Typer of their own, so that they are listed after `sessions`
commands.add_typer(queries)


class Format(StrEnum):
    MARKDOWN = "markdown"
    MD = "md"
    JSONL = "jsonl"


@sessions.command("list")
def listing(
    creature: Annotated[str | None, typer.Option(help="Only this creature's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many.")] = 50,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List sessions, the last used first."""
    with_config(config, partial(reports.sessions.listing, creature=creature, limit=limit)).print(
        as_json
    )


@sessions.command()
def show(session: Id, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show whose a session is, its forks and sub-agents, and its turns."""
    with_config(config, partial(reports.sessions.show, id=session)).print(as_json)


@sessions.command()
def export(
    session: Id,
    format: Annotated[
        Format | None,
        typer.Option(
            "--format", "-f", help="The form to write. Default: by the file's name, or markdown."
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write.")] = None,
    config: ConfigFile = None,
) -> None:
    """Write out a session's whole log."""
    as_lines = format is Format.JSONL if format else bool(output and output.suffix == ".jsonl")
    text = with_config(config, partial(reports.sessions.export, id=session, as_lines=as_lines))
    if output:
        return reports.sessions.save(text, output)
    return typer.echo(text.encode(), nl=False)


@sessions.command()
def delete(
    ids: Annotated[list[str], typer.Argument(help="Sessions' ids, or the starts of them.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    scrub: Annotated[
        bool, typer.Option("--scrub", help="Scrub the database, so that no trace stays in it.")
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Delete sessions for good, with their forks and sub-agents."""
    chosen = with_config(config, partial(reports.sessions.find, ids=ids))
    if not yes and sys.stdin.isatty():
        typer.confirm(
            "\n".join([*map(reports.sessions.line, chosen), "Delete for good?"]), abort=True
        )
    report(config, partial(reports.sessions.delete, chosen, scrub))


@sessions.command()
def erase_again(
    former: Annotated[
        Path | None, typer.Argument(help="The data folder that knows of them. Default: this one.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Apply the erasures that restored data has not had. Run it before the gateway starts."""
    report(config, partial(reports.sessions.erase_again, former))


@commands.command()
def backup(
    to: Annotated[Path, typer.Argument(help="A folder, or a name that ends in .tar.gz.")] = Path(),
    config: ConfigFile = None,
) -> None:
    """Write the database, workspaces and media to one archive. The gateway may be running."""
    from kt_engine.util.clock import Clock
    from kt_gateway.config.load import load_config
    from kt_gateway.db.storage import sqlite_folder
    from kt_gateway.maintenance.backup import back_up
    from kt_gateway.maintenance.disk import size_in_words

    made = back_up(sqlite_folder(load_config(config)), to, Clock().now())
    for reason in made.skipped:
        typer.echo(f"Left out {reason!r}", err=True)
    size = size_in_words(made.path.stat().st_size)
    typer.echo(f"Wrote {made.path} ({size}): the database and {made.files} files.")


@commands.command()
def restore(
    archive: Annotated[Path, typer.Argument(help="What `backup` wrote.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set aside the data that is in the folder.")
    ] = False,
    erasures_from: Annotated[
        Path | None, typer.Option(help="A former data folder, whose erasures are applied too.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Unpack a backup into the config's data folder, and erase what has been erased since."""
    from kt_gateway.config.load import load_config
    from kt_gateway.db.data_folder import DataFolder
    from kt_gateway.db.storage import sqlite_folder
    from kt_gateway.maintenance.restore import restore

    folder = sqlite_folder(load_config(config))
    former = DataFolder(erasures_from) if erasures_from else None
    done = restore(folder, archive, replace=replace, former=former)
    typer.echo(f"Restored the backup of {iso(done.made_at)} to {folder.path}.")
    if done.erasures_known or done.replaced or former:
        typer.echo(f"Erasures since then, now applied: {done.erasures_repeated}.")
    else:
        typer.echo(
            "No record of erasures was found, so whatever has been erased since is back. If you"
            " have the former data folder, run `kt-gateway sessions erase-again FOLDER` now."
        )
    if done.replaced:
        typer.echo(f"The former data is in {done.replaced}. Delete it: no `/erase` reaches it.")


class NameKind(StrEnum):
    CREATURE = "creature"
    ACCOUNT = "account"


@commands.command()
def rename(
    kind: Annotated[NameKind, typer.Argument(help="What has been renamed in the config.")],
    old: Annotated[str, typer.Argument(help="Its former key.")],
    new: Annotated[str, typer.Argument(help="Its key now.")],
    config: ConfigFile = None,
) -> None:
    """Carry stored data over to a creature's or an account's new name. Stop the gateway first."""
    report(config, partial(reports.sessions.rename, kind.value, old, new))


class Mode(StrEnum):
    FTS = "fts"
    SEMANTIC = "semantic"
    HYBRID = "hybrid"


@queries.command()
def search(
    query: Annotated[list[str], typer.Argument(help='Words, or a "phrase" in its own quotes.')],
    config: ConfigFile = None,
    creature: Annotated[str | None, typer.Option(help="Only this creature's sessions.")] = None,
    mode: Annotated[Mode, typer.Option(help="By words, by meaning, or by both.")] = Mode.FTS,
    limit: Annotated[
        int, typer.Option("--limit", "-k", min=1, max=200, help="How many hits.")
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Search the messages, tool calls and results of all sessions."""
    report(
        config,
        partial(reports.sessions.search_all, " ".join(query), creature, mode.value, limit),
        as_json,
    )


@queries.command()
def usage(
    day: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The day to show, as YYYY-MM-DD. Default: today."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many of each kind.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what was spent today and this month, and by whom."""
    report(config, partial(reports.status.usage, day.date() if day else None, top), as_json)
