"""`kt-gateway migrate`."""

from typing import TYPE_CHECKING

import typer

from kt_gateway.cli.common import ConfigFile, plain_errors

if TYPE_CHECKING:
    from kt_gateway.config.load import Config

commands = typer.Typer()


@commands.command()
def migrate(config: ConfigFile = None) -> None:
    """Copy the data folder's SQLite database into the cluster's empty PostgreSQL database."""
    import asyncio

    from kt_gateway.config.load import load_config

    with plain_errors():
        typer.echo(asyncio.run(_migrate(load_config(config))))


async def _migrate(config: "Config") -> str:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from kt_engine.errors import ConfigError, ConflictError
    from kt_gateway.db.data_folder import DataFolder
    from kt_gateway.db.storage import open_store

    folder = DataFolder(config.data_dir)
    if not config.settings.cluster:
        raise ConfigError("there is nowhere to copy to. Add `cluster:` to the config first")
    if not folder.database.exists():
        raise ConfigError(f"there is no database in {folder.path}. Give the gateway's `--config`")
    if server := folder.server():
        raise ConflictError(f"a gateway ({server}) is serving {folder.path}. Stop it first")
    async with open_store(config) as store:  # it says what to install, so it comes first
        from kt_engine.store.postgres import Postgres
        from kt_gateway.app.cluster.move_in import move_in

        target = store.database
        assert isinstance(target, Postgres)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Copying rows", total=None)
            counts = await move_in(
                folder, target, lambda done, total: bar.update(task, completed=done, total=total)
            )
    return "\n".join(
        [
            *(f"{count:>12,}  {table}" for table, count in sorted(counts.items()) if count),
            f"Copied {sum(counts.values()):,} rows to {target.name}.",
            f"{folder.database} is as it was, and is no longer used. Keep the rest of its folder.",
        ]
    )
