"""The parts of the full-screen terminal."""

from dataclasses import dataclass
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widgets import Static, TextArea

from kt_gateway.cli.terminal.display import AssistantText, Notice, ToolProgress, UserText
from kt_gateway.cli.terminal.render import Markdown, render, settled_length, tool_line

_MOST_ENTRIES = 300
_SHORT_RESULT = 3


class Composer(TextArea):
    """Enter sends, and a pasted text keeps its lines."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,alt+enter", "add_line", show=False)]

    @dataclass
    class Sent(Message):
        text: str
        aside: bool

    def __init__(self, placeholder: str, *, id: str, aside: bool = False) -> None:
        super().__init__(placeholder=placeholder, id=id, highlight_cursor_line=False)
        self._aside = aside

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default().stop()
            if self.text.strip():
                self.post_message(self.Sent(self.text, self._aside))
            self.clear()

    def action_add_line(self) -> None:
        self.insert("\n")


class _Pane(VerticalScroll):
    """It follows its end, unless the user has scrolled away from that."""

    def append(self, entry: Static) -> Static:
        self.mount(entry)
        for old in self.children[:-_MOST_ENTRIES]:
            old.remove()
        return entry

    def watch_virtual_size(self) -> None:
        self.call_after_refresh(self._anchor_if_full)

    def on_resize(self) -> None:
        self.call_after_refresh(self._anchor_if_full)

    def clear(self) -> None:
        self.anchor(False)
        self.remove_children()

    def _anchor_if_full(self) -> None:
        """Anchored, a short conversation would hang at the bottom of the pane."""
        if (is_full := self.max_scroll_y > 0) != self.is_anchored:
            self.anchor(is_full)
            self.scroll_end(animate=False)


class ConversationPane(_Pane):
    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self.draft = ""
        self._drawn = ""
        self._settled = ""
        self._blocks: list[Static] = []

    def on_mount(self) -> None:
        self.set_interval(0.1, self._draw_draft)

    def add(self, event: UserText | AssistantText | Notice | ToolProgress) -> None:
        if isinstance(event, AssistantText) and event.text.startswith(self.draft.rstrip()):
            self.draft = ""
        self._drop_draft()
        self.append(Static(render(event), classes=type(event).__name__.lower()))
        if isinstance(event, UserText):
            self.scroll_end(animate=False)

    def clear(self) -> None:
        self.draft = ""
        self._drop_draft()
        super().clear()

    def _draw_draft(self) -> None:
        """Only its last block is drawn again, however long it grows."""
        if self.draft == self._drawn:
            return
        if not self.draft or not self.draft.startswith(self._settled):
            self._drop_draft()
        if not (rest := self.draft[len(self._settled) :]):
            return
        length = settled_length(rest)
        if not self._blocks:
            self._blocks.append(self.append(Static(classes="said")))
        if length:
            self._blocks[-1].update(Markdown(rest[:length]))
            self._blocks.append(self.append(Static(classes="said")))
        self._blocks[-1].update(Markdown(rest[length:]))
        self._settled, self._drawn = self._settled + rest[:length], self.draft

    def _drop_draft(self) -> None:
        for block in self._blocks:
            block.remove()
        self._blocks, self._settled, self._drawn = [], "", ""


class _Call(Static):
    """A click shows all of its arguments and its result."""

    def __init__(self, use: ToolProgress) -> None:
        super().__init__()
        self._is_unfolded = False
        self.set(use)

    def set(self, use: ToolProgress) -> None:
        self._use = use
        lines: list[RenderableType] = [tool_line(use)]
        if self._is_unfolded:
            lines += [Text(use.arguments), Text(use.result, "dim")]
        else:
            first = use.result.strip().splitlines()[:_SHORT_RESULT]
            lines += [Text(f"  {line}", "dim", no_wrap=True, overflow="ellipsis") for line in first]
        self.update(Group(*lines))

    def on_click(self) -> None:
        self._is_unfolded = not self._is_unfolded
        self.set(self._use)


class Trace(_Pane):
    def __init__(self, *, id: str) -> None:
        super().__init__(id=id)
        self._running_calls: dict[str, _Call] = {}

    def add(self, use: ToolProgress) -> None:
        if call := self._running_calls.pop(use.key, None):
            call.set(use)
        else:
            self.append(call := _Call(use))
        if not use.outcome:
            self._running_calls[use.key] = call
