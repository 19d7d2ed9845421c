"""The `permgate` plugin, as rules for `require_approval`, and the check of all that guards name."""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from pydantic import NonNegativeFloat

from kt_engine.config.fields import Many, Section
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.loader.compat.tool_names import (
    guarded_names,
    is_known,
    our_names,
    skipped_tools,
    team_tools,
)
from kt_engine.loader.config_chain import ConfigChain, ConfigItem

_ANY_OF_MCP = "*.*"


class PermgateOptions(Section):
    gated_tools: Many[str] = ()
    """Tools that need approval. Default: all."""
    allowlist: Many[str] = ()
    """Tools among those that do not."""
    timeout_s: NonNegativeFloat | None = None
    """No effect: a request lapses after the host's own wait."""

    def rules(self) -> list[str]:
        allowed = set(our_names(self.allowlist))
        if not self.gated_tools or "*" in self.gated_tools:
            return sorted(_all_but(allowed))
        gated = [name for name in guarded_names(self.gated_tools) if name not in allowed]
        return [_ANY_OF_MCP if name == "mcp_call" else name for name in gated]


def _all_but(names: Collection[str]) -> Iterator[str]:
    """Patterns for every other name, since a list would miss the tools that come later."""
    stems = {"", *(name[: end + 1] for name in names for end in range(len(name)))}
    for stem in stems:
        if stem and stem not in names:
            yield stem
        onward = "".join(sorted(other[-1] for other in stems if other and other[:-1] == stem))
        yield f"{stem}[!{onward}]*" if onward else f"{stem}?*"


def check_approvals(chain: ConfigChain, creature: Creature) -> None:
    _require_tools(chain, creature, chain.joined("require_approval", str))


def check_guarded(chain: ConfigChain, creature: Creature, named: Iterable[ConfigItem[str]]) -> None:
    """A plugin may also name built-in tools that the creature does not have."""
    skipped = skipped_tools(chain)
    entries = [entry for entry in named if entry.spec in skipped or not is_known(entry.spec)]
    _require_tools(chain, creature, entries)


def _require_tools(chain: ConfigChain, creature: Creature, entries: list[ConfigItem[str]]) -> None:
    """A misspelt name would guard nothing."""
    names = {name for kin in creature.family() for name in kin.tools} | team_tools(chain)
    servers = [n for kin in creature.family() for group in kin.toolsets for n in group.namespaces()]
    for entry in entries:
        first, dot, _ = our_names([entry.spec])[0].partition(".")
        valid = servers if dot else [*names, *(f"{server}.*" for server in servers)]
        if any(fnmatchcase(name, first) for name in valid):
            continue
        with entry.blamed():
            if any(fnmatchcase(name, entry.spec) for name in skipped_tools(chain)):
                raise ConfigError(f"`{entry.spec}` guards a tool that is skipped. Remove both")
            what = "MCP server" if dot else "tool (for MCP, write `server.tool`)"
            raise ConfigError(f"`{entry.spec}` matches no {what}. {nearest(first, valid)}")
