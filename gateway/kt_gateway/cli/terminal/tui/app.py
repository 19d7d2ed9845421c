"""`--mode tui`: the conversation, with sessions to its left, and tools and asides to its right."""

from dataclasses import dataclass, replace
from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import Button, Footer, OptionList, Static, TextArea

from kt_engine.util.clock import local_time
from kt_gateway.cli.terminal.chats import TerminalChat
from kt_gateway.cli.terminal.controller import TerminalController
from kt_gateway.cli.terminal.display import (
    AssistantText,
    DisplayEvent,
    Draft,
    Notice,
    Opened,
    SessionState,
    ToolProgress,
    UserText,
    safe,
)
from kt_gateway.cli.terminal.render import (
    Markdown,
    call_to_answer,
    render,
    settled_length,
    tool_line,
)
from kt_gateway.cli.terminal.tui.terrarium import TerrariumPane

_MOST_ENTRIES = 300
_SHORT_RESULT = 3
_LISTED = 50
_ROOM_FOR_SESSIONS = 110
_ROOM_FOR_TOOLS = 80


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
    """A pane that scrolls along with its last entry, unless the user has scrolled away."""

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
    """Shows messages, and under them the answer that is being written."""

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
            self._blocks.append(self.append(Static(classes="assistanttext")))
        if length:
            self._blocks[-1].update(Markdown(rest[:length]))
            self._blocks.append(self.append(Static(classes="assistanttext")))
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


class Tui(App[None]):
    """The full-screen terminal, built on Textual."""

    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "#composer"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "stop", "Stop", priority=True),
        Binding("ctrl+n", "new", "New", priority=True),
        Binding("f2", "pane('sessions')", "Sessions", priority=True),
        Binding("f3", "pane('right')", "Tools", priority=True),
        Binding("f4", "aside", "Ask aside", priority=True),
        Binding("f5", "terrarium", "Terrarium", priority=True),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("ctrl+d", "leave", "Leave", priority=True),
    ]

    def __init__(self, controller: TerminalController) -> None:
        super().__init__()
        self._controller = controller
        self._state = SessionState("idle")
        self._chats: list[TerminalChat] = []
        self._main, self._side = ConversationPane(id="main"), ConversationPane(id="side")
        self._trace = Trace(id="trace")
        self._sessions = OptionList(id="sessions", markup=False)

    def compose(self) -> ComposeResult:
        yield Static(id="about")
        with Horizontal():
            yield self._sessions
            with Vertical(id="middle"):
                yield self._main
                with Horizontal(id="bar"):
                    yield Static(id="status")
                    yield Button("Yes", "success", id="yes", compact=True)
                    yield Button("Always", "warning", id="always", compact=True)
                    yield Button("No", "error", id="no", compact=True)
                yield Composer("Write here. /help lists the commands", id="composer")
            with Vertical(id="right"):
                yield self._trace
                yield self._side
                yield Composer("Ask aside, or /merge", id="aside", aside=True)
        yield Footer()

    def on_mount(self) -> None:
        self._sessions.border_title, self._trace.border_title = "Sessions", "Tools"
        self._side.border_title = "Side questions"
        self._sessions.display = self.size.width >= _ROOM_FOR_SESSIONS
        self.query_one("#right").display = self.size.width >= _ROOM_FOR_TOOLS
        self._show_state(self._state)

    def on_ready(self) -> None:
        self.run_worker(self._follow())

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        word, _, question = sent.text.strip().partition(" ")
        if word in ("/exit", "/quit"):
            return self.exit()
        if word == "/btw" and question:
            self._show(UserText(question, aside=True))
        else:
            self._show(UserText(sent.text, sent.aside))
        return self._controller.type(sent.text, aside=sent.aside)

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self._controller.type(pressed.button.id or "")
        self._show_state(replace(self._state, activity="working"))  # a second press is no message
        self.query_one("#composer").focus()

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        if self._state.activity == "idle":
            self._controller.open(self._chats[selected.option_index])
        else:
            self._show(Notice("This session is still at work. Wait, or stop it first.", "warning"))
        self.query_one("#composer").focus()

    def action_stop(self) -> None:
        if self._state.activity != "idle":
            self._controller.type("/stop")
        elif selected := self.screen.get_selected_text():
            self.copy_to_clipboard(selected)
        elif isinstance(self.focused, Composer):
            self.focused.clear()

    def action_new(self) -> None:
        self._controller.type("/new")

    def action_aside(self) -> None:
        self.query_one("#right").display = True
        aside = self.query_one("#aside")
        self.set_focus(self.query_one("#composer") if self.focused is aside else aside)

    def action_page(self, direction: int) -> None:
        pane = self._side if self.focused is self.query_one("#aside") else self._main
        (pane.scroll_page_down if direction > 0 else pane.scroll_page_up)(animate=False)

    def action_pane(self, id: str) -> None:
        pane = self.query_one(f"#{id}")
        pane.display = not pane.display
        self.set_focus(pane if pane.display and pane.can_focus else self.query_one("#composer"))

    async def action_terrarium(self) -> None:
        if shown := self.query(TerrariumPane):
            await shown.remove()
        else:
            await self.query_one("#middle").mount(TerrariumPane(self._controller), before=0)

    def action_leave(self) -> None:
        """As in a shell, with text at hand it deletes a character."""
        if isinstance(self.focused, Composer) and self.focused.text:
            self.focused.action_delete_right()
        else:
            self.exit()

    async def _follow(self) -> None:
        while True:
            event = await self._controller.events.get()
            if not self.is_running:  # Textual takes the widgets down before it ends a worker
                return
            self._show(event)
            if isinstance(event, SessionState):
                await self._list_sessions()

    def _show(self, event: DisplayEvent) -> None:
        match event:
            case Opened():
                about = (event.creature, "bold"), f" · {event.model} · {event.folder}"
                self.query_one("#about", Static).update(Text.assemble(*about))
                for pane in (self._main, self._side, self._trace):
                    pane.clear()
                for terrarium in self.query(TerrariumPane):
                    terrarium.follow()
            case Draft():
                self._pane_for(event.aside).draft = event.text
            case UserText() | AssistantText():
                self._pane_for(event.aside).add(event)
            case Notice():
                self._main.add(event)
            case ToolProgress():
                self._trace.add(event)
                if event.outcome and not self.query_one("#right").display:
                    self._main.add(event)
            case SessionState():
                self._show_state(event)

    def _pane_for(self, aside: bool) -> ConversationPane:
        if aside:
            self.query_one("#right").display = True
        return self._side if aside else self._main

    def _show_state(self, state: SessionState) -> None:
        self._state = state
        status = Text("Working…" if state.activity == "working" else "", "dim")
        if call := call_to_answer(state):
            status = Text(call, "bold yellow")
        self.query_one("#status", Static).update(status)
        for button in self.query(Button):
            offered = state.grantable or button.id != "always"
            button.display = state.activity == "approval" and offered

    async def _list_sessions(self) -> None:
        self._chats = await self._controller.chats.latest(_LISTED)
        self._sessions.set_options(map(self._entry, self._chats))
        sessions = [chat.session for chat in self._chats]
        if self._state.session in sessions:
            self._sessions.highlighted = sessions.index(self._state.session)

    def _entry(self, chat: TerminalChat) -> Text:
        at = local_time(chat.updated_at)
        title = Text(safe(chat.title) or "(untitled)")
        title.truncate(23, overflow="ellipsis")
        return title.append(f"\n{at:%d %b %H:%M}  {(chat.session or '')[:6]}", "dim")


async def tui(controller: TerminalController) -> None:
    await Tui(controller).run_async()
