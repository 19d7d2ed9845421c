"""The `context_files` plugin, which shows the model a repository's AGENTS.md and its like."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import PositiveInt

from kt_engine.config.fields import Many, Section
from kt_engine.models.messages import ModelMessage, UserMessage
from kt_engine.store.sessions import SUMMARISER
from kt_engine.tools.context import ModelCallContext
from kt_engine.tools.setup import Folder
from kt_engine.tools.tool import ToolError
from kt_engine.util.decoding import NO_TEXT, decode
from kt_engine.util.text import redact

_OPENING = (
    "[The conventions of the project that you work in. Follow them, unless your own instructions or"
    " the person say otherwise. Of two that disagree, the one nearer the working folder wins.]"
)
_CLOSING = "[End of the conventions.]"


class ContextFilesOptions(Section):
    files: Many[str] = ("AGENTS.md", "CLAUDE.md", ".kt/context.md", ".cursorrules")
    """Looked for in the working folder, and in each above it up to its repository's root."""
    max_per_file_bytes: PositiveInt = 16384
    """A longer file is cut, and the model is told."""
    max_total_bytes: PositiveInt = 32768
    """For all files together. The nearest come first."""
    agent_names: Many[str] = ()
    """The creatures that get them. Default: all."""
    enabled: bool = True
    """`false` turns off one that is inherited."""


@dataclass(frozen=True, slots=True)
class ContextFiles:
    options: ContextFilesOptions
    hidden: tuple[Path, ...]
    """What the creature's file tools may not see either."""

    @property
    def applies_to(self) -> tuple[str, ...]:
        return self.options.agent_names

    async def pre_llm_call(
        self, messages: list[ModelMessage], context: ModelCallContext
    ) -> list[ModelMessage] | None:
        """Puts the files before the first message, where they are cached and never compacted."""
        first = messages[0]
        if context.agent_name.endswith(SUMMARISER) or not isinstance(first, UserMessage):
            return None
        if first.heading.startswith(_OPENING):  # A sub-agent has its parent's plugin too.
            return None
        if not (files := await asyncio.to_thread(list, self._read(context.working_dir))):
            return None
        heading = "\n\n".join([_OPENING, *files, _CLOSING, first.heading])
        return [replace(first, heading=heading), *messages[1:]]

    def _read(self, workspace: Path) -> Iterator[str]:
        from kt_engine.tools.files.scope import FileScope

        folders = self._folders(workspace.resolve())
        scope = FileScope(workspace, map(Folder, folders[1:]), self.hidden)
        room, seen = self.options.max_total_bytes, set()
        for path in (folder / name for folder in folders for name in self.options.files):
            most = min(room, self.options.max_per_file_bytes)
            try:
                with scope.open(real := scope.locate(path)) as file:
                    data = file.read(most + 1)
            except ToolError:  # It is missing, or a link that leads out of bounds.
                continue
            if data and real not in seen:
                seen.add(real)
                room -= len(data[:most])
                yield f"[{scope.name(path)}]\n{_text(data, most)}"

    def _folders(self, workspace: Path) -> list[Path]:
        """Lists the working folder, and those above it that are in the same repository."""
        upward = [workspace, *workspace.parents]
        # A gateway's data folder may lie in its operator's repository, which is not the creature's.
        if any(path.resolve() in upward for path in self.hidden):
            return [workspace]
        root = next((folder for folder in upward if (folder / ".git").exists()), workspace)
        return upward[: upward.index(root) + 1]


def _text(data: bytes, most: int) -> str:
    is_cut = len(data) > most
    if not (decoded := decode(data[:most], cut=is_cut)):
        return f"[Left out: {NO_TEXT}.]"
    text = redact(decoded.text).replace("\r\n", "\n").strip()
    return f"{text}\n[The rest of this file is left out.]" if is_cut else text
