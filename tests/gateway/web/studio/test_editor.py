"""Editing a creature as a draft, publishing it, and its versions."""

import html
import re
import shutil

import pytest
import yaml

from kt_engine.errors import ConfigError
from kt_engine.packages.installer import install, update
from kt_engine.packages.lookup import get_package
from kt_engine.util.text import keep_secret
from kt_gateway.members import admin_password
from kt_gateway.members.audit import AuditLog
from kt_gateway.review.editing import publishing
from kt_gateway.review.editing.config_entry import with_creature
from tests.databases import require_sqlite
from tests.engine.packages import making

CONFIG = "# Keep this comment.\ndescription: ${DESK:-A desk}\nsystem_prompt_file: prompt.md\n"
PROMPT = "desk/prompt.md"
BOX = r'(?s)<textarea [^>]*name="(.*?)" data-base="(.*?)".*?>\n(.*?)</textarea>'


class Editor:
    """One window of the editor. It sends what the page's script does."""

    def __init__(self, studio, creature="worker"):
        self.studio, self.path = studio, f"/creatures/{creature}"

    async def open(self):
        self.page = await self.studio.page(f"{self.path}/edit")
        self.revision = re.search(r'data-revision="(.*?)"', self.page.source)[1]
        boxes = re.findall(BOX, self.page.source)
        self.files = {n: {"base": base, "text": html.unescape(text)} for n, base, text in boxes}
        return self

    async def type(self, name, text, status=200):
        files = self.files | {name: self.files.get(name, {}) | {"text": text}}
        saved = await self.studio.post(
            f"{self.path}/draft", status, revision=self.revision, files=files
        )
        return await self.open() if status == 200 else saved["error"]["message"]

    async def publish(self, status=200):
        done = await self.studio.post(f"{self.path}/draft/publish", status, revision=self.revision)
        return done.get("error", {}).get("message")


@pytest.fixture
def desk(world):
    (folder := world.folder / "desk").mkdir()
    (folder / "config.yaml").write_text(CONFIG)
    (folder / "prompt.md").write_text("Be long.\n")
    return folder


async def editing(studio, creature="desk", **sections):
    await studio.start(creatures={"worker": creature}, watch_files=False, **sections)
    return await Editor(studio).open()


async def prompt_in_use(studio):
    await studio.world.dm(studio.world.ben, "Hello")
    return studio.world.model.requests[-1].system


def live_version(world):
    return world.gateway.services.engine.creatures["worker"].version.id


@pytest.mark.slow
async def test_a_draft_is_checked_published_and_undone_and_each_version_has_its_figures(
    studio, world, desk
):
    editor, first = await editing(studio), live_version(world)
    assert list(editor.files) == [PROMPT, "desk/config.yaml"]
    await editor.type(PROMPT, "Be brief.\n")
    await editor.type("desk/config.yaml", CONFIG + "max_iteration: 3\n")
    assert re.search(r" desk/config.yaml:4: .*max_iterations", editor.page.text)
    assert "disabled" in editor.page.control("Publish")
    assert "max_iteration" in await editor.publish(400)

    await editor.type("desk/config.yaml", CONFIG + "max_iterations: 3\n")
    assert "-Be long. +Be brief." in editor.page.text
    assert (await prompt_in_use(studio)).startswith("Be long.")
    [(session,)] = await world.store.database.query("SELECT id FROM sessions")
    await studio.post(f"/api/sessions/{session}/feedback", rating="down")
    assert await studio.press(editor.page, "Publish") == 200
    assert (desk / "config.yaml").read_text() == CONFIG + "max_iterations: 3\n"
    assert (await prompt_in_use(studio)).startswith("Be brief.")
    assert (await editor.open()).revision == ""

    second = live_version(world)
    await prompt_in_use(studio)
    transcript = await studio.page(f"/sessions/{session}")
    assert re.findall(r"answers as version (\w+)", transcript.text) == [second]
    page = await studio.page("/creatures/worker")
    assert re.search(rf"{second} .* – 0 of 2 turns .* live {first} .* 👎 1 0 of 1 turn ", page.text)

    assert await studio.press(page, "Go back") == 200
    assert (desk / "config.yaml").read_text() == CONFIG
    assert (await prompt_in_use(studio)).startswith("Be long.")
    assert live_version(world) == first
    assert [(r.action, r.outcome) for r in await AuditLog(world.store).latest(2)] == [
        (f"POST /creatures/worker/versions/{first}/restore", "done"),
        ("POST /creatures/worker/draft/publish", "done"),
    ]


