"""What the model is offered, and what its calls do."""

import base64
import io
import re
from pathlib import Path

import pytest
from PIL import Image as Pillow

from kt_engine.tools.mcp.discovery import UnfitSchemaError, direct_schema
from kt_engine.tools.mcp.toolset import McpTools
from kt_engine.tools.tool import Action, ArgumentError, ToolError
from tests.emulators.mcp_server import OBJECT, entry
from tests.waiting import until


def text(value):
    return {"type": "text", "text": value}


async def test_the_prompt_is_the_same_with_one_server_or_fifty(rig):
    await rig.start()
    fifty = McpTools([rig.server(f"s{n}") for n in range(50)]).tools()
    assert [tool.schema for tool in fifty] == [tool.schema for tool in rig.tools.values()]
    assert [tool.name for tool in fifty if tool.repeatable or tool.read_only] == ["mcp_list"]


async def test_listing_goes_from_servers_to_tools_to_one_schema(rig):
    await rig.start()
    rig.offer(entry("find", {"type": "object", "required": ["query"]}, description="Finds\nit."))
    assert (await rig.run("mcp_list")).output == "toy: connected, 9 tools"
    lines = (await rig.run("mcp_list", server="toy")).output.splitlines()
    assert {"look (read-only): Looks.", "find: Finds it."} < set(lines)
    assert '"required":["query"]' in (await rig.run("mcp_list", server="toy", tool="find")).output


@pytest.mark.slow
@pytest.mark.parametrize(("count", "last"), [(400, "tool_0399"), (4000, "more. Give `tool`")])
async def test_a_long_list_fits_in_a_result(rig, count, last):
    rig.offer(*(entry(f"tool_{n:04}", description="Wordy. " * 50) for n in range(count)))
    await rig.start()
    listed = (await rig.run("mcp_list", server="toy")).output
    assert len(listed) < rig.tools["mcp_list"].max_output
    assert last in listed.splitlines()[-1]
    assert (await rig.run("mcp_list", server="toy", tool="*_0399")).output.startswith("tool_0399: ")


async def test_both_ways_of_calling_resolve_to_the_same_action(rig):
    await rig.start(expose="direct")
    for name, read_only in [("look", True), ("delete", False)]:
        action = Action(f"toy.{name}", read_only)
        assert rig.tools["mcp_call"].resolve({"server": "toy", "tool": name}) == action
        assert rig.tools[f"toy__{name}"].resolve({"server": "x", "tool": "y"}) == action
        assert await rig.run(f"toy__{name}", a=1) == await rig.call(name, a=1)
    assert rig.calls() == ["look", "look", "delete", "delete"]


async def test_only_the_exact_name_of_an_allowed_tool_is_called(rig):
    await rig.start(tools=["de*", "look"], expose="direct")
    assert list(rig.tools)[4:] == ["toy__delete", "toy__look"]
    wrong = [{"tool": name} for name in ("Delete", "delete ", "toy.delete", "toy__delete", "die")]
    wrong += [{"server": "Toy"}, {"tool": ["delete"]}, {"args": "{}"}, {"name": "look"}]
    for change in wrong:
        arguments = {"server": "toy", "tool": "delete"} | change
        with pytest.raises(ArgumentError):
            rig.tools["mcp_call"].resolve(arguments)
        with pytest.raises(ArgumentError):
            await rig.run("mcp_call", **arguments)
    assert rig.calls() == []


async def test_a_name_that_resolved_while_the_server_was_down_is_checked_at_the_call(rig):
    (rig.folder / "broken").touch()
    await rig.start()
    arguments = {"server": "toy", "tool": "LOOK"}
    assert rig.tools["mcp_call"].resolve(arguments) == Action("toy.LOOK", read_only=False)
    (rig.folder / "broken").unlink()
    with pytest.raises(ArgumentError, match="Did you mean `look`"):
        await rig.run("mcp_call", **arguments)
    assert rig.calls() == []


async def test_only_configured_servers_can_be_connected(rig):
    await rig.start()
    assert (await rig.run("mcp_connect", name="toy")).output == "toy: connected, 9 tools"
    for arguments in ({"name": "other"}, {"name": "toy", "command": "true"}):
        with pytest.raises(ArgumentError):
            await rig.run("mcp_connect", **arguments)


async def test_odd_names_become_legal_and_are_mapped_back(rig):
    odd = ["notes.search", "notes_search", "notes search", "Disk Usage", "x" * 100, "x" * 101, "é"]
    rig.offer(*map(entry, odd))
    await rig.start(expose="direct", tools=odd)
    names = list(rig.tools)[4:]
    assert all(re.fullmatch(r"toy__[A-Za-z0-9_-]{1,59}", name) for name in names)
    assert [(await rig.run(name)).output for name in names] == [f"{n} {{}}" for n in sorted(odd)]


