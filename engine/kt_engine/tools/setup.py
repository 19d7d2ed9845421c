"""What a built-in tool is made from. An entry point in `kt_engine.tools` names a `Factory`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from kt_engine.config.fields import Section
from kt_engine.errors import KTError
from kt_engine.tools.memory.settings import MemorySettings
from kt_engine.tools.quota import Quota
from kt_engine.tools.tool import Tool
from kt_engine.tools.web.settings import SearchSettings

SandboxMode = Literal["auto", "required", "off"]


@dataclass(frozen=True, slots=True)
class Folder:
    """One of a creature's `folders`, which its tools see beside the workspace."""

    path: Path
    """Absolute, with no links left in it."""
    write: bool = False


@dataclass(frozen=True, slots=True)
class Containment:
    """What the host allows the tools of all its creatures."""

    sandbox: SandboxMode = "off"
    hidden: tuple[Path, ...] = ()
    """The host's config and data. Only a call's own workspace and installed packages show of
    these, whatever folder they lie in."""
    web_search: SearchSettings = field(default_factory=SearchSettings)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """Those that the host itself provides, to creatures that list them."""
    quota: Quota | None = None
    commands: frozenset[str] = frozenset()
    """The names of the host's own chat commands, which no creature may take."""

    def workspace_limit(self, workspace: Path) -> int | None:
        """The bytes that a workspace may hold, if it is bounded."""
        return self.quota.limit_of(workspace) if self.quota else None


@dataclass(frozen=True, slots=True)
class ToolSetup:
    options: Mapping[str, object] = field(default_factory=dict)
    """The tool's own keys in the creature's config, to be checked against a `Section`."""
    folders: tuple[Folder, ...] = ()
    containment: Containment = field(default_factory=Containment)
    memory: MemorySettings = field(default_factory=MemorySettings)


class ToolOptions(Section):
    """The options that every tool has."""

    timeout: PositiveFloat | None = None
    """Seconds for one call. Default: the tool's, which is 600 for your own."""
    max_output: PositiveInt | None = None
    """Characters of a result. Past it, the head and the tail are kept. Default: 30000."""

    def applied_to(self, tool: Tool) -> Tool:
        timeout, max_output = self.timeout or tool.timeout, self.max_output or tool.max_output
        return replace(tool, timeout=timeout, max_output=max_output)


class ToolUnavailableError(KTError):
    """A factory raises this if its tool cannot be offered here, with the cause and the fix."""


Factory = Callable[[ToolSetup], Tool | None]
"""For wrong options it raises `ConfigError` or pydantic's own. None means that it is not set up."""
