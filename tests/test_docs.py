"""The manual's examples work, its links lead somewhere, and it leaves no tool or command out.

Keys and flags are in the generated pages, which `tests/reference/` checks.

A code block whose first line is a comment with a path is that file, for the examples on all pages.
"""

import asyncio
import json
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import yaml

import kt_engine as kt
from kt_engine.loader.compat.tool_names import built_in_tools
from kt_engine.testing import load_cases
from kt_gateway.chat.commands.registry import COMMANDS, MENU, Command
from kt_gateway.cli.reports.check import check_creature, check_gateway
from kt_gateway.config.schema import Settings
from tests.emulators.embeddings import require
from tests.emulators.models import calls
from tests.end_to_end.process import Process, write_config
from tests.engine.harness import settings_of
from tests.manual import DOCS, FENCE, FILE_NAME, PAGES, ROOT, TOKENS, blocks, page_named, read
from tests.reference.markdown import anchor


def prose(page):
    return FENCE.sub("", read(page))


MANUAL = "\n".join(read(page) for page in PAGES if page.is_relative_to(DOCS))
ARCHITECTURE = page_named("architecture.md")
SOURCES = {f"kt_{top}": ROOT / top / f"kt_{top}" for top in ("engine", "adapters", "gateway")}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"), 1)
    ],
)
def test_a_yaml_example_loads(text, examples, monkeypatch):
    if "@builtin/analyst" in text:
        require(find_spec("pandas"), "the `analysis` extra")
    monkeypatch.chdir(examples)
    monkeypatch.syspath_prepend(examples)
    for variable in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(variable, TOKENS.get(variable, "value-from-the-manual"))
    if "/evals/" in text.partition("\n")[0]:
        assert load_cases(FILE_NAME.match(text)[1])
    elif yaml.safe_load(text).keys() <= Settings.model_fields.keys():
        (examples / "gateway.yaml").write_text(text, encoding="utf-8")
        check_gateway(None)
    else:
        name = FILE_NAME.match(text)
        (file := examples / (name[1] if name else "config.yaml")).write_text(text, encoding="utf-8")
        check_creature(str(file), None)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["library.md", "teams.md"])
def test_the_library_examples_print_what_the_page_says(examples, name):
    page = page_named(name)
    for code, output in zip(blocks(page, "python"), blocks(page, "text"), strict=True):
        command = [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=examples, capture_output=True, text=True, timeout=60)
        assert (done.stdout.strip(), done.stderr) == (output.strip(), "")


async def test_the_example_plugin_blocks_what_it_says(examples, model):
    model.script(calls("write", path="a.lock", content=""), calls("write", path="a", content=""))
    agent = await kt.Agent.build(examples / "guarded", models=settings_of(model), pwd=examples)
    async with agent:
        assert [use.outcome for use in (await agent.run("go")).tool_calls] == ["denied", "ok"]


@pytest.mark.slow
async def test_the_example_adapter_is_found_by_its_entry_point_and_answers(examples):
    assert len(read(examples / "kt_lines.py").splitlines()) < 80
    heard = asyncio.Queue()

    async def chat_server(reader, writer):
        try:
            heard.put_nowait(json.loads(await reader.readline()))
            for event in ({"welcome": "bot"}, {"id": "1", "from": "ana", "text": "hello"}):
                writer.write(json.dumps(event).encode() + b"\n")
            async for line in reader:
                heard.put_nowait(json.loads(line))
        finally:
            writer.close()

    async with await asyncio.start_server(chat_server, "127.0.0.1", 0) as server:
        [config] = map(yaml.safe_load, blocks(page_named("adapters.md"), "yaml"))
        config["platforms"]["lines"]["port"] = server.sockets[0].getsockname()[1]
        write_config(examples, **config)
        env = {"PYTHONPATH": str(examples), "LINES_TOKEN": "open-sesame"}
        async with Process(examples, env=env) as gateway, asyncio.timeout(20):
            login, ack, reply = [await heard.get() for _ in range(3)]
    assert (login, ack) == ({"login": "open-sesame"}, {"ack": "1"})
    assert (reply["to"], reply["text"]) == ("ana", "You said: hello")
    assert "Traceback" not in gateway.output


async def test_the_example_command_passes_the_example_test(examples, world, monkeypatch):
    module = runpy.run_path(examples / "gateway/kt_gateway/chat/commands/whoami.py")
    _, entry, test = [code for code in blocks(ARCHITECTURE, "python") if "whoami" in code]
    names = {"Command": Command, "whoami": SimpleNamespace(**module)}
    exec(f"entries = {{{entry}}}\n{test}", names)
    monkeypatch.setitem(COMMANDS, "whoami", names["entries"]["whoami"])
    await names["test_whoami_gives_the_askers_id"](world)


def test_the_files_that_the_manual_names_exist():
    paths = re.findall(r"`((?:kt_\w+|tests|deploy)/[\w./-]*)`", "\n".join(map(prose, PAGES)))
    folders = [ROOT, *(source.parent for source in SOURCES.values())]
    assert len(paths) > 50
    assert [path for path in paths if not any((top / path).exists() for top in folders)] == []


def test_the_architecture_names_only_classes_and_methods_that_exist():
    code = "\n".join(read(file) for source in SOURCES.values() for file in source.rglob("*.py"))
    classes = re.findall(r"(?ms)^class (\w+)(.*?)(?=^[^\s)]|\Z)", code)
    members = {(name, own) for name, body in classes for own in re.findall(r"(\w+)[(:]", body)}
    named = re.findall(r"`([A-Z]\w+)\.(\w+)`", prose(ARCHITECTURE))
    assert len(named) > 15
    assert [".".join(pair) for pair in named if pair not in members] == []
    placed = re.findall(r"`(\w+)[\w.]*`\s\(`(kt_\w+)/([\w/]+\.py)`\)", prose(ARCHITECTURE))
    for name, package, path in placed:
        assert re.search(rf"(?m)(def |class |^){name}\b", read(SOURCES[package] / path)), name


def test_every_tool_and_chat_command_is_explained():
    code = " ".join(re.findall(r"`+([^`]+)`+", MANUAL))
    wanted = {*built_in_tools(), *(f"/{name}" for name in MENU)}
    missing = sorted(name for name in wanted if not re.search(rf"(?<!\w){name}\b", code))
    assert not missing, ", ".join(missing)


def anchors(page):
    return set(map(anchor, re.findall(r"(?m)^#+ (.*)", prose(page))))


def test_relative_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *sorted(DOCS.rglob("*.md"))]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
            path, _, heading = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (heading and heading not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    pages = [page.relative_to(ROOT) for page in (*DOCS.glob("*.md"), *DOCS.glob("*/*.md"))]
    assert [page for page in pages if f"({page.as_posix()})" not in read(ROOT / "README.md")] == []
