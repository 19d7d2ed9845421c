"""People, the platform users that are theirs, and the codes with which they pair and link."""

import hashlib
import secrets
from dataclasses import dataclass

from kt_adapters import ChatId, UserId
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store.database import Statement
from kt_engine.store.notes import Notes
from kt_engine.store.store import Store
from kt_gateway.db.spending import BudgetKey, Spending

PAIRING_HOURS = 24
LINK_MINUTES = 10
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none that look alike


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
        """Those that are approved, or still can be."""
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

    def revoke(self, pairing: Pairing) -> Statement:
        return Statement("DELETE FROM pairings WHERE code = ?", [pairing.code])

    def offer_link(self, code: str, offer: LinkOffer) -> list[Statement]:
        now = self._now()
        return [
            Statement(
                "DELETE FROM link_codes WHERE person = ? OR expires_at <= ?", [offer.person, now]
            ),
            Statement(
                "INSERT INTO link_codes VALUES (?, ?, ?, ?, ?, ?)",
                [
                    code,
                    offer.person,
                    offer.account,
                    offer.user,
                    offer.name,
                    now + LINK_MINUTES * 60,
                ],
            ),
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
        """Their name and settings. Their ids stay, since access and budgets go by those."""
        return [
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
