"""`kt-gateway knowledge`, and the support bot that `init` makes."""

import json
from pathlib import Path

import anyio
import pytest
import yaml

from tests.end_to_end.process import COMMAND, write_config
from tests.gateway.cli.test_init import files, wizard

LOCKS = "# Locks\n\n## A locked vault\n\nIf the vault is locked, run `tidepool unlock`.\n"
SUPPORT = {"base_config": "@builtin/support", "knowledge": [{"path": "docs"}]}
INIT = ("init", "--provider=echo", "--platform=none")


@pytest.fixture
def docs(tmp_path):
    (folder := tmp_path / "docs").mkdir()
    (folder / "locks.md").write_text(LOCKS)
    return folder


@pytest.fixture
def configure(tmp_path):
    def write(**creatures):
        for name, keys in creatures.items():
            (tmp_path / f"{name}.yaml").write_text(json.dumps(keys))
        write_config(tmp_path, creatures={name: f"{name}.yaml" for name in creatures})

    return write


async def data(kt, *arguments, code=0):
    result = await kt("knowledge", *arguments, "--json")
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


async def test_sync_indexes_and_lists_what_was_left_out(kt, docs, configure):
    configure(help=SUPPORT)
    (docs / "broken.txt").write_bytes(bytes(range(32)) * 9)
    (docs / "setup.py").write_text("")
    assert "not indexed yet" in (await kt("knowledge", "status")).stdout
    assert "not indexed yet" in (await kt("knowledge", "search", "vault")).stderr

    synced = await kt("knowledge", "sync")
    assert (synced.exit_code, synced.stderr) == (0, "")
    assert "not read in full: broken.txt: " in synced.stdout and "skipped: 1 .py" in synced.stdout
    [source] = await data(kt, "status")
    assert (source["creature"], source["source"], source["pages"]) == ("help", str(docs), 1)
    assert [page["location"] for page in source["unread"]] == ["broken.txt"]

    for file in docs.iterdir():
        file.unlink()
    [source] = await data(kt, "sync")
    assert (source["pages"], source["unread"], source["skipped"]) == (0, [], "")


async def test_search_says_whether_its_passages_would_be_brought(kt, docs, configure):
    configure(help=SUPPORT | {"knowledge": [{"path": "docs", "url": "https://x.example/{stem}"}]})
    await data(kt, "sync")
    [good] = await data(kt, "search", "the vault", "is locked")
    assert good["brought_unasked"] and "tidepool unlock" in good["passages"][0]["text"]
    assert good["passages"][0]["url"] == "https://x.example/locks#a-locked-vault"
    weak = await kt("knowledge", "search", "Which gymnast won the Olympic vault medal in Paris?")
    assert "too weakly" in weak.stdout and "tidepool unlock" in weak.stdout
    assert (await kt("knowledge", "search", "bananas")).stdout == "help: Nothing was found.\n"


async def test_a_terminal_gets_a_bar_and_none_of_a_documents_controls(kt, docs, configure):
    configure(help=SUPPORT)
    (docs / "odd\x1b]0;x\x07\rname.md").write_text("Otters \u202eswim.")
    (docs / "odd.\x07").write_text("")
    synced = await kt("knowledge", "sync", env={"TTY_COMPATIBLE": "1", "TERM": "xterm"})
    assert "2/2" in synced.stderr
    shown = synced.stdout + (await kt("knowledge", "search", "otters")).stdout
    assert "odd ]0;x  name.md" in shown and "swim" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


async def test_a_source_that_fails_fails_sync_but_not_the_others(kt, docs, configure, model):
    site = {"site": f"{model.url}/sitemap.xml"}  # The emulator's address is not public.
    configure(help=SUPPORT | {"knowledge": [site, {"path": "docs"}]})
    failed, read = await data(kt, "sync", code=1)
    assert "allow_private" in failed["problem"] and read["pages"] == 1
    assert f"failed: {failed['problem']}" in (await kt("knowledge", "status")).stdout


@pytest.mark.slow
async def test_sub_agents_and_team_members_are_included(kt, docs, configure):
    Path("help").mkdir()
    Path("help/config.yaml").write_text("base_config: ../help.yaml")
    members = [{"name": "front", "config": "./help.yaml"}, {"name": "back"}]
    configure(help=SUPPORT, boss={"subagents": ["./help"]}, team={"creatures": members}, plain={})
    names = [source["creature"] for source in await data(kt, "status")]
    assert names == ["help", "boss/help", "team/front"]
    assert [each["creature"] for each in await data(kt, "sync", "--creature=boss")] == ["boss/help"]
    for name, problem in {"plain": "`plain` has no knowledge", "halp": "mean `help`"}.items():
        result = await kt("knowledge", "status", "--creature", name)
        assert result.exit_code == 2 and problem in result.stderr
    configure(plain={})
    assert "no creature has knowledge" in (await kt("knowledge", "sync")).stderr


async def test_it_works_beside_a_running_gateway(kt, docs, world, model):
    await world.start(creatures=world.creature(knowledge=[{"path": str(docs)}]))
    (docs / "otters.md").write_text("Otters hold hands as they sleep.")
    [source] = await data(kt, "sync", "--config", str(world.folder / "gateway.yaml"))
    assert source["pages"] == 2
    await world.dm(world.ben, "How do otters sleep?")
    assert "hold hands" in json.dumps(model.requests[0].body)


async def test_init_makes_a_support_bot_beside_the_config(kt, docs):
    assert (await kt(*INIT, "--knowledge=docs", "--config=bot/gateway.yaml")).exit_code == 0
    checked = await kt("check", "--config=bot/gateway.yaml")
    assert "creature support: model default (echo); tools search_knowledge\n" in checked.stdout
    assert (await data(kt, "status", "--config=bot/gateway.yaml"))[0]["source"] == str(docs)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--creature=@builtin/support"], "needs a folder of documents (--knowledge)"),
        (["--knowledge=nowhere"], "no such folder"),
        (["--knowledge=.", "--creature=@builtin/coder"], "is for @builtin/support"),
        (["--knowledge=."], "support.yaml exists, so nothing was written"),
        (["--knowledge=.", "--config=support.yaml", "--force"], "is for the creature"),
    ],
)
async def test_init_writes_nothing_for_a_support_bot_that_cannot_be_made(kt, flags, problem):
    Path("support.yaml").write_text("mine")
    result = await kt(*INIT, *flags)
    assert result.exit_code == 2 and problem in result.stderr
    assert files() == {"support.yaml": b"mine"}


@pytest.mark.slow
async def test_init_asks_for_the_folder_and_its_bot_cites_in_the_terminal(tmp_path, docs):
    async with wizard(tmp_path, *INIT[1:]) as terminal:
        await terminal.answer("Folder of documents", "dcos")
        await terminal.answer("Folder of documents", "docs")
    written = yaml.safe_load((tmp_path / "support.yaml").read_text())
    assert written["knowledge"] == [{"path": "./docs"}]
    # The `echo` model repeats the question, and so cites the first passage.
    command, question = [COMMAND, "run", "support.yaml"], b"Is the vault locked? [1]\n"
    answered = await anyio.run_process(command, input=question, cwd=tmp_path)
    assert "Sources:\n- [1] Locks › A locked vault" in answered.stdout.decode()
