"""Finds stored data that the config no longer reaches, as after a key in it was renamed."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from kt_adapters import Finding, UserId
from kt_engine.session.parties import Audience, PrincipalId, family_of
from kt_engine.store.database import Database
from kt_engine.store.rewriting import count_notes
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.db.hosts import HOST, TERMINAL
from kt_gateway.db.people import People, first_person_id
from kt_gateway.db.renames import (
    BUILT_IN_ACCOUNTS,
    Kind,
    configured_types,
    stored_types,
)

Holdings = dict[str, Counter[str]]
"""For each name, how many it has of each sort of thing."""

_SESSIONS = (
    f"SELECT creature, COUNT(*) FROM sessions WHERE parent IS NULL AND host = '{HOST}' GROUP BY 1"
)
_SCHEDULES = "SELECT creature, COUNT(*) FROM schedules WHERE errand IS NOT NULL GROUP BY 1"
_OF_ACCOUNTS = {
    "session": "SELECT account, COUNT(*) FROM session_origins GROUP BY 1",
    "user": "SELECT account, COUNT(*) FROM platform_users GROUP BY 1",
    "run": "SELECT outlet, COUNT(*) FROM runs WHERE outlet <> '' GROUP BY 1",
}
_IN_TERMINAL = "SELECT person FROM platform_users WHERE account = ?"


async def stranded(database: Database, config: Config) -> list[Finding]:
    creatures, accounts = await _of_creatures(database), await _of_accounts(database)
    return [
        *_findings("creature", creatures, config.creatures),
        *_findings("account", accounts, [*config.accounts, *BUILT_IN_ACCOUNTS]),
    ]


async def reused_keys(database: Database, config: Config) -> list[Finding]:
    """People are known by account and user id, so another platform under a key could mix them."""
    stored = await stored_types(database)
    return [
        Finding(
            "warning",
            f"the account `{name}` is on {type}, but that key has been used for {min(others)}."
            " Two people with the same user id would be taken for one",
            "Give this account a key that has not been used before",
        )
        for name, type in configured_types(config).items()
        if (others := stored.get(name, set()) - {type})
    ]


async def former_people(
    store: Store, config: Config, users: Sequence[str]
) -> tuple[set[PrincipalId], bool]:
    """Who some users were on accounts that have left the config, and whether we may miss any.

    A user id proves who someone is only within one platform. An adapter from elsewhere may even
    have ids that hold only on one server.
    """
    people, stored, types = (
        People(store),
        await stored_types(store.database),
        configured_types(config),
    )
    found, unsure = set(), False
    for account, _, id in (user.partition(":") for user in users):
        if account not in types:
            continue
        type, user = types[account], UserId(id)
        is_global = config.accounts[account].spec.load.startswith("kt_adapters.")
        for gone in stored.keys() - types.keys():
            known = await people.person_of(gone, user)
            if is_global and stored[gone] == {type}:
                found.add(await people.now_known_as(known or first_person_id(gone, user)))
            elif known and (not stored[gone] or type in stored[gone]):
                unsure |= known != await people.person_of(account, user)
    return found, unsure


async def _of_creatures(database: Database) -> Holdings:
    # A terminal runs any creature, whether or not the config has it.
    operator = next((id for (id,) in await database.query(_IN_TERMINAL, TERMINAL)), "")
    held: Holdings = defaultdict(Counter)
    for thing, counts in (
        ("session", dict(await database.scan(_SESSIONS))),
        ("note", await count_notes(database, but=Audience("person", operator))),
        ("schedule", dict(await database.scan(_SCHEDULES))),
    ):
        for creature, count in counts.items():
            held[family_of(creature)][thing] += count
    return held


async def _of_accounts(database: Database) -> Holdings:
    held: Holdings = defaultdict(Counter)
    for thing, sql in _OF_ACCOUNTS.items():
        for account, count in await database.scan(sql):
            held[account][thing] = count
    return held


def _findings(kind: Kind, held: Holdings, configured: Collection[str]) -> Iterable[Finding]:
    for name in sorted(held.keys() - set(configured)):
        things = ", ".join(f"{n:,} {thing}{'s' * (n != 1)}" for thing, n in held[name].items())
        yield Finding(
            "warning",
            f"the config has no {kind} `{name}`, so its stored data is out of reach ({things})",
            "If it was renamed, stop the gateway and run"
            f" `kt-gateway rename {kind} {shlex.quote(name)} NEW`",
        )
