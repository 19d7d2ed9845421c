"""The `sandbox` plugin. It can only narrow what the host allows."""

from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from kt_engine.config.fields import Many, Section
from kt_engine.config.files import relative
from kt_engine.creature.plugins import PluginBlockError
from kt_engine.loader.compat.tool_names import SHELLS
from kt_engine.tools.setup import Containment

_EDITORS = {"edit", "multi_edit", "json_write", "notebook_edit"}
_NEEDING = {
    "fs_read": {"read", "glob", "grep", "tree", "json_read", "notebook_read", "send_file"}
    | {"query_table"}
    | _EDITORS
    | SHELLS,
    "fs_write": {"write"} | _EDITORS | SHELLS,
    "network": {"web_fetch", "web_search"},
}
_DENIED_BY = {
    "pure": {"fs_read", "fs_write", "network"},
    "read_only": {"fs_write", "network"},
    "network": {"fs_read", "fs_write"},
}

_Reach = Literal["deny", "workspace", "broad"]
_Profile = Literal["pure", "read_only", "workspace", "network", "shell"]


def _whole_path(text: str) -> str:
    if not relative(text).is_absolute() or set(text) & set("*?[$"):
        raise ValueError("write a whole path, from / or ~, with no pattern: no other can be hidden")
    return text


class SandboxOptions(Section):
    profile: Annotated[_Profile, BeforeValidator(lambda value: str(value).lower())] = "workspace"
    """`pure` denies all, `read_only` writing and the network, `network` files, the rest nothing."""
    fs_read: _Reach | None = None
    """`deny` blocks the shells and the file tools that read. Default: by `profile`."""
    fs_write: _Reach | None = None
    """`deny` blocks the shells and the file tools that write. Default: by `profile`."""
    fs_deny: Many[Annotated[str, AfterValidator(_whole_path)]] = ()
    """Whole paths to hide from file tools and the sandboxed shell."""
    network: Literal["allow", "deny"] | None = None
    """`deny` blocks `web_fetch` and `web_search`. Default: by `profile`."""
    network_allowlist: Many[str] = ()
    """Refused unless the network is denied, since it cannot be enforced."""
    blocked_tools: Many[str] = ()
    """Tools to block."""

    def denies(self, key: str) -> bool:
        given = getattr(self, key)
        return given == "deny" if given else key in _DENIED_BY.get(self.profile, ())

    @model_validator(mode="after")
    def _can_be_enforced(self) -> Self:
        if self.network_allowlist and not self.denies("network"):
            raise ValueError(
                "`network_allowlist` cannot be enforced here. Write `network: deny`, or remove it"
                " to allow the public web"
            )
        if any("." in name for name in self.blocked_tools):
            raise ValueError("`blocked_tools` cannot pick an MCP tool. Use its server's `tools`")
        return self


class SandboxPlugin:
    def __init__(self, options: SandboxOptions, blocked: set[str]) -> None:
        self.is_offline = options.denies("network")
        self.may_read = not options.denies("fs_read")
        self.hidden = tuple(relative(path).resolve() for path in options.fs_deny)
        self._blocked = blocked.union(*(_NEEDING[key] for key in _NEEDING if options.denies(key)))

    async def pre_tool_execute(self, args: object, *, tool_name: str) -> None:
        if any(fnmatchcase(tool_name, pattern) for pattern in self._blocked):
            raise PluginBlockError(f"the sandbox does not allow `{tool_name}`.")


def confined(host: Containment, plugins: Iterable[object]) -> tuple[Containment, bool]:
    """What these leave of what the host allows, and whether they deny the network."""
    if not (boxes := [plugin for plugin in plugins if isinstance(plugin, SandboxPlugin)]):
        return host, False
    hidden = (*host.hidden, *(path for box in boxes for path in box.hidden))
    sandbox = "auto" if host.sandbox == "off" else host.sandbox
    return replace(host, sandbox=sandbox, hidden=hidden), any(box.is_offline for box in boxes)
