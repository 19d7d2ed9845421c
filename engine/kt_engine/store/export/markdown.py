"""A log as a Markdown transcript. Nothing that was said in it can pass for its structure."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from kt_engine.models.messages import Image, ToolCall, ToolMessage
from kt_engine.session import events
from kt_engine.session.history import in_effect
from kt_engine.session.replay import Logged, Unreadable, readable
from kt_engine.util.text import scrubbed


def markdown(log: Sequence[Logged], title: str, creature: str) -> Iterator[str]:
    """Its blocks, to be joined as they are."""
    standing = {entry.position for entry in in_effect(readable(log))}
    yield f"# {_inline(title)}\n"
    for entry in log:
        if isinstance(entry, Unreadable):
            blocks = [f"*An event that this release cannot read: {_inline(entry.kind)}.*"]
        else:
            when = f"{datetime.fromtimestamp(entry.at, UTC):%Y-%m-%d %H:%M:%S} UTC"
            when += " (undone)" if entry.position not in standing else ""
            blocks = _said(entry.event, when, _inline(creature)) or _happened(entry.event)
        yield from (f"\n{block}\n" for block in blocks if block)


def _said(event: events.Event, when: str, creature: str) -> list[str]:
    match event:
        case events.MessageHeard(message=message):
            who = _inline(message.sender.name or message.sender.kind)
            said = [_quoted(message.text), *map(_image, message.images)]
            return [f"## {who}, {when}", *map(_given, message.results), *said]
        case events.ModelAnswered(message=answer):
            calls = map(_call, answer.calls)
            draft = " (a draft)" if event.withheld else ""
            return [f"## {creature}, {when}{draft}", _quoted(event.text), *calls]
        case events.ToolFinished():
            files = [f"*Sends the file {_inline(file.name)}.*" for file in event.files]
            result = f"Result of {_inline(event.name)} ({event.outcome}):\n\n{_fenced(event.text)}"
            return [result, *map(_image, event.images), *files]
        case events.Noted(note=note):
            who = creature if note.is_own else "Note"
            more = [*map(_image, note.images), *map(_call, note.calls), *map(_given, note.results)]
            return [f"## {who}, {when}", _quoted(note.text), *more]
        case events.Relayed():
            to = _inline(event.channel or ", ".join(event.to) or "the asker")
            return [f"## {_inline(event.sender)} to {to}, {when}", _quoted(event.text)]
    return []


def _call(call: ToolCall) -> str:
    return f"Calls {_inline(call.name)}:\n\n{_fenced(call.arguments)}"


def _given(result: ToolMessage) -> str:
    return f"Result of the caller's tool:\n\n{_fenced(result.text)}"


def _happened(event: events.Event) -> list[str]:
    """Bookkeeping is left out."""
    match event:
        case events.WaitEnded(answer=answer) if answer and answer.sender.kind == "person":
            return [f"Answered for {_inline(answer.sender.name)}:", _quoted(answer.text)]
        case events.TurnFinished() if event.status != "done":
            why = _quoted(event.error or event.notice)
            return [_quoted(event.partial), f"*The turn ended: {event.status}.*", why]
        case events.Compacted():
            return ["*From here on, the model sees the older part as:*", _quoted(event.summary)]
        case events.Forked():
            return ["*A side conversation branches off here.*"]
    return []


def _image(image: Image) -> str:
    return f"*An image: {_inline(PurePath(image.path).name)}*"


def _quoted(text: str) -> str:
    """Its own Markdown is kept, unless that could hold HTML or load an image."""
    if "<" in text or "![" in _plain(text):
        return _fenced(text)
    return "\n".join(f"> {line}".rstrip() for line in _plain(text).strip("\n").splitlines())


def _fenced(text: str) -> str:
    text = _plain(text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&#~]|\b_|_\b", r"\\\g<0>", " ".join(_plain(text).split()))


def _plain(text: str) -> str:
    return scrubbed(text.replace("\r\n", "\n"), "\ufffd", keep="\n\t")
