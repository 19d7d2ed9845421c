"""The keys by which a webhook's deliveries are known to belong to one session."""

import hashlib
from collections.abc import Iterable

from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.database import Database, Statement, placeholders


class Correlations:
    """Finds and records the session of one delivery's words."""

    def __init__(
        self,
        database: Database,
        source: PrincipalId,
        creature: str,
        audience: Audience,
        words: Iterable[str],
    ) -> None:
        self._database = database
        self._source = source
        self._keys = list({_hashed(f"{source} {word}") for word in words})
        self._oldest = Statement(
            "SELECT id FROM correlations JOIN sessions ON id = session"
            f" WHERE key IN ({placeholders(self._keys)}) AND creature = ? AND audience_id = ?"
            " ORDER BY created_at, id LIMIT 1",
            [*self._keys, creature, audience.id],
        )

    async def session(self) -> SessionId | None:
        """Returns the oldest that has any of the words, and still suits the webhook's config."""
        rows = await self._database.query(self._oldest.sql, *self._oldest.values)
        return rows[0][0] if rows else None

    def unchanged(self, found: SessionId | None) -> Statement:
        """A guard that fails if another delivery has changed what `session` returned."""
        return Statement(
            f"SELECT 1 WHERE COALESCE(({self._oldest.sql}), '') = ?",
            [*self._oldest.values, found or ""],
            guard=True,
            lock=f"correlations {self._source}",
        )

    def assign(self, session: SessionId) -> Statement:
        return Statement(
            f"INSERT INTO correlations VALUES {', '.join(['(?, ?)'] * len(self._keys))}"
            " ON CONFLICT (key) DO UPDATE SET session = excluded.session",
            [value for key in self._keys for value in (key, session)],
        )


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
