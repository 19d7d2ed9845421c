"""A creature's draft: changes to its files, which stay in the database until they are published."""

import asyncio
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from kt_engine.config.files import overlaid
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_engine.models.catalog import Models
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.vault import VaultKey
from kt_engine.util.text import Text
from kt_gateway.config.load import Config
from kt_gateway.core.services import Services
from kt_gateway.db.drafts import DraftTable
from kt_gateway.review.editing.files import digest, extension, on_disk, own_texts

_KEY = VaultKey("gateway", "editor", "draft")  # It names no creature, which may be renamed.
_STALE = "the draft has been changed in another window. Copy what you need, and reload this page"


class DraftFile(BaseModel, frozen=True):
    text: Text
    base: str = ""
    """The digest of the file that the text was made from. It is blank for a new file."""

    def would_overwrite(self, present: str | None) -> bool:
        """Whether the file's present text holds a change that someone else has made since."""
        return digest(present) not in (self.base, digest(self.text))


class Changes(BaseModel, frozen=True):
    reference: str
    """How the config is to name the creature."""
    replaces: str | None
    """How the config named it when the draft was begun. None for a new creature."""
    files: dict[str, DraftFile] = {}


@dataclass(frozen=True, slots=True)
class CreatureDraft:
    creature: str
    changes: Changes
    revision: str = ""
    """It is new with each save, and blank if the draft is not stored."""

    def texts(self, folder: Path) -> dict[Path, str]:
        return {folder / name: edit.text for name, edit in self.changes.files.items()}

    @contextmanager
    def applied(self, config: Config) -> Iterator[Config]:
        """Yields a config with this creature alone, whose files read as the draft has them."""
        with overlaid(self.texts(config.folder)):
            yield replace(config, creatures={self.creature: self.changes.reference})

    def load(self, services: Services, models: Models) -> Creature:
        """Call this in a thread. It raises `ConfigError` if the draft is faulty."""
        with self.applied(services.config) as config:
            return services.load_creatures(config, models)[self.creature]


class Drafts:
    """Begins, saves and discards drafts. A write names the revision that it expects to find."""

    def __init__(self, services: Services) -> None:
        self._config, self._live = services.config, services.engine.creatures
        self._database, self._vault = services.store.database, services.connections.vault
        self._table = DraftTable(self._database)

    async def names(self) -> list[str]:
        return await self._table.creatures()

    async def get(self, creature: str) -> CreatureDraft | None:
        if not (row := await self._table.get(creature)):
            return None
        revision, body = row
        if text := self._vault.decrypt(_KEY, body):
            return CreatureDraft(creature, Changes.model_validate_json(text), revision)
        return None

    async def require(self, creature: str, revision: str | None = None) -> CreatureDraft:
        if not (draft := await self.get(creature)):
            raise NotFoundError(f"`{creature}` has no draft. Make one with Edit, in Studio")
        if revision not in (None, draft.revision):
            raise ConflictError(_STALE)
        return draft

    async def open(self, creature: str) -> CreatureDraft:
        """Returns the stored draft, or else a new one that is not yet stored."""
        if draft := await self.get(creature):
            return draft
        if not (live := self._live.get(creature)):
            raise NotFoundError(f"there is no creature `{creature}`")
        reference = self._config.creatures[creature]
        if await asyncio.to_thread(self._own_files, creature):
            return CreatureDraft(creature, Changes(reference=reference, replaces=reference))
        if live.team:
            raise InvalidRequestError(
                f"{reference} is a package's team, and a team cannot be extended."
                " To edit it, copy its folder, and name the copy in the config"
            )
        return self._extending(creature, reference)

    async def create(self, creature: str, base: str) -> None:
        """Begins a new creature, which exists only as a draft until it is published."""
        if not re.fullmatch(r"[\w-]{1,64}", creature):
            raise InvalidRequestError("name it with up to 64 letters, digits, _ and -")
        if creature in self._config.creatures or await self.get(creature):
            raise ConflictError(f"there is already a creature `{creature}`. Choose another name")
        await self._store(self._extending(creature, base))

    def editable(self, draft: CreatureDraft) -> dict[str, DraftFile]:
        """Returns the draft's files, with the creature's others as they now are on disk."""
        changes = draft.changes
        names = self._own_files(draft.creature) if changes.reference == changes.replaces else []
        texts = {name: on_disk(self._config.folder / name) for name in names}
        same = {
            n: DraftFile(text=text, base=digest(text))
            for n, text in texts.items()
            if text is not None
        }
        return same | changes.files

    async def save(self, creature: str, revision: str, files: Mapping[str, DraftFile]) -> str:
        """Returns the new revision. If the files are as they began, no draft is left."""
        if (draft := await self.open(creature)).revision != revision:
            raise ConflictError(_STALE)
        changed = {name: edit for name, edit in files.items() if digest(edit.text) != edit.base}
        if unknown := changed.keys() - await asyncio.to_thread(self.editable, draft):
            raise InvalidRequestError(f"{min(unknown)} is none of {creature}'s files")
        untouched = {name: edit for name, edit in draft.changes.files.items() if name not in files}
        changes = draft.changes.model_copy(update={"files": untouched | changed})
        if changes.files:
            return await self._store(replace(draft, changes=changes))
        if revision:
            await self.discard(creature, revision)
        return ""

    async def discard(self, creature: str, revision: str) -> None:
        await self._commit(self._table.delete(creature, revision))

    def _own_files(self, creature: str) -> list[str]:
        version = live.version if (live := self._live.get(creature)) else None
        return list(own_texts(version, self._config.folder)) if version else []

    def _extending(self, creature: str, base: str) -> CreatureDraft:
        if not self._config.file:
            raise InvalidRequestError(
                "this gateway has no gateway.yaml, in which a creature of your own is named."
                " Run `kt-gateway init`, and start it again"
            )
        reference, texts = extension(creature, base, self._config.folder)
        files = {name: DraftFile(text=text) for name, text in texts.items()}
        replaces = self._config.creatures.get(creature)
        return CreatureDraft(creature, Changes(reference=reference, replaces=replaces, files=files))

    async def _store(self, draft: CreatureDraft) -> str:
        expected, revision = draft.revision, secrets.token_hex(8)
        if (row := await self._table.get(draft.creature)) and not self._vault.decrypt(_KEY, row[1]):
            expected = row[0]  # A draft whose key is lost gives way to the new one.
        body = self._vault.encrypt(_KEY, draft.changes.model_dump_json())
        await self._commit(self._table.put(draft.creature, expected, revision, body))
        return revision

    async def _commit(self, statement: Statement) -> None:
        try:
            await self._database.commit(statement)
        except GuardError:
            raise ConflictError(_STALE) from None