@pytest.mark.slow
async def test_no_edit_on_disk_or_in_another_window_is_overwritten(studio, world, desk):
    editor, first = await editing(studio), live_version(world)
    other = await Editor(studio).open()
    (desk / "prompt.md").write_text("Edited on disk.\n")  # before the first key is pressed
    await editor.type(PROMPT, "Be brief.\n")
    assert "another window" in await other.type(PROMPT, "Mine.", 409)
    assert "changed on disk" in editor.page.text
    assert "changed on disk" in await editor.publish(409)
    assert (desk / "prompt.md").read_text() == "Edited on disk.\n"

    editor.files[PROMPT]["base"] = editor.page.control("I have merged it")["data-base"]
    await editor.type(PROMPT, "Both.\n")
    (desk / "config.yaml").write_text(config := CONFIG + "# The draft leaves this file alone.\n")
    await editor.publish()
    assert (desk / "config.yaml").read_text() == config

    (desk / "prompt.md").write_text("Never loaded.\n")
    await studio.post(f"/creatures/worker/versions/{first}/restore", 409)
    assert (desk / "config.yaml").read_text() == config
    await world.gateway.reloader.reload()  # That makes it a version, which is kept.
    on_disk = live_version(world)
    await studio.post(f"/creatures/worker/versions/{first}/restore")
    await studio.post(f"/creatures/worker/versions/{on_disk}/restore")
    assert (desk / "prompt.md").read_text() == "Never loaded.\n"


async def test_a_file_keeps_its_encoding_mode_and_secrets_and_only_its_own_can_be_edited(
    studio, world, desk
):
    keep_secret("a-secret-in-the-prompt")
    text = "\n</textarea> é a-secret-in-the-prompt\n"
    (file := desk / "prompt.md").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    file.chmod(0o640)
    editor = await editing(studio)
    assert editor.files[PROMPT]["text"] == text
    assert "none of worker's files" in await editor.type("gateway.yaml", "", 400)
    assert (await editor.type(PROMPT, text + "More\n")).revision
    assert not (await editor.type(PROMPT, text)).revision

    await editor.type(PROMPT, text + "More\n")
    for sql in ("SELECT body FROM drafts", "SELECT texts FROM creature_versions"):
        [(stored,)] = await world.store.database.query(sql)
        assert "a-secret" not in stored
    await editor.publish()
    assert file.read_bytes() == (text + "More\n").replace("\n", "\r\n").encode("utf-16")
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.slow
async def test_a_built_in_is_extended_and_a_new_creature_is_made_from_one(studio, world):
    builtin = get_package("builtin").root / "assistant" / "prompts" / "system.md"
    original = builtin.read_text()
    editor, first = await editing(studio, "@builtin/assistant"), live_version(world)
    config = world.folder / "gateway.yaml"
    config.write_text(before := "# The operator's comment\n" + config.read_text())
    await editor.type("creatures/worker/prompt.md", "Answer in French.")
    await editor.publish()
    assert config.read_text() == before.replace("'@builtin/assistant'", '"./creatures/worker"')
    prompt = await prompt_in_use(studio)
    assert prompt.startswith(original[:20])
    assert "Answer in French." in prompt
    assert builtin.read_text() == original

    await studio.post(f"/creatures/worker/versions/{first}/restore")
    assert "French" not in await prompt_in_use(studio)
    assert "creatures/worker-2/prompt.md" in (await editor.open()).files

    await studio.post("/creatures", 409, name="worker", base="@builtin/assistant")
    await studio.post("/creatures", 400, name="../up", base="@builtin/assistant")
    await studio.post("/creatures", name="docs", base="@builtin/support")
    assert "docs draft It is not published" in (await studio.page("/creatures")).text
    new, name = await Editor(studio, "docs").open(), "creatures/docs/config.yaml"
    assert "needs documents" in new.page.text
    (world.folder / "manual").mkdir()
    await new.type(name, new.files[name]["text"] + "knowledge: [{path: ../../manual}]\n")
    await new.publish()
    assert list(world.gateway.services.engine.creatures) == ["worker", "docs"]


@pytest.mark.parametrize("failing", ["write", "reload"])
async def test_a_publish_that_fails_leaves_the_files_and_the_draft(
    studio, world, monkeypatch, failing
):
    editor = await editing(studio, "@builtin/assistant")
    before, write = (world.folder / "gateway.yaml").read_bytes(), publishing.write_whole

    def write_whole(file, *more):
        if file.name == "gateway.yaml":
            raise OSError(30, "Read-only file system")
        write(file, *more)

    async def open_accounts(*_):
        raise ConfigError("an account is at fault")

    if failing == "write":
        monkeypatch.setattr(publishing, "write_whole", write_whole)
    else:
        monkeypatch.setattr("kt_gateway.app.reloading.open_accounts", open_accounts)
    await editor.type("creatures/worker/prompt.md", "Answer in French.")
    assert re.search("Read-only file system|an account is at fault", await editor.publish(400))
    assert (world.folder / "gateway.yaml").read_bytes() == before
    assert not (world.folder / "creatures").exists()
    monkeypatch.undo()
    await editor.publish()


