"""What the commands for members, the admin password and the audit log do and print."""

from dataclasses import asdict

from kt_adapters import UserId
from kt_engine.errors import NotFoundError
from kt_engine.store.store import Store
from kt_gateway.app.creatures import router_for
from kt_gateway.cli.common import Report, iso
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.deletion import Eraser
from kt_gateway.maintenance.erasing import begin_erasing_member
from kt_gateway.members import admin_password
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import INVITATION_DAYS, Roster, name_of
from kt_gateway.members.sign_ins import SignIns


async def listing(config: Config, store: Store) -> Report:
    roster, lines, data = Roster(store), [], []
    people = [(m.name, "joined_at", "joined", m.joined_at) for m in await roster.members()]
    invitations = await roster.invitations()
    people += [(i.name, "expires_at", "invited until", i.expires_at) for i in invitations]
    for name, key, state, at in people:
        lines.append(f"{name}: {state} {iso(at)}. {_reach(config, name)}")
        data.append({"name": name, key: iso(at), "creatures": router_for(config).in_browser(name)})
    return Report(lines or ["There are none. `kt-gateway members invite NAME` invites one."], data)


async def invite(typed: str, again: bool, config: Config, store: Store) -> Report:
    path, name = await Roster(store).invite(typed, again=again), name_of(typed)
    await AuditLog(store).write_command(f"invite {name}")
    http = config.settings.http
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
    site = http.public_url or f"http://{f'[{host}]' if ':' in host else host}:{http.port}"
    lines = [
        link := site.rstrip("/") + path,
        f"Send that to {name}. It works once, within {INVITATION_DAYS} days.",
        _reach(config, name),
    ]
    if not http.public_url:
        lines.append("If they reach the gateway by another address, set `http.public_url`.")
    return Report(lines, {"name": name, "link": link})


async def remove(typed: str, config: Config, store: Store) -> Report:
    await Roster(store).remove(typed)
    await AuditLog(store).write_command(f"remove {name_of(typed)}")
    return Report([f"{name_of(typed)} can no longer sign in."])


async def withdraw(typed: str, config: Config, store: Store) -> Report:
    await Roster(store).withdraw(typed)
    await AuditLog(store).write_command(f"withdraw the link for {name_of(typed)}")
    return Report([f"The link for {name_of(typed)} no longer works."])


async def erase(typed: str, config: Config, store: Store) -> Report:
    erasure = await begin_erasing_member(typed, store, config)
    await AuditLog(store).write_command(f"erase {name_of(typed)}")
    await Eraser(store, DataFolder(config.data_dir)).finish()
    return Report([f"The sessions, notes and files of {', '.join(erasure.users)} are erased."])


async def tokens(typed: str, config: Config, store: Store) -> Report:
    found = await SignIns(store).of(await _member(store, typed), "token")
    data = [{"id": t.id, "label": t.label, "created_at": iso(t.created_at)} for t in found]
    lines = [f"{t.id}  {iso(t.created_at)}  {t.label}" for t in found]
    return Report(lines or ["There are none. `--add LABEL` makes one."], data)


async def add_token(typed: str, label: str, config: Config, store: Store) -> Report:
    token = await SignIns(store).add_token(name := await _member(store, typed), label)
    await AuditLog(store).write_command(f"make an API token for {name}")
    return Report([token], {"token": token})


async def revoke_token(typed: str, id: str, config: Config, store: Store) -> Report:
    name, id = await _member(store, typed), id.strip()
    if not (id.isalnum() and await SignIns(store).revoke(name, id)):
        raise NotFoundError(f"there is no such token. `kt-gateway members tokens {name}` lists ids")
    await AuditLog(store).write_command(f"revoke {id} of {name}")
    return Report(["It is revoked."], {"revoked": id})


async def set_admin_password(password: str | None, config: Config, store: Store) -> Report:
    await admin_password.change(store.database, password)
    if password is None:
        await AuditLog(store).write_command("remove the admin password")
        return Report(["The token alone is enough for changes again."])
    await AuditLog(store).write_command("set the admin password")
    return Report(["Changes now need it. A script sends it in the header `X-Admin-Password`."])


async def audit(limit: int, config: Config, store: Store) -> Report:
    records = (await AuditLog(store).latest(limit))[::-1]
    lines = [f"{iso(r.at)}  {r.who} ({r.address})  {r.action}: {r.outcome}" for r in records]
    data = [asdict(record) | {"at": iso(record.at)} for record in records]
    return Report(lines or ["Nothing has been logged."], data)


async def _member(store: Store, typed: str) -> UserId:
    if not (member := await Roster(store).member(typed)):
        raise NotFoundError(f"{typed[:40]!r} is no member. `kt-gateway members` lists them")
    return member.name


def _reach(config: Config, name: UserId) -> str:
    if creatures := router_for(config).in_browser(name):
        return f"They can talk to {', '.join(creatures)}."
    route = f"{{platform: web, who: {name}, creature: {next(iter(config.creatures))}}}"
    return f"No route gives them a creature. Add one to `routes`, such as {route}."
