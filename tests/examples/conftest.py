"""Sets an example up as its page says: copy the folder, fill in `.env`, and serve."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.examples.helpers import EXAMPLES


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


@pytest.fixture
async def serve(world, tmp_path, monkeypatch):
    """All that it changes in the example is where its APIs are, and the gateway's port."""
    activated = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("PATH", activated)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    world.folder = tmp_path / "copy"
    variables, copied = {}, set()

    async def serve(name, speech_url=None, **values):
        shutil.copytree(EXAMPLES / name, world.folder)
        model = world.model.config()
        variables.update(
            KT_MODEL=model["model"],
            OPENAI_API_KEY=model["api_key"],
            OPENAI_BASE_URL=model["base_url"],
            OWNER_ID=world.owner,
            **values,
        )
        _fill_in(world.folder, variables)
        urls = {key: url for key, url in world.chat.config().items() if key.endswith("_url")}
        sections = {f"  {world.chat.type}": urls}
        if speech_url:
            sections["transcription"] = {"base_url": speech_url}
        _add_keys(world.folder / "gateway.yaml", sections)
        copied.update(files_in(world.folder))
        await world.start()
        assert world.gateway.services.config.warnings == []

    yield serve
    await world.stop()
    assert files_in(world.folder) == copied, "it must leave nothing in its folder"


def _fill_in(folder, variables):
    text = (folder / ".env.example").read_text()
    for name, value in variables.items():
        assert f"\n{name}=\n" in text, f".env.example does not ask for {name}"
        text = text.replace(f"\n{name}=\n", f"\n{name}={value}\n")
    (folder / ".env").write_text(text)


def _add_keys(file, sections):
    text = file.read_text()
    for heading, keys in sections.items():
        indent = " " * (heading.count(" ") + 2)
        lines = "".join(f"{indent}{key}: {value}\n" for key, value in keys.items())
        assert f"\n{heading}:\n" in text
        text = text.replace(f"\n{heading}:\n", f"\n{heading}:\n{lines}")
    file.write_text(text + "http: {port: 0}\n")
