"""The names that may stand under `tools:` with no module, KohakuTerrarium's among them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.spec import ModuleSpec

SHELLS = frozenset({"bash", "python"})
COME_BY_THEMSELVES = ("skill", "mcp_list", "mcp_call", "mcp_connect", "mcp_disconnect")
# These need a host that stays up, or one that has chats or an image service.
HOSTED = (
    *("add_schedule", "list_schedules", "delete_schedule"),
    *("read_chat", "post_message", "generate_image"),
)
RENAMED = {
    "add_timer": ("add_schedule",),
    "delete_trigger": ("delete_schedule", "list_schedules"),
    "image_gen": ("generate_image",),
}

_OF_A_TEAM = ("send_message", "send_channel", "group_*", "terrarium_*")
_SAME_TOOL = (
    ("send_channel", "send_message", "terrarium_send"),
    ("group_status", "terrarium_status"),
)
_LACKING = (
    *("show_card", "canvas_image", "grok_image_gen", "video_gen", "watch_channel"),
    *("drive_*", "creature_*"),
)


@cache
def built_in_tools() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="kt_engine.tools")}


def our_names(names: Iterable[str]) -> list[str]:
    return [ours for name in names for ours in RENAMED.get(name, [name])]


def guarded_names(patterns: Iterable[str]) -> list[str]:
    """As `our_names`, but a guard on one name of a team's tool also covers its other names."""
    given = our_names(patterns)
    covered = (
        names for names in _SAME_TOOL if any(fnmatchcase(n, p) for n in names for p in given)
    )
    return list(dict.fromkeys([*given, *(name for names in covered for name in names)]))


def is_of_a_team(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _OF_A_TEAM)


def is_lacking(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _LACKING)


def spelt_out() -> list[str]:
    patterns = [*built_in_tools(), *COME_BY_THEMSELVES, *HOSTED, *RENAMED, *_OF_A_TEAM, *_LACKING]
    return [name for name in patterns if "*" not in name]


def is_known(name: str) -> bool:
    return name in spelt_out() or is_of_a_team(name) or is_lacking(name)


def team_tools(chain: ConfigChain) -> set[str]:
    names = (entry.spec.name for entry in chain.joined("tools", ModuleSpec))
    return set(filter(is_of_a_team, names))


def skipped_tools(chain: ConfigChain) -> set[str]:
    """Returns the tools that were skipped. Call it only after the tools are loaded."""
    return {entry.spec.name for entry in chain.joined("tools", ModuleSpec) if entry.is_skipped}
