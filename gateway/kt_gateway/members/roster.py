"""Members, and the invitations by which they join.

A member is a paired user of the `web` account, so admission treats them as it does anyone.
"""

import re
import secrets
from dataclasses import dataclass

from kt_adapters import UserId
from kt_adapters.web import OPERATOR
from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_engine.session.parties import PrincipalId
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.store import Store
from kt_gateway.config.schema import WEB
from kt_gateway.db.people import People, new_code
from kt_gateway.members import passwords

INVITATION_DAYS = 7

_NAME = re.compile(r"[a-z][a-z0-9._-]{0,31}")
_JOINED = (
    "SELECT m.name, u.person, m.joined_at, m.password FROM members m"
    " JOIN platform_users u ON u.user_id = m.name AND u.account = ?"
    " LEFT JOIN pairings p ON p.user_id = m.name AND p.account = u.account AND p.expires_at IS NULL"
)
_MEMBERS = f"{_JOINED} WHERE p.code IS NOT NULL"
_USED_UP = "that invitation has expired or has been used. Ask for another"


@dataclass(frozen=True, slots=True)
class Member:
    name: UserId
    person: PrincipalId
    """As they are known now, after any `/link`."""
    joined_at: float
    password_hash: str

    def has_same_password(self) -> Statement:
        """A guard, so that a sign-in under way does not outlast a change of the password."""
        sql = "UPDATE members SET password = password WHERE name = ? AND password = ?"
        return Statement(sql, [self.name, self.password_hash], guard=True)


@dataclass(frozen=True, slots=True)
class Invitation:
    name: UserId
    expires_at: float


def name_of(typed: str) -> UserId:
    """Empty if no member could have it."""
    name = typed.strip().lower()
    return UserId(name if _NAME.fullmatch(name) and name not in (OPERATOR, WEB) else "")


class Roster:
    """Invites, lists and removes members."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._now = store.clock.now

    async def members(self) -> list[Member]:
        rows = await self._database.query(f"{_MEMBERS} ORDER BY m.name", WEB)
        return [Member(*row) for row in rows]

    async def member(self, name: str) -> Member | None:
        rows = await self._database.query(f"{_MEMBERS} AND m.name = ?", WEB, name_of(name))
        return Member(*rows[0]) if rows else None

    async def removed(self) -> list[Member]:
        """Those whose data the operator has not erased."""
        sql = f"{_JOINED} WHERE p.code IS NULL AND m.erased = 0 ORDER BY m.name"
        return [Member(*row) for row in await self._database.query(sql, WEB)]

    def mark_erased(self, name: UserId) -> Statement:
        return Statement("UPDATE members SET erased = 1 WHERE name = ?", [name])

    async def invitations(self) -> list[Invitation]:
        sql = "SELECT name, expires_at FROM invitations WHERE expires_at > ? ORDER BY name"
        return [Invitation(*row) for row in await self._database.query(sql, self._now())]

    async def invite(self, typed: str, *, again: bool = False) -> str:
        """Returns the path of the link. It replaces any earlier one for that name."""
        if not (name := name_of(typed)):
            raise InvalidRequestError(
                "a name is a letter and up to 31 more letters, digits or . _ -, all ASCII."
                f" It cannot be `{OPERATOR}` or `{WEB}`"
            )
        if not again and await self._database.query("SELECT 1 FROM members WHERE name = ?", name):
            raise ConflictError(
                f"`{name}` has joined before, and the link would open their conversations."
                " Choose another name. If it is the same person, tick the box or give `--again`"
            )
        code, now = secrets.token_urlsafe(24), self._now()
        await self._database.commit(
            Statement("DELETE FROM invitations WHERE name = ? OR expires_at <= ?", [name, now]),
            Statement(
                "INSERT INTO invitations VALUES (?, ?, ?)",
                [name, passwords.digest(code), now + INVITATION_DAYS * 86400],
                lock="invitations",
            ),
        )
        return f"/join?code={code}"

    async def withdraw(self, typed: str) -> None:
        """Voids their link. Someone who is a member stays one."""
        sql = "DELETE FROM invitations WHERE name = ? RETURNING name"
        [withdrawn] = await self._database.commit(Statement(sql, [name_of(typed)]))
        if not withdrawn:
            raise NotFoundError(f"no link for {typed[:40]!r} is open. It may have been used")

    async def invited(self, code: str) -> UserId | None:
        sql = "SELECT name FROM invitations WHERE digest = ? AND expires_at > ?"
        rows = await self._database.query(sql, passwords.digest(code), self._now())
        return rows[0][0] if rows else None

    async def accept(self, code: str, password: str) -> UserId:
        """For someone who has joined before, this ends their earlier sign-ins and tokens."""
        if not (name := await self.invited(code)):
            raise NotFoundError(_USED_UP)
        hashed, used = await passwords.hashed(password), passwords.digest(code)
        try:
            await self._database.commit(
                Statement("DELETE FROM invitations WHERE digest = ?", [used], guard=True),
                *_shut_out(name),
                *People(self._store).meet(WEB, name),
                Statement(
                    "INSERT INTO pairings VALUES (?, ?, ?, ?, ?, NULL)",
                    [WEB, name, name, name, new_code()],
                ),
                Statement(
                    "INSERT INTO members VALUES (?, ?, ?, 0)"
                    " ON CONFLICT (name) DO UPDATE SET password = excluded.password, erased = 0",
                    [name, hashed, self._now()],
                ),
            )
        except GuardError:
            raise NotFoundError(_USED_UP) from None
        return name

    async def change_password(self, name: UserId, password: str, *, keeping: str) -> None:
        """It signs out every browser but the sign-in that is kept."""
        hashed = await passwords.hashed(password)
        others = "DELETE FROM sign_ins WHERE user_id = ? AND kind = 'browser' AND id != ?"
        await self._database.commit(
            Statement("UPDATE members SET password = ? WHERE name = ?", [hashed, name]),
            Statement(others, [name, keeping]),
        )

    async def remove(self, typed: str) -> None:
        """A member, or an invitation. Their conversations stay."""
        name = name_of(typed)
        is_invited = any(each.name == name for each in await self.invitations())
        if not is_invited and not await self.member(name):
            raise NotFoundError(f"no one called {typed[:40]!r} is a member or invited")
        ended = await People(self._store).disconnecting(WEB, name)
        await self._database.commit(
            *_shut_out(name), *ended, *await self._store.waits.resuming_all()
        )


def _shut_out(name: UserId) -> list[Statement]:
    return [
        Statement("DELETE FROM invitations WHERE name = ?", [name]),
        Statement("DELETE FROM sign_ins WHERE user_id = ?", [name]),
        Statement("DELETE FROM pairings WHERE account = ? AND user_id = ?", [WEB, name]),
        Statement("UPDATE members SET password = '' WHERE name = ?", [name]),
    ]
