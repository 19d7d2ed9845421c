"""A log as JSON Lines: every event, with all its fields."""

import json
from collections.abc import Iterable, Iterator

from kt_engine.session.replay import Logged, Unreadable
from kt_engine.store.codec import EVENTS


def json_lines(log: Iterable[Logged], session: str) -> Iterator[str]:
    """Each is ASCII, so that no reader can take anything in it for the end of a line."""
    for entry in log:
        if isinstance(entry, Unreadable):
            kind, body = entry.kind, entry.body
        else:
            kind, _, body = EVENTS.encode(entry.event)
        head = {"session": session, "position": entry.position, "at": entry.at, "kind": kind}
        yield json.dumps(head | {"event": _parsed(body)}) + "\n"


def _parsed(body: str) -> object:
    try:
        return json.loads(body)
    except ValueError:
        return body
