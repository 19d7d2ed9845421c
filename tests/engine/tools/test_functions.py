"""What a function may take and return as a tool."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kt_engine as kt
from kt_engine.testing import ScriptedModel, calls


async def use(function):
    with ScriptedModel(calls(function.__name__), "Done.") as model:
        async with await kt.Agent.build("@builtin/assistant", llm=model, tools=[function]) as agent:
            [call] = (await agent.run("Go")).tool_calls
    return call.outcome, call.output


@pytest.mark.parametrize(
    ("query", "output"),
    [
        ("select 1 as id, 'Ann' as name", '[{"id":1,"name":"Ann"}]'),
        ("select 1 as id, 2 as id", '[[["id",1],["id",2]]]'),
    ],
)
async def test_database_rows_are_given_with_their_columns(query, output):
    def rows():
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            return database.execute(query).fetchall()

    assert await use(rows) == ("ok", output)


async def test_another_object_is_given_as_its_text():
    class Order:
        def __str__(self):
            return "Order 7"

    def orders():
        return [Order()]

    assert await use(orders) == ("ok", '["Order 7"]')


@pytest.mark.parametrize(
    ("given", "form"),
    [
        ({"files": ["a.txt"]}, "files=[kt.File(path, name, mime)]"),
        ({"images": kt.Image("a.png", "image/png")}, "images=[kt.Image(path, mime)]"),
    ],
)
async def test_a_result_of_the_wrong_form_fails_only_its_call(given, form):
    def send():
        return kt.ToolResult("Here.", **given)

    outcome, output = await use(send)
    assert outcome == "error" and f"ToolResult takes {form}" in output


def test_files_and_images_take_a_path():
    assert kt.File(Path("a.txt"), "a", "text/plain").path == "a.txt"
    assert kt.Image(Path("a.png"), "image/png").path == "a.png"


async def test_an_optional_context_is_filled_in():
    def where(context: kt.ToolContext | None = None):
        return type(context).__name__

    assert await use(where) == ("ok", "ToolContext")