def test_names_do_not_collide_across_servers_or_with_a_hashed_one():
    def name(server, tool):
        return direct_schema(server, tool, "", OBJECT).name

    pairs = [("a", "b__c"), ("a__b", "c"), ("a", "_b"), ("a_", "b"), ("a", "b.c"), ("1a", "b")]
    pairs.append(("a", name("a", "b.c").removeprefix("a__")))
    names = {name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert not any(name[0].isdigit() for name in names)


def test_schemas_are_mended_for_providers():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$defs": {"b": {"properties": {"pair": {"type": "array", "items": [{"type": "string"}]}}}},
        "oneOf": [
            {"properties": {"a": {"type": "array", "required": True}}},
            {"$ref": "#/$defs/b"},
        ],
    }
    mended = direct_schema("s", "t", "", schema).parameters
    assert set(mended) == {"type", "properties", "$defs"}
    assert mended["properties"] == {
        "a": {"type": "array", "items": {}},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": {}},
    }


@pytest.mark.parametrize("properties", [{"a": {"type": "str"}}, {"a": {"$ref": "#/x"}}, {"$a": {}}])
def test_schemas_that_cannot_be_mended_are_refused(properties):
    with pytest.raises(UnfitSchemaError):
        direct_schema("s", "t", "", {"type": "object", "properties": properties})


async def test_a_bad_tool_costs_only_itself(rig, caplog):
    unfit = entry("unfit", {"type": "object", "properties": {"a": {"type": "str"}}})
    rig.offer({"name": "schemaless"}, entry("stringy", {"type": "string"}), 7, unfit, entry("fine"))
    await rig.start(expose="direct")
    assert "toy__fine" in rig.tools
    assert not {"toy__unfit", "toy__schemaless", "toy__stringy"} & set(rig.tools)
    assert (await rig.call("unfit")).output == "unfit {}"
    assert "'schemaless' is left out" in caplog.text
    assert "'unfit' can be called only through mcp_call" in caplog.text


async def test_no_more_tools_are_offered_than_a_provider_takes(rig, caplog):
    rig.offer(*(entry(f"t{n}") for n in range(130)))
    await rig.start(expose="direct")
    assert len(rig.tools) == 100
    assert "Only 96 of 139" in caplog.text


async def test_direct_tools_follow_changes_and_outlast_an_outage(rig):
    server = await rig.start(expose="direct")
    rig.offer(entry("new"))
    await rig.call("announce")
    await until(lambda: "toy__new" in rig.tools)
    offered = rig.toolsets[0].tools()
    (rig.folder / "broken").touch()
    with pytest.raises(ToolError):
        await rig.call("die")
    assert "As last listed:\nabout" in (await rig.run("mcp_list", server="toy")).output
    assert server.status.startswith("down")
    assert rig.toolsets[0].tools() is offered
    (rig.folder / "broken").unlink()
    await rig.run("toy__new")
    assert rig.toolsets[0].tools() is offered


async def test_results_of_every_kind_are_read(rig):
    await rig.start()

    async def output(*content, **fields):
        return (await rig.call("reply", content=list(content), **fields)).output

    assert await output(text("a"), text("b")) == "a\nb"
    assert await output(structuredContent={"n": 1}) == '{"n": 1}'
    assert await output(text('{"n":1}'), structuredContent={"n": 1}) == '{"n":1}'
    assert await output(text("Found."), structuredContent={"n": 1}) == 'Found.\n{"n": 1}'
    resource = {"type": "resource", "resource": {"uri": "note://1", "text": "milk"}}
    assert await output(resource) == "note://1:\nmilk"
    for kind, mime, data in [("audio", "audio/wav", "AAAA"), ("image", "image/png", "A")]:
        assert "cannot be shown" in await output({"type": kind, "mimeType": mime, "data": data})
    assert (await rig.call("reply", content=[text("no")], isError=True)).error == "no"
    with pytest.raises(ToolError, match="failed the call"):
        await output("nonsense")


async def test_images_are_made_fit_for_any_provider(rig):
    async def shown(data):
        block = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}
        return await rig.call("reply", content=[block])

    def picture(width, kind):
        Pillow.new("RGB", (width, 10)).save(file := io.BytesIO(), kind)
        return file.getvalue()

    await rig.start()
    [image] = (await shown(picture(10, "PNG"))).images
    assert Path(image.path).parent == rig.context.media_dir
    assert Path(image.path).read_bytes() == picture(10, "PNG")
    [mislabelled] = (await shown(picture(10, "JPEG"))).images
    assert mislabelled.mime == "image/jpeg"
    [wide] = (await shown(picture(9000, "PNG"))).images
    with Pillow.open(wide.path) as sent:
        assert sent.width == 2000
    damaged = await shown(b"png")
    assert not damaged.images and "damaged" in damaged.output


async def test_a_call_says_whether_it_uses_credentials_and_needs_a_host_for_them(rig):
    await rig.start(url="http://127.0.0.1:9/mcp", auth="per_person")
    arguments = {"server": "toy", "tool": "look"}
    assert rig.tools["mcp_call"].resolve(arguments) == Action("toy.look", None, True)
    assert rig.tools["mcp_list"].resolve(arguments).uses_credentials
    assert not rig.tools["mcp_list"].resolve({}).uses_credentials
    with pytest.raises(ToolError, match="only the gateway and `kt run`"):
        await rig.call("look")
