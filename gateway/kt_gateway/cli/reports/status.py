"""What `status`, `pair`, `grants`, `usage` and `outbox` do."""

from collections import Counter
from dataclasses import asdict
from datetime import date

from kt_engine.errors import ConfigError, NotFoundError
from kt_engine.store.store import Store
from kt_engine.util.text import scrubbed, title_of
from kt_gateway.chat.inbound.pairing import let_in, unpair
from kt_gateway.cli.common import Report, iso
from kt_gateway.config.load import Config
from kt_gateway.core.budgets.report import spenders
from kt_gateway.core.budgets.wording import summary
from kt_gateway.core.delivery import undelivered
from kt_gateway.core.health.problems import read_problems
from kt_gateway.db.addresses import describe
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import Erasures
from kt_gateway.db.health import read_health
from kt_gateway.db.hosts import HOST
from kt_gateway.db.people import People
from kt_gateway.db.storage import server_of
from kt_gateway.maintenance.disk import disk_use


async def status(config: Config, store: Store) -> Report:
    folder = DataFolder(config.data_dir)
    server, disk = await server_of(config, store), disk_use(folder)
    erasing = await Erasures(store).any_under_way()
    stored = await read_health(store.database)
    healths = {name: health for name, health in stored.items() if name in config.accounts}
    working = len(dict(await store.sessions.unfinished(HOST)))
    outbox = Counter(row.state for row in await store.outbox.undelivered())
    problems = await read_problems(config, store, is_running=bool(server))
    when = "since" if server else "when last run, since"
    lines = [
        f"running: {server}" if server else "not running",
        *(f"{name} ({when} {iso(health.since)}): {health}" for name, health in healths.items()),
        f"sessions with work in hand: {working}",
        f"outbox: {', '.join(f'{count} {state}' for state, count in outbox.items()) or 'empty'}",
        f"disk: {disk}",
        *(["an /erase is under way"] if erasing else []),
        *([f"{problem.level}: {problem}" for problem in problems] or ["no problems"]),
    ]
    platforms = {
        name: {"state": health.state, "detail": health.detail, "since": iso(health.since)}
        for name, health in healths.items()
    }
    data = {"running": bool(server), "platforms": platforms, "working": working, "outbox": outbox}
    found = [
        {"kind": p.kind, "level": p.level, "cause": p.summary, "fix": p.fix, "link": f"/{p.link}"}
        for p in problems
    ]
    return Report(lines, data | {"disk": asdict(disk), "erasing": erasing, "problems": found})


async def pair(code: str | None, revoke: bool, config: Config, store: Store) -> Report:
    people = People(store)
    pairings = await people.pairings()
    if code is None and not revoke:
        lines = [
            f"{p.code}  {'waiting' if p.expires_at else 'paired'}  {p.account}:{p.user}  {p.name!r}"
            for p in pairings
        ]
        return Report(lines or ["No one is waiting or paired."], [asdict(p) for p in pairings])
    pairing = next((p for p in pairings if p.code == (code or "").upper()), None)
    if pairing is None:
        raise ConfigError("no one has that code, or it has expired. `kt-gateway pair` lists them")
    if revoke:
        return Report([await unpair(pairing, people, config)], {"paired": False})
    await store.database.commit(*let_in(pairing, people, config).statements(store))
    who = f"{pairing.name!r} ({pairing.account}:{pairing.user})"
    return Report([f"{who} is now paired."], {"paired": True})


async def grants(store: Store, revoke: str | None) -> Report:
    in_force = await store.grants.in_force()
    if revoke:
        if not (chosen := [g.permit for g in in_force if revoke in (g.permit.id, "all")]):
            raise ConfigError("there is no such grant. `kt-gateway grants` lists them")
        await store.database.commit(*map(store.grants.revoke, chosen))
        return Report([f"{len(chosen)} revoked."], {"revoked": len(chosen)})
    data = [
        {
            "id": grant.permit.id,
            "creature": grant.permit.creature,
            "action": grant.permit.action,
            "for": f"{grant.permit.audience.kind} {grant.permit.audience.id}",
            "granted_by": " ".join(grant.granter_name.split()),
            "expires_at": iso(grant.expires_at),
        }
        for grant in in_force
    ]
    return Report(["  ".join(row.values()) for row in data] or ["There are no grants."], data)


async def usage(day: date | None, top: int, config: Config, store: Store) -> Report:
    lines, data = [], []
    for spender in await spenders(config.settings, store, day, top):
        known_as = f" ({scrubbed(spender.known_as)})" if spender.known_as else ""
        lines.append(f"{spender.name}{known_as}: {summary(spender.spent, spender.caps)}")
        who = {"scope": spender.budget_key.scope, "name": spender.name}
        data.append({**who, **asdict(spender.spent), "caps": [*map(asdict, spender.caps)]})
    return Report(lines, data)


async def outbox(store: Store) -> Report:
    rows = await store.outbox.undelivered()
    lines = [
        f"{row.id}  {row.state}  {describe(row.address)}  {iso(row.queued_at)}"
        f"  {title_of(row.output.text)!r}  {row.reason}".rstrip()
        for row in rows
    ]
    data = [
        {
            "id": row.id,
            "state": row.state,
            "to": describe(row.address),
            "queued_at": iso(row.queued_at),
            "text": row.output.text,
            "reason": row.reason,
        }
        for row in rows
    ]
    return Report(lines or ["Everything has been delivered."], data)


async def retry(store: Store, ids: list[int] | None) -> Report:
    try:
        return Report([f"{await undelivered.retry(store, ids or None)} will be sent again."])
    except NotFoundError as error:
        raise ConfigError(f"{error}. See `kt-gateway outbox`") from None


async def discard(store: Store, ids: list[int] | None, state: str | None, to: str | None) -> Report:
    try:
        count = await undelivered.discard(store, ids or None, state=state, to=to)
    except NotFoundError as error:
        raise ConfigError(f"{error}. See `kt-gateway outbox`") from None
    return Report([f"{count} discarded."])
