"""The commands for packages."""

import json
import os
import pty
import re
import subprocess

import pytest
from typer.testing import CliRunner

import kt_engine as kt
from kt_engine.packages import ensure, get_package
from kt_gateway.cli import app
from tests.emulators.models import calls
from tests.end_to_end.helpers import sandboxed
from tests.end_to_end.process import COMMAND
from tests.engine.harness import settings_of
from tests.engine.packages.making import index, offline_pip, pack, release, write
from tests.world import results


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    homes = {"KT_HOME": str(tmp_path / "data"), "KT_CONFIG_DIR": str(tmp_path / "theirs")}
    for name, value in (homes | offline_pip(tmp_path) | {"KT_MARKETPLACE_SOURCES": ""}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


def run(*arguments, code=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code and "Traceback" not in result.output, result.output
    return result.output


async def test_a_new_creature_is_valid_and_its_tool_works(tmp_path, model):
    assert "kt run scout --llm echo" in run("new", "scout")
    assert "creature scout" in run("check", "scout")
    async with await kt.Agent.build("scout", llm="echo") as agent:
        assert (await agent.run("hi")).text == "You said: hi"
    model.script(calls("count_words", text="a b c"))
    async with await kt.Agent.build("scout", models=settings_of(model)) as agent:
        await agent.run("count")
    assert results(model.requests[-1]) == ["3"]
    (tmp_path / "scout/tools.py").write_text("mine")
    assert "already exists" in run("new", "scout", code=2)
    assert (tmp_path / "scout/tools.py").read_text() == "mine"


@pytest.mark.slow
def test_a_package_goes_from_the_marketplace_to_its_removal(tmp_path):
    first = release(repo := tmp_path / "repo", "1.0")
    shop = index(tmp_path / "shop", repo, {"tag": "v1.0"}, description="A front\x1b[2J desk")
    run("marketplace", "add", "shop")
    assert json.loads(run("marketplace", "--json")) == [{"name": "shop", "location": shop}]
    assert run("marketplace", "search", "front") == "@shop/desk  A front [2J desk\n"
    assert "v1.0" in run("marketplace", "info", "@desk")
    assert f"Installed desk 1.0 (from @desk at {first[:12]})" in run("install", "@desk")
    assert "@desk/clerk  Greets." in run("list")
    assert "The creature is valid" in run("check", "@desk/clerk")
    second = release(repo, "2.0")
    index(tmp_path / "shop", repo, {"tag": "v1.0"}, {"tag": "v2.0"})
    assert "shop: 1 listed" in run("marketplace", "refresh")
    assert "Updated to desk 2.0" in run("update", "--all")
    facts = json.loads(run("info", "desk", "--json"))
    assert (facts["commit"], facts["ref"], facts["creatures"]) == (second, "v2.0", ["clerk"])
    assert "Did you mean `shop`" in run("marketplace", "remove", "shoo", code=2)
    run("marketplace", "remove", "shop")
    assert run("marketplace", "list").startswith("TerrariumMarket  ")
    run("uninstall", "desk")
    assert [each["name"] for each in json.loads(run("list", "--json"))] == ["builtin"]
    assert "kt install @desk" in run("check", "@desk/clerk", code=2)


def test_the_default_index_gives_way_to_any_other_and_never_replaces_its_packages(
    tmp_path, monkeypatch
):
    for name in ("public", "private"):
        release(tmp_path / name, "1.0")
    public = index(tmp_path / "market", tmp_path / "public", {"tag": "v1.0"})
    monkeypatch.setattr("kt_engine.packages.marketplace.DEFAULT_INDEX", public)
    assert "is the default" in run("marketplace", "remove", "TerrariumMarket", code=2)
    assert run("install", "@desk").startswith(f"Fetching desk v1.0 from {tmp_path / 'public'}\n")
    run("uninstall", "desk")

    run("marketplace", "add", index(tmp_path / "ours", tmp_path / "private", {"tag": "v1.0"}))
    assert run("marketplace", "search") == "@ours/desk\n"
    run("install", "@desk")
    run("marketplace", "reset")
    assert f"installed from {tmp_path / 'private'}" in run("update", "desk", code=1)


def test_one_failed_update_does_not_hold_up_the_others(tmp_path):
    ensure(pack(tmp_path / "a", name="a")), ensure(pack(tmp_path / "b", name="b"))
    (tmp_path / "a").rename(tmp_path / "gone")
    pack(tmp_path / "b", "2.0", name="b")
    output = run("update", "--all", code=2)
    assert "a was not updated" in output and "Updated to b 2.0" in output


@pytest.mark.slow
def test_with_no_terminal_dependencies_wait_for_yes(tmp_path):
    pack(tmp_path / "source", python_dependencies=["desk-helper"])
    assert "no terminal" in run("install", "source")
    output = run("install", "source", "--no-deps")
    assert "  desk-helper\n" in output and "kt update desk --yes" in output
    assert "missing Python libraries: desk-helper" in run("info", "desk")
    assert not (tmp_path / "site").exists()
    run("update", "desk", "--yes")
    assert (tmp_path / "site/desk_helper.py").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "installed"), [(b"y\n", True), (b"\n", False)])
def test_on_a_terminal_dependencies_are_asked_about(tmp_path, answer, installed):
    pack(tmp_path / "source", python_dependencies=["desk-helper"])
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = subprocess.run([COMMAND, "install", "source"], stdin=terminal, capture_output=True)
    os.close(keyboard), os.close(terminal)
    assert b"Install them" in done.stdout and b"Installed desk" in done.stdout
    assert (tmp_path / "site/desk_helper.py").exists() == installed


async def test_the_gateway_serves_an_installed_creature(world, model):
    ensure(pack(world.folder / "source"))
    await world.start(creatures={"worker": "@desk/clerk"})
    assert await world.dm(world.owner, "hello") == "re hello"
    assert "Version 1.0" in str(model.requests[-1].body)


@pytest.mark.parametrize("tool", ["read", pytest.param("bash", marks=sandboxed)])
async def test_an_installed_creature_reads_its_own_files_but_no_data(world, model, tool):
    config = {"tools": [tool], "folders": ["faq", "../../../../../.."]}  # the home folder
    files = {"config.yaml": config, "faq/a.md": "canary-faq"}
    files |= {"skills/tidy/SKILL.md": "Tidies.", "skills/tidy/b.md": "canary-skill"}
    write(pack(world.folder / "source") / "creatures/front", files)
    own = get_package(ensure("source")).root / "creatures/front"
    data = write(world.folder / "data", {"secret": "canary-data"})
    await world.start(creatures={"worker": "@desk/clerk"})
    for file in (own / "faq/a.md", own / "skills/tidy/b.md", data / "secret"):
        arguments = {"path": str(file)} if tool == "read" else {"command": f"cat {file}"}
        model.script(calls(tool, **arguments))
        await world.dm(world.owner, "look")
    seen = " ".join(results(model.requests[-1]))
    assert re.findall(r"canary-(\w+)", seen) == ["faq", "skill"]
