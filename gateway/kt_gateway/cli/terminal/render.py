"""Renders display events with rich. Text is never read as rich's markup."""

from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderableType
from rich.panel import Panel
from rich.syntax import Syntax
from rich.text import Text

from kt_engine.session.events import Outcome
from kt_gateway.cli.terminal.display import (
    AssistantText,
    Notice,
    SessionState,
    ToolProgress,
    UserText,
)

# HTML stays text: rich would drop it unseen.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_LEVELS = {"hint": "dim", "warning": "yellow", "error": "red"}


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 2))


class Markdown(markdown.Markdown):
    """Markdown as a chat shows it: line breaks are kept, and a link shows where it leads."""

    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str, style: str = "none") -> None:
        super().__init__("", style=style, hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":
                token.type = "hardbreak"


def settled_length(draft: str) -> int:
    """Return the length of the finished blocks, whose rendering no further text can change."""
    lines = draft.split("\n")[:-1]
    starts = [t.map[0] for t in _PARSER.parse("\n".join(lines)) if t.map and not t.level]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if starts else 0


def render(event: UserText | AssistantText | ToolProgress | Notice) -> RenderableType:
    match event:
        case UserText():
            return Text.assemble(("› ", "bold cyan"), (event.text, "bold"))
        case AssistantText(kind="request"):
            return boxed(Markdown(event.text), "Approval", "yellow")
        case AssistantText():
            return Markdown(event.text)
        case ToolProgress():
            return tool_line(event)
        case Notice():
            return Text(event.text, _LEVELS[event.level])


def boxed(content: RenderableType, title: str, colour: str) -> Panel:
    return Panel(content, title=title, title_align="left", border_style=colour)


def tool_line(use: ToolProgress) -> Text:
    mark = ("…", "yellow") if not use.outcome else ("✓", "green")
    line = Text(no_wrap=True, overflow="ellipsis")
    details = [(f"  {_one_line(use.arguments)}", "dim")]
    if use.outcome and use.outcome != Outcome.OK:
        mark = ("✗", "red")
        details.insert(0, (f" ({use.outcome})", "red"))
    return line.append_tokens([mark, (f" {_one_line(use.label)}", "bold"), *details])


def call_to_answer(state: SessionState) -> str:
    """Return the question for the user, which is blank unless a call waits for them."""
    if state.activity == "approval":
        always = ", a = always" if state.grantable else ""
        return f"Allow {state.action}? y = yes, n = no{always}"
    return "Your answer?" if state.activity == "question" else ""


def _one_line(text: str) -> str:
    return " ".join(text.split())[:300]
