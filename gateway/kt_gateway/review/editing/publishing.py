"""Writes a draft to the creature's files and reloads. If either fails, the files are put back."""

import asyncio
import stat
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from kt_engine.config.files import encoded_like, overlaid
from kt_engine.errors import ConfigError, ConflictError
from kt_engine.util.atomic_write import write_whole
from kt_gateway.config.load import Config
from kt_gateway.core.services import Services
from kt_gateway.review.editing.config_entry import with_creature
from kt_gateway.review.editing.drafts import CreatureDraft, Drafts
from kt_gateway.review.editing.files import on_disk
from kt_gateway.review.editing.versions import draft_of_version


class Reloads(Protocol):
    async def check(self) -> None:
        """Raises what a reload would now fail with."""

    async def reload(self) -> str | None:
        """Returns why the old config is kept, if it is."""


class Publisher:
    """Makes a draft or an earlier version the live one."""

    def __init__(self, services: Services, reloader: Reloads) -> None:
        self._services = services
        self._reloader = reloader
        self._one_at_a_time = asyncio.Lock()

    async def publish(self, creature: str, revision: str) -> None:
        async with self._one_at_a_time:
            drafts = Drafts(self._services)
            await self._put_live(await drafts.require(creature, revision))
            with suppress(ConflictError):  # What was typed meanwhile stays a draft.
                await drafts.discard(creature, revision)

    async def go_back(self, creature: str, version: str) -> None:
        async with self._one_at_a_time:
            await self._put_live(await draft_of_version(self._services, creature, version))

    async def _put_live(self, draft: CreatureDraft) -> None:
        config = self._services.config
        with overlaid(await asyncio.to_thread(_new_texts, draft, config)):
            await self._reloader.check()
        with ExitStack() as undo:
            await asyncio.to_thread(_write, draft, config, undo)
            if problem := await self._reloader.reload():
                raise ConfigError(f"it could not be started, so the files are put back: {problem}")
            undo.pop_all()


def _new_texts(draft: CreatureDraft, config: Config) -> dict[Path, str]:
    changes, texts = draft.changes, draft.texts(config.folder)
    for name, edit in changes.files.items():
        if edit.would_overwrite(on_disk(config.folder / name)):
            raise ConflictError(
                f"{name} has been changed on disk, and that change would be lost."
                " Nothing was written. The editor shows the file as it now is"
            )
    if config.file:
        names = draft.creature, changes.replaces, changes.reference
        texts[config.file] = with_creature(config.file, *names)
    return {file: text for file, text in texts.items() if on_disk(file) != text}


def _write(draft: CreatureDraft, config: Config, undo: ExitStack) -> None:
    """The disk is read again here, since it may have changed during the check."""
    for file, text in _new_texts(draft, config).items():
        try:
            _replace(file, text, undo)
        except OSError as error:
            raise ConfigError(
                f"{file} cannot be written: {error.strerror}. Nothing was changed."
                " To publish from Studio, let the gateway write to that folder"
            ) from None


def _replace(file: Path, text: str, undo: ExitStack) -> None:
    for folder in reversed([each for each in file.parents if not each.exists()]):
        folder.mkdir()
        undo.callback(folder.rmdir)
    old = file.read_bytes() if file.exists() else None
    mode = 0o644 if old is None else stat.S_IMODE(file.stat().st_mode)
    write_whole(file, new := encoded_like(text, old or b""), mode)

    @undo.callback
    def put_back() -> None:
        if file.read_bytes() != new:  # Someone has edited it since.
            return
        if old is None:
            file.unlink()
        else:
            write_whole(file, old, mode)
