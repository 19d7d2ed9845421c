"""What `sessions`, `rename` and `search` do."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

import typer

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConflictError, SessionNotFoundError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.locate import locate
from kt_engine.session.parties import Audience, family_of
from kt_engine.session.replay import PastTurn, turns_in
from kt_engine.store.export.json_lines import json_lines
from kt_engine.store.export.markdown import markdown
from kt_engine.store.listing import SessionInfo
from kt_engine.store.read_only import ReadOnlySqlite
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.hits import Hit
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.store import Store
from kt_engine.tools.memory.hybrid import Mode, hybrid_search, usable
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.util.clock import Clock
from kt_engine.util.text import redact, scrubbed, title_of
from kt_gateway.cli.common import Report, iso
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.hosts import HOST
from kt_gateway.db.renames import Kind, Rename
from kt_gateway.db.storage import not_served, open_store, server_of
from kt_gateway.maintenance.deletion import Eraser, delete_retired, retire, stop_sessions
from kt_gateway.maintenance.erasure_log import known_erasures, log_erasures
from kt_gateway.maintenance.rename import carry_over


async def listing(config: Config, creature: str | None, limit: int) -> Report:
    found = []
    if config.settings.cluster or DataFolder(config.data_dir).database.exists():
        async with _reading(config) as store:
            found = await store.listing.page("used", limit + 1, creature=creature)
    more = ["There are more. Raise `--limit`."] if len(found) > limit else []
    lines = [*map(line, found[:limit]), *more] or ["There are no sessions."]
    return Report(lines, [_facts(session) for session in found[:limit]])


async def show(config: Config, id: str) -> Report:
    async with _reading(config) as store:
        session = await store.listing.find(id)
        children = await store.listing.descendants(session.id)
        turns = turns_in(await store.log.browse(session.id))
    details = {
        "children": [_facts(child) for child in children],
        "turns": [asdict(turn) | {"ts": iso(turn.ts)} for turn in turns],
    }
    tokens = sum(turn.usage.total_tokens for turn in turns)
    lines = [
        line(session),
        f"begun {iso(session.created_at)} on the {session.host}, turns: {len(turns)},"
        f" tokens: {tokens:,}" + (f", parent: {session.parent}" if session.parent else ""),
        *(f"{'fork' if c.fork_position is not None else 'child'}: {line(c)}" for c in children),
    ]
    lines += [_turn(turn, session.creature) for turn in turns]
    return Report(lines, _facts(session) | details)


async def export(config: Config, id: str, as_lines: bool) -> str:
    async with _reading(config) as store:
        session = await store.listing.find(id)
        log = await store.log.browse(session.id)
    if as_lines:
        return redact("".join(json_lines(log, session.id)))
    return redact("".join(markdown(log, f"Session {session.id}", session.creature)))


def save(text: str, file: Path) -> None:
    try:
        file.touch(mode=0o600)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None


async def find(config: Config, ids: list[str]) -> list[SessionInfo]:
    async with _reading(config) as store:
        return list(dict.fromkeys([await store.listing.find(id) for id in ids]))


async def delete(chosen: list[SessionInfo], thorough: bool, config: Config, store: Store) -> Report:
    folder, ids = DataFolder(config.data_dir), [session.id for session in chosen]
    served = bool(await server_of(config, store))
    for session in chosen:
        await _require_free(session, served, store)
    if served or any(session.host != HOST for session in chosen):
        await stop_sessions(store, ids)  # their host notices our commits
    await retire(store, ids)
    await delete_retired(store, folder)
    if thorough:
        await scrub(store.database)
    return Report([f"Deleted {id}." for id in ids])


async def erase_again(former: Path | None, config: Config, store: Store) -> Report:
    folder = DataFolder(config.data_dir)
    if not (known := known_erasures(DataFolder(former) if former else folder)):
        return Report([f"{former or folder.path} has no record of any erasure."])
    async with not_served(config, store):
        count = await Eraser(store, folder).repeat(known)
        log_erasures(folder, known)
    return Report([f"Erasures that this data had not had, now applied: {count}."])


async def rename(kind: Kind, old: str, new: str, config: Config, store: Store) -> Report:
    teams = {family_of(name) for name, _ in await store.teams.of_host(HOST)}
    is_team = kind == "creature" and old in teams and new in config.creatures
    editions = {_edition(config, new, old): _edition(config, new, new)} if is_team else {}
    await carry_over(config, store, Rename(kind, old, new), editions)
    return Report([f"The data of the {kind} `{old}` now belongs to `{new}`."])


def _edition(config: Config, key: str, name: str) -> str:
    """A team keeps the changes made to it only while this hash, which covers its name, holds."""
    from kt_engine.models.catalog import Models
    from kt_engine.teams.load import load_any
    from kt_engine.teams.relay import RelayRule
    from kt_gateway.app.creatures import loader_for

    file = locate(config.creatures[key], config.folder)
    rules = load_any(loader_for(config, Models(config.models)), file, name, "").rules
    return next((r.team.topology.edition for r in rules if isinstance(r, RelayRule)), "")


def line(session: SessionInfo) -> str:
    audience, title = session.audience, title_of(session.opening)
    state = "  (mid-turn)" if session.mid_turn else ""
    facts = f"{session.creature}  {audience.kind} {audience.id}{state}"
    opening = f"{title_of(session.opened_by)}: {title}" if session.opened_by else title
    return scrubbed(f"{session.id}  {iso(session.updated_at)}  {facts}  {opening}".rstrip())


async def _require_free(session: SessionInfo, served: bool, store: Store) -> None:
    if parent := session.parent:
        if session.fork_position is None:
            raise ConflictError(f"{session.id} works for session {parent}, and goes with that one")
        if (await store.sessions.get(parent)).turn_principal:
            raise ConflictError(f"{parent} is mid-turn and may wait for {session.id}. Try later")
    elif session.audience == Audience("service", session.creature) and served:
        raise ConflictError(f"a creature's own triggers use {session.id}. Stop the gateway first")


@asynccontextmanager
async def _reading(config: Config) -> AsyncIterator[Store]:
    """SQLite's file is left as it is, even if a later release wrote it."""
    file = DataFolder(config.data_dir).database
    if not (config.settings.cluster or file.exists()):
        raise ConfigError(f"there are no sessions in {config.data_dir}. Give the right `--config`")
    read_only = nullcontext(Store(ReadOnlySqlite(file), Clock()))
    try:
        async with open_store(config) if config.settings.cluster else read_only as store:
            yield store
    except SessionNotFoundError as error:
        raise ConfigError(f"{error}. `kt-gateway sessions` lists them") from None


