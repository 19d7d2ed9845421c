"""What the page and the adapter say to each other: JSON objects, told apart by `type`.

    page     say {id, text, thread, label, visible}, earlier {before, thread}
    adapter  hello {entries, more, typing, state, commands, longest, most_files, most_bytes},
             state {state},
             earlier {thread, entries, more, typing}, entry {entry}, removed {id},
             typing {thread, seconds}, ack {id}, error {id, reason}

With no `thread`, a frame is about the main chat. With no `before`, `earlier` starts at the end.
Another `hello` comes whenever the entries that a page has are no longer the right ones.
A frame states how one thing now is, never a change to it, so a later one can stand in for it.
"""

import json
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from kt_adapters.messages import MessageId, ThreadId
from kt_adapters.web.chats import ChatMessage, ChatState, SentFile

Frame = dict[str, Any]

LONGEST_TEXT = 50_000
MOST_FILES, MOST_BYTES = 10, 20 * 2**20  # in one message
LARGEST_FRAME = 2**20  # room for the longest text, however it is escaped

_LONGEST_LABEL = 200
_ID = re.compile(r"[0-9a-f]{32}")  # longer than a send's key, so the two cannot collide
_THREAD = re.compile(r"[0-9A-Za-z]{24,32}")  # an id of either kind
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class UploadedFile:
    about: SentFile
    content: bytes


@dataclass(frozen=True, slots=True)
class Say:
    id: MessageId
    text: str
    thread: ThreadId | None
    files: tuple[UploadedFile, ...] = ()
    label: str = ""
    """What the button said, if `text` is a button's command."""
    visible: bool = True
    """False for a command from one of the page's own controls, which leaves no entry."""


@dataclass(frozen=True, slots=True)
class Earlier:
    before: int | None
    thread: ThreadId | None


@dataclass(frozen=True, slots=True)
class Rejected:
    reason: str
    id: MessageId | None = None
    """The message that the page should stop sending."""


def read(data: str | bytes) -> Say | Earlier | Rejected:
    try:
        frame = json.loads(data)
    except (ValueError, RecursionError):
        return Rejected("A frame must be JSON.")
    return parse(frame)


def parse(frame: Any, has_files: bool = False) -> Say | Earlier | Rejected:
    match frame:
        case {"thread": str(name)} if _THREAD.fullmatch(name):
            return _request(frame, ThreadId(name), has_files)
        case {"thread": name} if name is not None:
            return Rejected("`thread` must be the id of the message that a side thread is under.")
    return _request(frame, None, has_files)


def shown(entry: ChatMessage, *, streaming: bool = False) -> Frame:
    return asdict(entry) | {"streaming": streaming}


def shown_state(state: ChatState) -> Frame:
    conversations = [asdict(conversation) for conversation in state.conversations]
    return {"conversations": conversations, "busy": state.busy, "tickets": state.tickets}


def _request(frame: Any, thread: ThreadId | None, has_files: bool) -> Say | Earlier | Rejected:
    match frame:
        case {"type": "say", "id": str(id), "text": str(text)} if _ID.fullmatch(id):
            say = _say(MessageId(id), text, thread, has_files)
            if isinstance(say, Rejected):
                return say
            label = _UNSTORABLE.sub("\ufffd", str(frame.get("label") or "")[:_LONGEST_LABEL])
            return replace(say, label=label, visible=frame.get("visible") is not False)
        case {"type": "say"}:
            return Rejected("`say` needs a `text`, and an `id` of 32 lower-case hex digits.")
        case {"type": "earlier", "before": int(before)} if 0 <= before < 2**63:
            return Earlier(before, thread)
        case {"type": "earlier"} if frame.get("before") is None:
            return Earlier(None, thread)
        case {"type": "earlier"}:
            return Rejected("`before` must be the position of an entry.")
    return Rejected("A frame must be an object whose `type` is `say` or `earlier`.")


def _say(id: MessageId, text: str, thread: ThreadId | None, has_files: bool) -> Say | Rejected:
    if not text.strip() and not has_files:
        return Rejected("The message is empty.", id)
    if len(text) > LONGEST_TEXT:
        reason = f"The message has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}."
        return Rejected(reason, id)
    return Say(id, _UNSTORABLE.sub("\ufffd", text), thread)
