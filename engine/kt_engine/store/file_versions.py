"""The version of each file that a session last read or wrote."""

from collections.abc import Mapping
from dataclasses import dataclass

from kt_engine.session.parties import SessionId
from kt_engine.store.database import Database, Statement


@dataclass(frozen=True, slots=True)
class FileVersions:
    _database: Database
    _session: SessionId

    async def read(self) -> dict[str, str]:
        sql = "SELECT path, version FROM file_versions WHERE session = ?"
        return dict(await self._database.query(sql, self._session))

    async def save(self, versions: Mapping[str, str]) -> None:
        sql = (
            "INSERT INTO file_versions SELECT id, ?, ? FROM sessions WHERE id = ?"
            " ON CONFLICT (session, path) DO UPDATE SET version = excluded.version"
        )
        if puts := [Statement(sql, [*entry, self._session]) for entry in versions.items()]:
            await self._database.commit(*puts)

    async def is_known_to_another(self, path: str, version: str) -> bool:
        """Whether another session of the same audience has read or written this version."""
        rows = await self._database.query(
            "SELECT 1 FROM sessions own"
            " JOIN sessions other ON other.audience_id = own.audience_id AND other.id <> own.id"
            " JOIN file_versions known ON known.session = other.id"
            " WHERE own.id = ? AND known.path = ? AND known.version = ? LIMIT 1",
            self._session,
            path,
            version,
        )
        return bool(rows)
