"""From a recipe to a team. To a host, a team is one more creature."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kt_engine.config.document import Document
from kt_engine.config.yaml_text import Keys
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, ConflictError, InvalidRequestError, NotFoundError
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.load import Loader
from kt_engine.loader.version import with_version
from kt_engine.models.model import Model
from kt_engine.packages.manifest import RECIPE_FILES
from kt_engine.teams.graph import TOPOLOGY, Team
from kt_engine.teams.older_names import expected_tools, older_tools, why_not_offered
from kt_engine.teams.recipe import MemberSpec, Recipe
from kt_engine.teams.relay import RelayRule
from kt_engine.teams.tools import TeamTools
from kt_engine.teams.topology import Channel, Member, Topology
from kt_engine.tools.function import Function
from kt_engine.tools.tool import Tool

_ROOT = "root"

Tools = Mapping[str, Sequence[Tool | Function]]
"""Further tools, by the name of the member that gets them."""


@dataclass(frozen=True, slots=True)
class _Entry:
    name: str
    keys: Keys
    config: Document
    spec: MemberSpec


def load_any(
    loader: Loader,
    file: Path,
    name: str | None = None,
    host_prompt: str = "",
    llm: str | Model | None = None,
) -> Creature:
    """A creature, or for a recipe the member that hears what the team is asked, with the rest."""
    load = partial(_load_any, loader, file, name, host_prompt, llm)
    return with_version(load, file, loader.models)


def _load_any(
    loader: Loader, file: Path, name: str | None, host_prompt: str, llm: str | Model | None
) -> Creature:
    if not is_recipe(document := Document.load(file, loader.env)):
        return loader.load(document, name, llm=llm, host_prompt=host_prompt)
    team, creatures = load_team(loader, document, name, host_prompt=host_prompt, llm=llm)
    entry = team.topology.entry.name
    team.topology = replace(team.topology, head=entry)
    skipped = [warning for creature in creatures.values() for warning in creature.skipped]
    for member, creature in creatures.items():
        if member != entry and (creature.timers or creature.sources):
            why = f"only {entry}'s start the team"
            skipped.append(f"{file}: {member}'s triggers are skipped: {why}")
        if member != entry and not all(own.is_implied for own in creature.commands.values()):
            skipped.append(
                f"{file}: {member}'s commands are skipped: only {entry}'s are the team's"
            )
        tools, missing = dict(creature.tools), dict(creature.missing_tools)
        if member != entry and "ask_user" in tools:
            del tools["ask_user"]
            why = f"people's answers go to {entry}. Have that member ask, or remove it"
            missing["ask_user"] = f"{file}: {member}'s `ask_user` is not offered: {why}"
        muted = member != team.topology.root
        creatures[member] = replace(creature, tools=tools, missing_tools=missing, muted=muted)
    return replace(
        creatures[entry],
        name=team.name,
        description=_recipe_in(document).read(Recipe).description or creatures[entry].description,
        team=tuple(creatures.values()),
        skipped=tuple(dict.fromkeys(skipped)),
    )


def is_recipe(document: Document) -> bool:
    keys = document.data.keys() if isinstance(document.data, dict) else ()
    return document.path.name in RECIPE_FILES or not {"terrarium", "creatures"}.isdisjoint(keys)


def load_team(
    loader: Loader,
    document: Document,
    name: str | None = None,
    *,
    host_prompt: str = "",
    llm: str | Model | None = None,
    tools: Tools | None = None,
) -> tuple[Team, dict[str, Creature]]:
    recipe = (document := _recipe_in(document)).read(Recipe)
    entries = list(_entries(document, recipe, loader.env))
    name = name or recipe.name.replace("/", "-")
    team = Team(name, _topology(document, recipe, entries, name))
    creatures = {}
    for entry in entries:
        member, own_tools = team.topology.members[entry.name], (tools or {}).get(entry.name, ())
        prompt = f"{_introduction(member, team.topology)}\n\n{host_prompt}".strip()
        config, kind = entry.config, member.creature
        own = loader.load(config, kind, llm=llm, tools=own_tools, host_prompt=prompt)
        # One tool more can confuse a small model, so it gets none that it could never use.
        can_send = bool(member.can_send or team.topology.root or not host_prompt)
        own = replace(own, skipped=(*own.skipped, *_skipped(document, entry)))
        creatures[entry.name] = enlisted(own, team, member.privileged, can_send)
    return team, creatures


def enlisted(creature: Creature, team: Team, privileged: bool, can_send: bool = True) -> Creature:
    offer, expected = TeamTools(team), expected_tools(creature)
    given = offer.for_all() if can_send else []
    given += offer.for_privileged() if privileged else []
    given += [tool for tool in older_tools(offer, can_send, privileged) if tool.name in expected]
    tools = {**creature.tools, **{tool.name: tool for tool in given}}
    missing = {name: why for name, why in creature.missing_tools.items() if name not in expected}
    for name in sorted(expected - tools.keys()):
        missing[name] = f"{creature.name}: `{name}` is not offered: {why_not_offered(offer, name)}"
    rules = (*creature.rules, RelayRule(team))
    return replace(creature, tools=tools, rules=rules, missing_tools=missing)


def _skipped(document: Document, entry: _Entry) -> Iterator[str]:
    if entry.spec.output_log_size:
        yield str(document.error((*entry.keys, "output_log_size"), "skipped: all turns are logged"))


def _recipe_in(document: Document) -> Document:
    data = document.data
    if isinstance(data, dict) and data.keys() == {"terrarium"}:
        return document.part(("terrarium",), data["terrarium"] or {})
    return document


def _entries(document: Document, recipe: Recipe, env: Mapping[str, str]) -> Iterator[_Entry]:
    given: list[tuple[Keys, dict[str, object]]] = []
    if recipe.root is not None:
        given.append((("root",), recipe.root | {"name": _ROOT}))
    given += [(("creatures", index), data) for index, data in enumerate(recipe.creatures)]
    if not given:
        raise document.error(("creatures",), "a team needs at least one creature")
    for keys, data in given:
        if not isinstance(name := data.get("name"), str):
            raise document.error(keys, "`name` is missing: each creature of a team needs one")
        own = {key: value for key, value in data.items() if key not in MemberSpec.model_fields}
        if "config" in own and "base_config" not in own:
            own["base_config"] = own.pop("config")
        config = document.part(keys, own)
        spec = {"output_wiring": ConfigChain.load(config, env).value("output_wiring")}
        spec |= {key: data[key] for key in data.keys() & MemberSpec.model_fields}
        yield _Entry(str(name), keys, config, document.part(keys, spec).read(MemberSpec))


def _topology(document: Document, recipe: Recipe, entries: list[_Entry], team: str) -> Topology:
    topology = Topology(max_hops=recipe.max_hops, recipe=str(document.path))
    for entry in entries:
        is_root = recipe.root is not None and entry is entries[0]
        with _blamed(entry.config, "name"):
            if entry.name in topology.members:
                raise ConfigError(f"another creature is named `{entry.name}`")
            member = Member(entry.name, f"{team}/{entry.name}", privileged=is_root)
            root = topology.root or (_ROOT if is_root else "")
            topology = replace(topology.with_member(member), root=root)
    for name, channel in recipe.channels.items():
        if name not in topology.all_channels:  # each creature has its own in any case
            with _blamed(document, "channels", name):
                made = Channel(channel.description, channel.deliver == "one")
                topology = topology.with_channel(name, made)
    for entry in entries:
        topology = _connected(topology, entry)
    topology = replace(topology, max_creatures=recipe.max_creatures)
    edition = hashlib.sha256(TOPOLOGY.dump_json(replace(topology, recipe=""))).hexdigest()[:16]
    # A channel's `type` is no part of the edition, so that stored teams keep their changes.
    queues = {name: channel.delivers_one for name, channel in recipe.channels.items()}
    return replace(topology.with_delivery(queues), edition=edition)


def _connected(topology: Topology, entry: _Entry) -> Topology:
    for channel in entry.spec.channels.listen:
        with _blamed(entry.config, "channels", "listen"):
            topology = topology.with_listener(entry.name, channel)
    for channel in entry.spec.channels.can_send:
        with _blamed(entry.config, "channels", "can_send"):
            topology = topology.with_sender(entry.name, channel)
    for index, wired in enumerate(entry.spec.output_wiring):
        with _blamed(entry.config, "output_wiring", index):
            topology = topology.with_wire(entry.name, wired.wire, wired.allow_self_trigger)
    return topology


def _introduction(member: Member, topology: Topology) -> str:
    others = ", ".join(name for name in topology.members if name != member.name)
    lines = [f"You are {member.name}" + (f", in a team with {others}." if others else ".")]
    if member.wires:
        lines.append(f"Your answers go to {', '.join(wire.to for wire in member.wires)}.")
    for name in topology.open_to(member):
        if channel := topology.channels.get(name):
            listeners = ", ".join(m.name for m in topology.listeners(name, member.name))
            heard = f"read by {listeners or 'whoever asked the team'}"
            lines.append(f"Channel {name} ({heard}): {channel.description}".rstrip(": "))
    return "\n".join(lines)


@contextmanager
def _blamed(document: Document, *keys: str | int) -> Iterator[None]:
    try:
        yield
    except (ConfigError, ConflictError, InvalidRequestError, NotFoundError) as error:
        raise document.error(keys, error) from None
