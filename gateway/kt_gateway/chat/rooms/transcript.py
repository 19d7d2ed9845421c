"""Writes a chat's past messages as a model is shown them."""

import json
from collections.abc import Sequence
from datetime import tzinfo

from kt_adapters import Attachment, PastMessage
from kt_engine.util.clock import local_time


def transcript(
    messages: Sequence[PastMessage], zone: tzinfo | None, budget: int, longest: int
) -> tuple[str, Sequence[PastMessage]]:
    """The latest messages that fit the budget of characters, and which those are."""
    lines: list[str] = []
    for message in reversed(messages):
        line = f"{local_time(message.sent_at, zone):%H:%M} {_said(message, longest)}"
        if (budget := budget - len(line) - 1) < 0 and lines:
            break
        lines.insert(0, line)
    shown, days = messages[len(messages) - len(lines) :], dict[str, list[str]]()
    for message, line in zip(shown, lines, strict=True):
        days.setdefault(f"{local_time(message.sent_at, zone):%a %Y-%m-%d (%Z)}", []).append(line)
    return "\n".join(line for day, said in days.items() for line in [day, *said]), shown


def named(name: str, user: str) -> str:
    return f"{json.dumps(name, ensure_ascii=False)} (id {user})" if user else name


def quoted(text: str, longest: int) -> str:
    """Quoted, what someone said cannot end the list, or pass for another's line."""
    cut = f" [{len(text) - longest:,} more characters are left out]" if len(text) > longest else ""
    return json.dumps(text[:longest], ensure_ascii=False) + cut


def sent_files(files: Sequence[Attachment]) -> str:
    names = ", ".join(json.dumps(file.name[:100], ensure_ascii=False) for file in files)
    return f" (sent {names})" if files else ""


def _said(message: PastMessage, longest: int) -> str:
    author = message.author
    who = named(author.name, author.id) + (", a bot" if author.is_bot else "")
    if message.ours:
        who = "This bot" + (f", as {author.name}" if author.name and not author.id else "")
    thread = f" (has replies: thread={message.thread})" if message.thread else ""
    return f"{who}: {quoted(message.text, longest)}{sent_files(message.attachments)}{thread}"
