"""Each creature's draft, which is encrypted."""

from kt_engine.store.database import Database, Statement


class DraftTable:
    """Stores drafts. Each write is a guard that fails unless the revision is the one expected."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, creature: str) -> tuple[str, str] | None:
        """Returns the draft's revision and body."""
        sql = "SELECT revision, body FROM drafts WHERE creature = ?"
        rows = await self._database.query(sql, creature)
        return rows[0] if rows else None

    async def creatures(self) -> list[str]:
        rows = await self._database.query("SELECT creature FROM drafts ORDER BY creature")
        return [creature for (creature,) in rows]

    def put(self, creature: str, expected: str, revision: str, body: str) -> Statement:
        """`expected` is blank if there should be no draft yet."""
        return Statement(
            "INSERT INTO drafts VALUES (?, ?, ?) ON CONFLICT (creature) DO UPDATE"
            " SET revision = excluded.revision, body = excluded.body WHERE drafts.revision = ?",
            [creature, revision, body, expected],
            guard=True,
        )

    def delete(self, creature: str, expected: str) -> Statement:
        sql = "DELETE FROM drafts WHERE creature = ? AND revision = ?"
        return Statement(sql, [creature, expected], guard=True)
