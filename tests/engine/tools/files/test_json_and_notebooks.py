import json

import pytest

from kt_engine.tools.tool import ToolError


async def test_json_is_built_up_and_read_by_query(call, workspace):
    await call("json_write", path="new/a.json", query="team.users", value=[])
    await call("json_write", path="new/a.json", query="team.users[0]", value={"a.b": "é"})
    assert await call("json_read", path="new/a.json", query='.team.users[-1]["a.b"]') == '"é"'
    await call("json_write", path="new/a.json", value=[None])
    assert (workspace / "new/a.json").read_text() == "[\n  null\n]\n"


async def test_a_json_file_keeps_its_layout(call, workspace):
    before = b'\xef\xbb\xbf{\r\n\t"z": "\\u00e9",\r\n\t"a": 1\r\n}'
    (workspace / "a").write_bytes(before)
    await call("json_write", path="a", query="a", value=2)
    assert (workspace / "a").read_bytes() == before.replace(b"1", b"2")


@pytest.mark.parametrize(
    "query, reason",
    [("a[5]", "a list of 1"), ("a[0].b", "the value 1"), ("[0]", "keys"), ("a[", "like users")],
)
async def test_a_query_that_leads_nowhere_says_what_is_there(call, workspace, query, reason):
    (workspace / "a").write_text('{"a": [1]}')
    for name, arguments in [("json_read", {}), ("json_write", {"value": 2})]:
        with pytest.raises(ToolError, match=reason):
            await call(name, path="a", query=query, **arguments)


async def test_long_json_is_cut_with_its_keys_named(call, workspace):
    (workspace / "a").write_text(json.dumps({"long": "x" * 40_000, "last": 1}))
    assert "['long', 'last']" in await call("json_read", path="a")


@pytest.mark.parametrize(
    "text, reason",
    [("{", "not valid JSON"), ("[]", "not a Jupyter"), ('{"cells": [{"source": 1}]}', "damaged")],
)
async def test_what_is_no_notebook_is_refused(call, workspace, text, reason):
    (workspace / "a").write_text(text)
    with pytest.raises(ToolError, match=reason):
        await call("notebook_read", path="a")


@pytest.fixture
def notebook(workspace):
    outputs = [
        {"output_type": "stream", "text": ["hi\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "E", "evalue": "bad", "traceback": ["\x1b[31mhere"]},
    ]
    cell = {"cell_type": "code", "id": "x", "metadata": {"tags": []}, "source": ["a\n", "b"]}
    cells = [cell | {"execution_count": 1, "outputs": outputs}]
    file = workspace / "a.ipynb"
    file.write_text(json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 5}))
    return file


async def test_a_notebook_is_read_with_its_outputs_as_text(call, notebook):
    output = await call("notebook_read", path="a.ipynb")
    assert "|".join(line.partition("\t")[2] for line in output.split("\n")) == (
        "--- cell 0 (code) ---|a|b|--- output ---|hi|--- output ---|[image/png]|<Figure>"
        "|--- output ---|E: bad|here"
    )


async def test_cells_are_replaced_inserted_and_deleted(call, notebook):
    async def edit(**arguments):
        await call("notebook_edit", path="a.ipynb", **arguments)
        return json.loads(notebook.read_text())["cells"]

    (code,) = await edit(cell=0, source="c\nd")
    assert (code["source"], code["outputs"], code["execution_count"]) == (["c\n", "d"], [], None)
    assert (code["id"], code["metadata"]) == ("x", {"tags": []})
    _, text = await edit(cell=1, source="# Hi", action="insert", cell_type="markdown")
    assert set(text) == {"cell_type", "id", "metadata", "source"}
    assert await edit(cell=0, action="delete") == [text]
    with pytest.raises(ToolError, match="no cell 1"):
        await edit(cell=1, source="")


@pytest.mark.parametrize(
    "before, query, after",
    [
        ({"user": {"n": 1}}, "$.user.n", {"user": {"n": 2}}),
        ([1], "$[0]", [2]),
        ({"a": 1}, "$", 2),
        ({"$": {"id": 1}}, "$.id", {"$": {"id": 2}}),
        ({}, '["$"].id', {"$": {"id": 2}}),
        ({}, "$schema", {"$schema": 2}),
    ],
)
async def test_a_dollar_is_the_root_unless_it_is_a_key(call, workspace, before, query, after):
    (workspace / "a").write_text(json.dumps(before))
    await call("json_write", path="a", query=query, value=2)
    assert json.loads((workspace / "a").read_text()) == after
    assert await call("json_read", path="a", query=query) == "2"
