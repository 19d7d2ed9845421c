import asyncio
from functools import partial

from typer.testing import CliRunner

from kt_gateway.cli import app
from tests.disk import has_text
from tests.emulators.models import calls

SECRET = "zebracorn"
DONE = "It is done"
TOOLS = [
    *("remember", "recall", "forget", "search_memory", "scratchpad"),
    *("add_schedule", "list_schedules", "delete_schedule"),
    *("read", "write", "grep", "glob", "tree"),
]


def holding(world, text=SECRET):
    """The files under the data folder that have the text in them, or in their name."""
    return [
        str(path.relative_to(world.folder))
        for path in (world.folder / "data").rglob("*")
        if text in path.name or (path.is_file() and has_text(path, text))
    ]


async def rows(world, sql):
    return await world.store.database.query(sql)


async def count(world, table):
    return (await rows(world, f"SELECT COUNT(*) FROM {table}"))[0][0]


async def kt(folder, *arguments):
    """The command line, beside whatever this loop is serving."""
    line = [*map(str, arguments), "--config", str(folder / "gateway.yaml")]
    return await asyncio.to_thread(partial(CliRunner().invoke, app, line, catch_exceptions=False))


def planting():
    """Tool calls that put the secret everywhere that a tool can."""
    return (
        calls("remember", key="code", text=SECRET)
        + calls("write", path=f"{SECRET}.txt", content=f"code {SECRET}")
        + calls("scratchpad", action="set", key="code", value=SECRET)
        + calls("add_schedule", when="daily 07:15", text=f"code {SECRET}")
    )
