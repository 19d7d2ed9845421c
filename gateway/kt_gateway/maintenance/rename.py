"""Carries a creature's or an account's stored data over to its new name, in one commit.

The gateway may have run under the new name already. Both histories are then kept, and wherever
only one row can be, such as a chat's current session, the new name's stays.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConflictError
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store import rewriting
from kt_engine.store.database import Database, Statement
from kt_engine.store.rewriting import Change, NameColumn, RecordColumn
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB
from kt_gateway.db.answers import AnswerTable
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.file_paths import WITH_PATHS, finish_moves, plan_move, with_folders_renamed
from kt_gateway.db.people import People
from kt_gateway.db.renames import BUILT_IN_ACCOUNTS, Rename, configured_types, stored_types
from kt_gateway.db.spending import BudgetKey, Spending
from kt_gateway.db.storage import not_served

# Each table, and the rest of its key if the column is part of that.
_Tables = Mapping[str, tuple[str, ...] | None]
_WITH_CHAT: _Tables = {
    "bindings": ("thread", "member", "creature"),
    "pauses": ("thread",),
    "side_messages": ("message",),
    **dict.fromkeys(("session_origins", "sent_parts", "side_threads", "posts")),
}
_WITH_ACCOUNT: _Tables = {
    "platform_users": ("user_id",),
    "pairings": ("user_id",),
    "moved_chats": ("first_id",),
    "cursors": ("name",),
    "account_health": (),
    "link_codes": None,
}
_WITH_ADDRESS: _Tables = {
    "departures": ("creature",),
    "run_threads": ("key",),
    **dict.fromkeys(("room_lines", "ambient_turns", "runs", *rewriting.ADDRESSED)),
}
_WITH_CREATURE: _Tables = {
    "bindings": ("account", "chat", "thread", "member"),
    "departures": ("outlet", "target"),
    "creature_versions": ("version",),
    "drafts": (),
    "turn_versions": None,
    "replays": None,
    **dict.fromkeys(("ambient_turns", "schedules")),
}
_RECORDS = (
    *WITH_PATHS,
    RecordColumn("schedules", "id", "errand"),
    RecordColumn("erasures", "id", "body"),
)
_BROWSER_MESSAGES = RecordColumn("browser_messages", "number", "body")
_ON_BOTH = """
SELECT later.person, earlier.person FROM platform_users earlier
JOIN platform_users later USING (user_id) WHERE earlier.account = ? AND later.account = ?
"""
_ROOMS = "SELECT DISTINCT chat, thread FROM bindings WHERE account = ?"
# Someone who was let in under the old name stays so, though they have had to ask again.
_ASKED_AGAIN = """
DELETE FROM pairings WHERE account = ? AND expires_at IS NOT NULL
AND user_id IN (SELECT user_id FROM pairings WHERE account = ? AND expires_at IS NULL)
"""


async def carry_over(
    config: Config, store: Store, rename: Rename, editions: Mapping[str, str]
) -> None:
    """For a team, `editions` maps its recipe's edition under the old name to that under the new."""
    folder, database = DataFolder(config.data_dir), store.database
    async with not_served(config, store):
        await _check(config, database, rename)
        merges = await _merges(database, rename)
        folders = await _folders(database, folder, rename, merges)
        rows = await _records(database, rename, folders, editions)
        for column, change in _columns(rename):
            rows += await column.changed(database, change)
        if rename.kind == "creature":
            rows += await AnswerTable(database).moving(rename.old, rename.new)
        if not rows:
            raise ConfigError(
                f"nothing is stored for the {rename.kind} `{rename.old}`."
                " `kt-gateway doctor` names the data that is out of reach"
            )
        await database.commit(
            *(row for pair in merges.items() for row in People(store).merge(*pair)),
            *(_account_rows(rename) if rename.kind == "account" else ()),
            *rows,
            rewriting.OUTDATE_HISTORIES,
            *await _spending(database, rename),
            *(plan_move(*pair) for pair in folders.items()),
            rename.record(),
        )
        await finish_moves(database, folder)


async def _check(config: Config, database: Database, rename: Rename) -> None:
    kind, old, new = rename.kind, rename.old, rename.new
    names = config.creatures if kind == "creature" else config.accounts
    if old in names or (kind == "account" and old in BUILT_IN_ACCOUNTS):
        raise ConfigError(f"the {kind} `{old}` is still in use. Rename it in the config first")
    if not old or new not in names:
        missing = new if old else old
        raise ConfigError(f"the config has no {kind} `{missing}`. {nearest(new, names)}")
    if kind == "account":
        type = configured_types(config)[new]
        if others := (await stored_types(database)).get(old, set()) - {type}:
            raise ConflictError(
                f"`{old}` was on {min(others)}, and `{new}` is on {type}."
                " The same ids there are other people and other chats"
            )