def _facts(session: SessionInfo) -> dict[str, object]:
    times = {"created_at": iso(session.created_at), "updated_at": iso(session.updated_at)}
    return asdict(session) | times | {"opening": title_of(session.opening)}


def _turn(turn: PastTurn, creature: str) -> str:
    said = [
        f"{turn.sender or turn.source}: {turn.user_text}",
        *(f"({use.name}: {use.outcome})" for use in turn.tool_calls),
        *([f"{creature}: {turn.assistant_text}"] if turn.assistant_text else []),
    ]
    # Further lines are indented more, so that none can pass for another speaker's.
    lines = ["  " + "\n      ".join(map(scrubbed, text.splitlines())) for text in said]
    return "\n".join(["", f"{iso(turn.ts)}  {turn.status}", *lines])


async def search_all(
    query: str, creature: str | None, mode: Mode, limit: int, config: Config, store: Store
) -> Report:
    if creature and creature not in config.creatures:
        hint = nearest(creature, config.creatures)
        raise ConfigError(f"there is no creature `{creature}`. {hint}")
    if mode == "fts":
        hits = await search(store, query, SearchScope(None, creature=creature), limit)
    else:
        # Only one creature's sessions are searched, so that no other's text goes to its endpoint.
        name, *others = [creature] if creature else config.creatures
        if others:
            raise ConfigError(f"`--mode {mode}` uses one creature's model. Add `--creature`")
        scope, embedding = SearchScope(None, creature=name), _embedding(config, name)
        found = await hybrid_search(store, query, scope, embedding, mode, limit)
        if found.caveat:
            typer.echo(found.caveat, err=True)
        hits = found.hits
    data = [asdict(hit) | {"at": iso(hit.at), "text": hit.text} for hit in hits]
    return Report(["\n\n".join(map(_hit, hits)) or "Nothing was found."], data)


def _embedding(config: Config, name: str) -> EmbeddingSettings:
    chain = ConfigChain.load(locate(config.creatures[name], config.folder), os.environ)
    memory = chain.value("memory")
    if not (embedding := usable(memory and memory.embedding)):
        raise ConfigError(
            f"search by meaning needs the `semantic` extra, and `memory.embedding` for `{name}`"
        )
    return embedding


def _hit(hit: Hit) -> str:
    audience, undone = f"{hit.audience.kind} {hit.audience.id}", "  (undone)" if hit.undone else ""
    marked = "".join(typer.style(s.text, bold=True) if s.matched else s.text for s in hit.snippet)
    lines = [
        f"{iso(hit.at)}  {hit.session}:{hit.position}  {hit.creature}  {audience}{undone}",
        hit.before and f"    {hit.before.who}: {hit.before.text}",
        f"  > {hit.who}: {marked}",
        hit.after and f"    {hit.after.who}: {hit.after.text}",
    ]
    return "\n".join(line for line in lines if line)