async def test_the_editor_shows_and_saves_nothing_without_the_admin_password(studio, world, desk):
    editor = await editing(studio)
    await editor.type(PROMPT, "Be brief.\n")
    await admin_password.change(world.store.database, "the admin password")
    locked = await studio.page("/creatures/worker/edit")
    assert locked.control("Unlock")
    assert "Be brief" not in locked.source
    for action in ("draft", "draft/chat", "draft/publish"):
        async with studio.request("POST", f"/creatures/worker/{action}") as refused:
            assert (refused.status, "admin password" in await refused.text()) == (403, True)


@pytest.mark.slow
async def test_a_draft_outlasts_a_restart_and_a_move_but_not_its_key(studio, world, desk):
    require_sqlite("the database moves with the folder")
    editor, first = await editing(studio), live_version(world)
    await editor.type(PROMPT, "Be brief.\n")
    await world.stop()
    world.folder = shutil.copytree(world.folder, world.folder / "moved")
    editor = await editing(studio)
    await editor.publish()
    assert (world.folder / PROMPT).read_text() == "Be brief.\n"
    assert (desk / "prompt.md").read_text() == "Be long.\n"

    await (await editor.open()).type(PROMPT, "Lost.\n")
    world.gateway.services.folder.key_file.unlink()
    editor = await editing(studio)
    refused = await studio.post(f"/creatures/worker/versions/{first}/restore", 404)
    assert "key is lost" in refused["error"]["message"]
    assert editor.files[PROMPT]["text"] == "Be brief.\n"
    second = live_version(world)
    await (await editor.type(PROMPT, "Anew.\n")).publish()
    await studio.post(f"/creatures/worker/versions/{second}/restore")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# note\ntimezone: ${ZONE:-UTC}",
        "creatures:  # note\ntimezone: UTC\n",
        "creatures: {}  # note\n",
        "creatures:\n    assistant: '@builtin/assistant'  # note\n\ntimezone: UTC\n",
        "creatures:\r\n  assistant: x  # é 😀 note",
        "creatures: {assistant: x, }  # note\n",
        '{"timezone": "UTC"}',
        '{"creatures": {"assistant": "x"}}',
    ],
)
def test_a_creature_is_added_last_to_the_config_however_that_is_written(tmp_path, text):
    (file := tmp_path / "gateway.yaml").write_text(text)
    edited = with_creature(file, "new", None, "./new")
    after = yaml.safe_load(edited)
    assert list(after.pop("creatures")) == ["assistant", "new"]
    assert after == {k: v for k, v in (yaml.safe_load(text) or {}).items() if k != "creatures"}
    assert edited.count("note") == text.count("note")


@pytest.mark.parametrize(
    "text",
    [
        "timezone: UTC\t\t# note\ncreatures:\t\n  a:\tOLD \t\n",
        "creatures:\n\u00a0\u00a0a:\u00a0OLD\n",
        "creatures: {b: why?, a: OLD}",
    ],
)
def test_a_config_that_was_pasted_or_typed_with_tabs_keeps_all_but_the_entry(tmp_path, text):
    (file := tmp_path / "gateway.yaml").write_text(text)
    assert with_creature(file, "a", "OLD", "./a") == text.replace("OLD", '"./a"')


def test_an_entry_that_others_refer_to_is_not_edited(tmp_path):
    (file := tmp_path / "gateway.yaml").write_text("creatures:\n  a: &both x\n  b: *both\n")
    with pytest.raises(ConfigError, match="cannot edit `creatures`"):
        with_creature(file, "a", "x", "./a")


async def test_an_edit_after_an_update_of_the_package_is_not_lost(studio, tmp_path):
    files = {"clerk/config.yaml": "system_prompt_file: prompt.md", "clerk/prompt.md": "One."}
    install(str(making.write(tmp_path / "desk", files)), making.never)
    editor = await editing(studio, "@desk/clerk")
    making.write(tmp_path / "desk", {"clerk/prompt.md": "Two."})
    update("desk", making.never)
    await editor.open()
    [prompt] = [name for name in editor.files if name.endswith("prompt.md")]
    await editor.type(prompt, "Answer in French.")
    await editor.publish()
    assert "French" in await prompt_in_use(studio)
