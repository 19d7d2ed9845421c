"""People, the platform users that are theirs, and the codes with which they pair and link."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from kt_adapters import ChatId, UserId
from kt_engine.session.parties import Audience, Principal, PrincipalId, SessionId
from kt_engine.store.database import Database, Row, Statement, placeholders
from kt_engine.store.listing import Listing
from kt_engine.store.notes import Notes
from kt_engine.store.store import Store
from kt_engine.util.text import well_formed
from kt_gateway.db.connections import disconnect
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

    def note_speaker(self, session: SessionId, speaker: Principal, room_name: str) -> Statement:
        return Statement(
            "INSERT INTO speakers SELECT id, ?, ?, ?, ? FROM sessions WHERE id = ?"
            " ON CONFLICT (session, person) DO UPDATE"
            " SET name = excluded.name, room_name = excluded.room_name, at = excluded.at",
            [speaker.id, well_formed(speaker.name), well_formed(room_name), self._now(), session],
        )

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

    async def wants_voice(self, person: PrincipalId) -> bool:
        sql = "SELECT 1 FROM people WHERE id = ? AND voice = 0"
        return not await self._database.query(sql, person)

    def set_voice(self, person: PrincipalId, wanted: bool) -> Statement:
        return Statement("UPDATE people SET voice = ? WHERE id = ?", [int(wanted), person])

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
            Statement("DELETE FROM speakers WHERE person = ?", [person]),
            Statement(
                "UPDATE people SET timezone = NULL, voice = NULL WHERE ? IN (id, merged_into)",
                [person],
            ),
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
                "UPDATE people"
                " SET timezone = COALESCE(timezone, (SELECT timezone FROM people WHERE id = ?)),"
                " voice = COALESCE(voice, (SELECT voice FROM people WHERE id = ?)) WHERE id = ?",
                [old, old, new],
            ),
            self._store.sessions.merge_audience(*audiences),
            *Notes(self._store).merge(*audiences),
            *Spending(self._database).merge(BudgetKey("per_user", old), BudgetKey("per_user", new)),
        ]


class Directory:
    """Names people and chats. A name is kept only with the sessions in which it was heard."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def names(self, ids: Collection[str]) -> dict[str, str]:
        """Takes people's ids, and places as `account:chat`. Those with no name are left out."""
        places = [id for id in ids if ":" in id]
        people = [id for id in ids if ":" not in id]
        return await self._people(people) | await self._places(places)

    async def users(self, people: Collection[str]) -> dict[str, list[str]]:
        """Maps each person to their platform users, as `account:id`."""
        users: dict[str, list[str]] = {person: [] for person in people}
        sql = "SELECT person, account, user_id FROM platform_users WHERE person IN ({})"
        for person, account, user in await self._select(f"{sql} ORDER BY account", people):
            users[person].append(f"{account}:{user}")
        return users

    async def _people(self, people: Collection[str]) -> dict[str, str]:
        sql = "SELECT person, name FROM speakers WHERE person IN ({}) ORDER BY at"
        names: dict[str, str] = dict(await self._select(sql, people))
        # Sessions from before speakers were noted name only the person who began them.
        # Such a session in a room outlasts an erasure, and must not give the name back.
        sql = (
            "SELECT MAX(session), person FROM session_origins WHERE person IN ({}) GROUP BY 2"
            " HAVING NOT EXISTS"
            """ (SELECT 1 FROM past_erasures WHERE body LIKE '%"' || person || '"%')"""
        )
        begun: dict[str, str] = dict(await self._select(sql, set(people) - names.keys()))
        sessions = await Listing(self._database).get(*begun)
        return names | {begun[s.id]: s.opened_by for s in sessions if s.opener_kind == "person"}

    async def _places(self, places: Collection[str]) -> dict[str, str]:
        """A DM is named after its person, and a thread after its chat."""
        chats = {place: place.partition("/")[0] for place in places}
        rows = await self._select(
            "SELECT account || ':' || chat, CASE audience_kind WHEN 'person' THEN name"
            " ELSE room_name END FROM session_origins JOIN speakers USING (session)"
            " JOIN sessions ON id = session WHERE account || ':' || chat IN ({}) ORDER BY at",
            set(chats.values()),
        )
        names = {chat: name for chat, name in rows if name}
        return {place: names[chat] for place, chat in chats.items() if chat in names}

    async def _select(self, sql: str, ids: Collection[str]) -> list[Row]:
        return await self._database.scan(sql.format(placeholders(ids)), *ids) if ids else []