def _columns(rename: Rename) -> Iterator[tuple[NameColumn, Change]]:
    def columns(tables: _Tables, name: str, *beside: str, only: str = "TRUE") -> list[NameColumn]:
        return [
            NameColumn(table, name, None if rest is None else (*beside, *rest), only)
            for table, rest in tables.items()
        ]

    in_browser = [
        NameColumn("browser_messages", "chat"),
        NameColumn("run_threads", "chat", None, f"outlet = '{WEB}'"),
        *columns(_WITH_CHAT, "chat", "account", only=f"account = '{WEB}'"),
    ]
    changes: dict[Change, list[NameColumn]]
    if rename.kind == "account":
        changes = {
            rename.account: [
                *columns(_WITH_ACCOUNT, "account"),
                *columns(_WITH_CHAT, "account", "chat"),
                *columns(_WITH_ADDRESS, "outlet", "target"),
            ],
            rename.room: [
                *rewriting.audience_columns("room"),
                NameColumn("schedules", "room"),
                NameColumn("consents", "room", ("person", "service")),
            ],
        }
    else:
        changes = {
            rename.creature: [
                *rewriting.CREATURES,
                *columns(_WITH_CREATURE, "creature"),
                NameColumn("room_lines", "author", None, "kind = 'creature'"),
            ],
            rename.service: rewriting.audience_columns("service"),
            rename.trigger: [NameColumn("schedules", "id", (), "errand IS NULL")],
            rename.principal: [*rewriting.PRINCIPALS, NameColumn("runs", "source")],
            rename.browser_chat: in_browser,
            rename.browser_target: columns(
                _WITH_ADDRESS, "target", "outlet", only=f"outlet = '{WEB}'"
            ),
        }
    return ((column, change) for change, some in changes.items() for column in some)


def _account_rows(rename: Rename) -> list[Statement]:
    # A message's key is a JSON list that begins with its account.
    starts = (f"[{json.dumps(name)}, " for name in (rename.old, rename.new))
    return [Statement(_ASKED_AGAIN, [rename.new, rename.old]), *rewriting.move_input_keys(*starts)]


async def _merges(database: Database, rename: Rename) -> dict[PrincipalId, PrincipalId]:
    """Whoever has written since the key changed was taken for someone new, and is merged back."""
    merges: dict[PrincipalId, PrincipalId] = {}
    if rename.kind == "account":
        for pair in await database.scan(_ON_BOTH, rename.old, rename.new):
            later, earlier = (merges.get(id, id) for id in map(PrincipalId, pair))
            if later != earlier:
                merges |= {other: earlier for other, into in merges.items() if into == later}
                merges[later] = earlier
    return merges


async def _folders(
    database: Database,
    folder: DataFolder,
    rename: Rename,
    merges: Mapping[PrincipalId, PrincipalId],
) -> dict[str, str]:
    """The old and new names of the workspaces and media folders, which go by their audience."""
    audiences = [Audience("service", rename.old), *await rewriting.stored_audiences(database)]
    for chat, thread in await database.scan(_ROOMS, rename.old):  # its sessions may have expired
        audiences += [Audience("room", f"{rename.old}:{chat}{end}") for end in ("", f"/{thread}")]
    pairs = [(audience, rename.audience(audience)) for audience in audiences]
    pairs += [(Audience("person", old), Audience("person", new)) for old, new in merges.items()]
    return {folder.media(old).name: folder.media(new).name for old, new in pairs if old != new}


async def _spending(database: Database, rename: Rename) -> list[Statement]:
    rows = []
    for scope, holder in await database.scan("SELECT DISTINCT scope, holder FROM spending"):
        new = rename.room(holder) if scope == "per_chat" else rename.principal(holder)
        if scope == "per_chat" and holder.startswith(f"{WEB}:"):
            new = rename.browser_chat(holder)
        if scope == "creature":
            new = rename.creature(holder)
        if new != holder:
            rows += Spending(database).merge(BudgetKey(scope, holder), BudgetKey(scope, new))
    return rows


async def _records(
    database: Database, rename: Rename, folders: Mapping[str, str], editions: Mapping[str, str]
) -> list[Statement]:
    def change(record: str) -> str:
        return with_folders_renamed(_renamed_json(rename, record), folders)

    def of_teams(topology: str) -> str:
        for old, new in editions.items():
            topology = topology.replace(f'"edition":"{old}"', f'"edition":"{new}"')
        return _renamed_json(rename, topology, ("creature",))

    pages = [c.changed(database, change, ["ref", "outlet", "path"]) for c in _RECORDS]
    if rename.kind == "creature":
        pages.append(_BROWSER_MESSAGES.changed(database, change, ["chat"]))
    pages.append(rewriting.TOPOLOGIES.changed(database, of_teams, ["creature"]))
    return [row for column in pages async for page in column for row in page]


def _renamed_json(rename: Rename, text: str, names: tuple[str, ...] = ()) -> str:
    """`names` are the fields that hold a creature's name. What people wrote is never changed."""
    try:
        old = json.loads(text)
    except ValueError:  # a ref may be any text
        return text
    new = _renamed(rename, old, names)
    return text if new == old else json.dumps(new, ensure_ascii=False, separators=(",", ":"))


def _renamed(rename: Rename, value: Any, names: tuple[str, ...]) -> Any:
    if isinstance(value, list):
        return [_renamed(rename, item, names) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _renamed(rename, item, names) for key, item in value.items()}
    match fields:
        case {"outlet": str(outlet), "target": str(target)}:
            fields["outlet"] = rename.account(outlet)
            fields["target"] = rename.browser_target(target) if outlet == WEB else target
        case {"kind": "room" | "service" as kind, "id": str(id)}:
            fields["id"] = rename.audience(Audience(kind, id)).id
        case {"kind": "schedule", "id": str(id)}:
            fields["id"] = rename.principal(id)
        case {"source": str(source), "pool": _}:
            fields["source"] = rename.principal(source)
        case {"chats": list(chats), "user": _}:
            fields["chats"] = list(map(rename.browser_chat, chats))
        case {"chat": str(chat)}:
            fields["chat"] = rename.browser_chat(chat)
    if isinstance(ref := fields.get("ref"), str):
        fields["ref"] = _renamed_json(rename, ref, ("creature", "label", "overheard_as"))
    for key in names:
        if isinstance(name := fields.get(key), str):
            fields[key] = rename.creature(name)
    return fields
