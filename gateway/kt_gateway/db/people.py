"""People, the platform users that are theirs, and the codes with which they pair and link."""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from kt_adapters import ChatId, UserId
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store.database import Database, Statement, placeholders
from kt_engine.store.listing import Listing
from kt_engine.store.notes import Notes
from kt_engine.store.store import Store
from kt_gateway.db.connections import disconnect
from kt_gateway.db.spending import BudgetKey, Spending, Spent

PAIRING_HOURS = 24
LINK_MINUTES = 10
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none that look alike
_RANKED = """
SELECT id FROM people LEFT JOIN (
    SELECT holder, SUM(usd) AS usd, SUM(tokens) AS tokens FROM spending
    WHERE scope = 'per_user' AND day BETWEEN ? AND ? GROUP BY holder
) spent ON holder = id
WHERE merged_into IS NULL
ORDER BY COALESCE(usd, 0) DESC, COALESCE(tokens, 0) DESC, id LIMIT ? OFFSET ?
"""
_OTHERS = """
SELECT scope, holder FROM spending
WHERE (scope IN ('per_chat', 'per_schedule', 'per_webhook') OR substr(holder, 1, 7) = 'caller:')
AND day BETWEEN ? AND ?
GROUP BY scope, holder ORDER BY SUM(usd) DESC, SUM(tokens) DESC LIMIT ?
"""


@dataclass(frozen=True, slots=True)
class Pairing:
    account: str
    user: UserId
    name: str
    chat: ChatId
    code: str
    expires_at: float | None
    """None once it has been approved."""


@dataclass(frozen=True, slots=True)
class LinkOffer:
    person: PrincipalId
    account: str
    user: UserId
    name: str


def new_code() -> str:
    return "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))


def first_person_id(account: str, user: UserId) -> PrincipalId:
    """Derived, so that two chats that meet someone at the same instant agree on it."""
    return PrincipalId(hashlib.sha256(f"{account}:{user}".encode()).hexdigest()[:20])


class People:
    """Stores people, their platform users, and their pairing and link codes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._now = store.clock.now

    def meet(self, account: str, user: UserId) -> list[Statement]:
        person = first_person_id(account, user)
        return [
            Statement("INSERT INTO people (id) VALUES (?) ON CONFLICT DO NOTHING", [person]),
            Statement(
                "INSERT INTO platform_users VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                [account, user, person],
            ),
        ]

    async def person_of(self, account: str, user: UserId) -> PrincipalId | None:
        sql = "SELECT person FROM platform_users WHERE account = ? AND user_id = ?"
        return next((row[0] for row in await self._database.query(sql, account, user)), None)

    async def user_of(self, account: str, person: PrincipalId) -> UserId | None:
        sql = "SELECT user_id FROM platform_users WHERE account = ? AND person = ?"
        return next((row[0] for row in await self._database.query(sql, account, person)), None)

    async def users_of(self, person: str) -> list[str]:
        sql = "SELECT account, user_id FROM platform_users WHERE person = ? ORDER BY account"
        return [f"{account}:{user}" for account, user in await self._database.query(sql, person)]

    async def now_known_as(self, person: PrincipalId) -> PrincipalId:
        rows = await self._database.query("SELECT merged_into FROM people WHERE id = ?", person)
        return (rows[0][0] if rows else None) or person

    async def former_ids(self, person: PrincipalId) -> list[PrincipalId]:
        rows = await self._database.query("SELECT id FROM people WHERE merged_into = ?", person)
        return [id for (id,) in rows]

    async def timezone(self, person: PrincipalId) -> str | None:
        rows = await self._database.query("SELECT timezone FROM people WHERE id = ?", person)
        return rows[0][0] if rows else None

    def set_timezone(self, person: PrincipalId, zone: str | None) -> Statement:
        return Statement("UPDATE people SET timezone = ? WHERE id = ?", [zone, person])

    async def pairings(self) -> list[Pairing]:
        """Lists the pairings that are approved, or still can be."""
        rows = await self._database.query(
            "SELECT * FROM pairings WHERE expires_at IS NULL OR expires_at > ?"
            " ORDER BY expires_at NULLS FIRST",
            self._now(),
        )
        return [Pairing(*row) for row in rows]

    async def is_paired(self, account: str, user: UserId) -> bool:
        sql = "SELECT 1 FROM pairings WHERE account = ? AND user_id = ? AND expires_at IS NULL"
        return bool(await self._database.query(sql, account, user))

    def ask_to_pair(
        self, account: str, user: UserId, name: str, chat: ChatId, code: str
    ) -> list[Statement]:
        now = self._now()
        return [
            Statement("DELETE FROM pairings WHERE expires_at <= ?", [now]),
            Statement(
                "INSERT INTO pairings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                [account, user, name, chat, code, now + PAIRING_HOURS * 3600],
            ),
        ]

    def approve(self, pairing: Pairing) -> Statement:
        return Statement("UPDATE pairings SET expires_at = NULL WHERE code = ?", [pairing.code])

    async def revoke(self, pairing: Pairing) -> None:
        """Every waiting turn is woken, so that this person's find that they may not go on."""
        delete = Statement("DELETE FROM pairings WHERE code = ?", [pairing.code])
        ended = (
            [] if pairing.expires_at else await self.disconnecting(pairing.account, pairing.user)
        )
        await self._database.commit(delete, *ended, *await self._store.waits.resuming_all())

    async def disconnecting(self, account: str, user: UserId) -> list[Statement]:
        """Ends all the connections of someone who is being shut out."""
        person = await self.person_of(account, user)
        return disconnect(self._store, person) if person else []

    def offer_link(self, code: str, offer: LinkOffer) -> list[Statement]:
        now = self._now()
        stale = "DELETE FROM link_codes WHERE person = ? OR expires_at <= ?"
        row = [code, offer.person, offer.account, offer.user, offer.name]
        sql = "INSERT INTO link_codes VALUES (?, ?, ?, ?, ?, ?)"
        return [
            Statement(stale, [offer.person, now]),
            Statement(sql, [*row, now + LINK_MINUTES * 60]),
        ]

    def withdraw_link(self, code: str) -> Statement:
        return Statement("DELETE FROM link_codes WHERE code = ?", [code])

    async def link_offer(self, code: str) -> LinkOffer | None:
        rows = await self._database.query(
            "SELECT person, account, user_id, name FROM link_codes"
            " WHERE code = ? AND expires_at > ?",
            code,
            self._now(),
        )
        return LinkOffer(*rows[0]) if rows else None

    def forget(self, person: PrincipalId) -> list[Statement]:
        """Deletes their name, settings and connections. Their ids stay, for access and budgets."""
        return [
            *disconnect(self._store, person),
            Statement("DELETE FROM link_codes WHERE person = ?", [person]),
            Statement("UPDATE people SET timezone = NULL WHERE ? IN (id, merged_into)", [person]),
            Statement(
                "UPDATE pairings SET name = '' WHERE (account, user_id) IN"
                " (SELECT account, user_id FROM platform_users WHERE person = ?)",
                [person],
            ),
        ]

    def merge(self, old: PrincipalId, new: PrincipalId) -> list[Statement]:
        """Schedules stay as they are: they are found by `merged_into`."""
        audiences = Audience("person", old), Audience("person", new)
        return [
            *disconnect(self._store, old),  # Their tokens are bound to the id that they give up.
            Statement("DELETE FROM link_codes WHERE person IN (?, ?)", [old, new]),
            Statement("UPDATE platform_users SET person = ? WHERE person = ?", [new, old]),
            Statement("UPDATE people SET merged_into = ? WHERE ? IN (id, merged_into)", [new, old]),
            Statement(
                "UPDATE people SET timezone = (SELECT timezone FROM people WHERE id = ?)"
                " WHERE id = ? AND timezone IS NULL",
                [old, new],
            ),
            self._store.sessions.merge_audience(*audiences),
            *Notes(self._store).merge(*audiences),
            *Spending(self._database).merge(BudgetKey("per_user", old), BudgetKey("per_user", new)),
        ]


