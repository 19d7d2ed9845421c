"""The `context_files` plugin, and how far it reads."""

import pytest

import kt_engine as kt
from kt_engine.creature.context_files import ContextFiles, ContextFilesOptions
from kt_engine.creature.plugins import Plugins
from kt_engine.models.messages import Context
from kt_engine.models.model import ModelRequest, TextChunk
from kt_engine.tools.context import ModelCallContext
from tests.emulators.models import calls
from tests.engine.harness import settings_of
from tests.world import heard

PLUGIN = "plugins: [context_files]"


@pytest.fixture
def work(tmp_path):
    """A working folder within a repository, with an AGENTS.md in each and one above both."""
    work = tmp_path / "repo" / "app"
    work.mkdir(parents=True)
    (work.parent / ".git").mkdir()
    for folder, text in ((tmp_path, "OUTSIDE"), (work.parent, "Use tabs."), (work, "Run tox.")):
        (folder / "AGENTS.md").write_text(text)
    return work


@pytest.fixture
def shown(build, model, work):
    async def run(config=PLUGIN):
        async with await build(config, pwd=work) as agent:
            await agent.run("go")
        return heard(model.requests[-1])

    return run


async def test_the_coder_is_shown_its_repositorys_files_once_and_nothing_outside(model, work):
    (work / "CLAUDE.md").symlink_to("AGENTS.md")
    (work / ".cursorrules").symlink_to("../../AGENTS.md")
    (work.parent / "CLAUDE.md").write_text("Caf\xe9 rules.\r\n", encoding="utf-16")
    model.script(calls("explore", task="Look"))
    options = {"models": settings_of(model), "pwd": work}
    async with await kt.Agent.build("@builtin/coder", **options) as agent:
        await agent.run("go")
    for text in map(heard, model.requests[:2]):  # The second is the sub-agent's.
        assert [text.count(part) for part in ("Run tox.", "Use tabs.", "Caf\xe9 rules.")] == [1] * 3
        assert "OUTSIDE" not in text


async def test_with_no_repository_it_reads_the_working_folder_alone(shown, work):
    (work.parent / ".git").rmdir()
    assert "Run tox." in (text := await shown()) and "Use tabs." not in text


async def test_the_public_packs_entry_gets_ours_and_the_nearest_file_has_the_room(shown, report):
    config = """plugins:
    - {name: context_files, module: kt_biome.plugins.context_files, class: ContextFilesPlugin,
       options: {max_total_bytes: 11, walk_from: cwd, stop_at: filesystem_root}}"""
    text = await shown(config)
    assert "Run tox." in text and "Use\n[The rest of this file is left out.]" in text
    [warning] = report(config).skipped
    assert "stop_at: skipped" in warning


async def test_it_keeps_to_the_sandbox(shown, work):
    assert "Run" not in await shown("plugins: [context_files, {name: sandbox, fs_read: deny}]")
    text = await shown(f"plugins: [context_files, {{name: sandbox, fs_deny: {work}/AGENTS.md}}]")
    assert "Use tabs." in text and "Run tox." not in text


async def test_a_workspace_in_the_data_folder_is_no_part_of_the_operators_repository(work):
    (workspace := work / "workspace").mkdir()
    (workspace / "AGENTS.md").write_text("Mine.")
    plugin = ContextFiles(ContextFilesOptions(), hidden=(work,))
    context = ModelCallContext("c", None, None, None, workspace)
    [message] = await plugin.pre_llm_call([kt.UserMessage("go")], context)
    assert "Mine." in message.heading and "Use tabs." not in message.heading


async def test_the_files_count_in_the_estimate_of_a_request(work):
    (work / "AGENTS.md").write_text("Run tox. " * 1000)
    estimates = []

    class Listener:
        async def stream(self, request):
            estimates.append(request.estimate)
            yield TextChunk("ok")

    plugins = Plugins([ContextFiles(ContextFilesOptions(), hidden=())])
    model = plugins.around(Listener(), ModelCallContext("c", None, None, None, work))
    request = ModelRequest(Context(""), [kt.UserMessage("go")], estimate=100)
    assert [delta async for delta in model.stream(request)] == [TextChunk("ok")]
    assert 2400 < estimates[0] < 2700
