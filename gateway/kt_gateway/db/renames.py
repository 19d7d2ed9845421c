"""What a rename does to each kind of name, and which platform each account's name has stood for."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from kt_adapters.spec import installed_types
from kt_engine.session.parties import Audience
from kt_engine.store.database import Database, Statement
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB
from kt_gateway.db.addresses import CALLBACKS
from kt_gateway.db.hosts import TERMINAL

Kind = Literal["creature", "account"]

BUILT_IN_ACCOUNTS = (WEB, TERMINAL, CALLBACKS)


@dataclass(frozen=True, slots=True)
class Rename:
    """Each method returns what a stored value becomes, which for most values is the same."""

    kind: Kind
    old: str
    new: str

    def account(self, name: str) -> str:
        return self.new if self.kind == "account" and name == self.old else name

    def room(self, id: str) -> str:
        """A room's audience and its budget are named `account:chat`."""
        account, colon, chat = id.partition(":")
        return f"{self.account(account)}{colon}{chat}"

    def creature(self, name: str) -> str:
        """Sub-agents and team members are named `creature/member`."""
        family, slash, member = name.partition("/")
        is_ours = self.kind == "creature" and family == self.old
        return f"{self.new}{slash}{member}" if is_ours else name

    def trigger(self, id: str) -> str:
        """The schedule of a creature's own trigger is named `creature.trigger`."""
        creature, dot, trigger = id.rpartition(".")
        return f"{self.creature(creature)}{dot}{trigger}"

    def principal(self, id: str) -> str:
        for start, change in (("schedule:", self.trigger), ("ambient ", self.creature)):
            if id.startswith(start):
                return start + change(id.removeprefix(start))
        return id

    def service(self, id: str) -> str:
        """A service's audience is named after its principal, or after a creature."""
        return self.principal(id) if ":" in id else self.creature(id)

    def audience(self, audience: Audience) -> Audience:
        if audience.kind == "person":
            return audience
        change = self.room if audience.kind == "room" else self.service
        return Audience(audience.kind, change(audience.id))

    def browser_chat(self, id: str) -> str:
        """A browser chat with one creature is named `user@creature`."""
        user, at, creature = id.partition("@")
        return f"{user}{at}{self.creature(creature)}"

    def browser_target(self, target: str) -> str:
        place = json.loads(target)
        if not isinstance(place, list):
            return target
        return json.dumps([self.browser_chat(place[0]), *place[1:]])

    def record(self) -> Statement:
        sql = "INSERT INTO renames (kind, old_name, new_name) VALUES (?, ?, ?)"
        return Statement(sql, [self.kind, self.old, self.new])


async def reversed_renames(database: Database) -> list[Rename]:
    """The reverse of each rename that there has been, the latest first."""
    sql = "SELECT kind, new_name, old_name FROM renames ORDER BY number DESC"
    return [Rename(*row) for row in await database.query(sql)]


def configured_types(config: Config) -> dict[str, str]:
    return {name: account.policy.type or name for name, account in config.accounts.items()}


def record_types(config: Config) -> list[Statement]:
    sql = "INSERT INTO account_types VALUES (?, ?) ON CONFLICT DO NOTHING"
    return [Statement(sql, pair) for pair in configured_types(config).items()]


async def stored_types(database: Database) -> dict[str, set[str]]:
    """Every account that the data knows, with the platforms that it has been on, if known."""
    types: dict[str, set[str]] = defaultdict(set)
    for account, type in await database.query("SELECT account, type FROM account_types"):
        types[account].add(type)
    for (account,) in await database.scan("SELECT DISTINCT account FROM platform_users"):
        if account not in types and account not in BUILT_IN_ACCOUNTS:
            # The data is older than the record of types. A key is by default its platform's name.
            types[account] = {account} & set(installed_types())
    return dict(types)