@dataclass(frozen=True, slots=True)
class Person:
    id: PrincipalId
    name: str
    """Blank unless they have begun a session that is still there."""
    users: list[str]
    """As `account:id`."""
    spent: Spent


class Directory:
    """Lists the people whom the gateway has met, with what they have spent."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, day: date, limit: int, skipped: int) -> list[Person]:
        """Whoever has spent most in the month up to that day comes first."""
        ids = [id for (id,) in await self._database.scan(_RANKED, *_month(day), limit, skipped)]
        if not ids:
            return []
        names, users = await self.names(ids), await self._users(ids)
        spent = await Spending(self._database).of([BudgetKey("per_user", id) for id in ids], day)
        return [
            Person(id, names.get(id, ""), users[id], spent[BudgetKey("per_user", id)]) for id in ids
        ]

    async def other_spenders(self, day: date, limit: int) -> list[BudgetKey]:
        """The chats, schedules, webhooks and API users that have spent most in that month."""
        return [BudgetKey(*row) for row in await self._database.scan(_OTHERS, *_month(day), limit)]

    async def names(self, people: Sequence[str]) -> dict[str, str]:
        """A name is kept only in what a person has said, so that erasing them takes it along."""
        if not people:
            return {}
        sql = "SELECT MAX(session), person FROM session_origins WHERE person IN ({}) GROUP BY 2"
        rows = await self._database.scan(sql.format(placeholders(people)), *people)
        begun: dict[str, str] = dict(rows)
        sessions = await Listing(self._database).get(*begun)
        return {begun[s.id]: s.opened_by for s in sessions if s.opener_kind == "person"}

    async def _users(self, people: Sequence[str]) -> dict[str, list[str]]:
        users: dict[str, list[str]] = defaultdict(list)
        for person, account, user in await self._database.scan(
            "SELECT person, account, user_id FROM platform_users"
            f" WHERE person IN ({placeholders(people)}) ORDER BY account",
            *people,
        ):
            users[person].append(f"{account}:{user}")
        return users


def _month(day: date) -> tuple[str, str]:
    return day.replace(day=1).isoformat(), day.isoformat()
