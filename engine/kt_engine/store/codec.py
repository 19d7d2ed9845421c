"""Records as rows. The kinds named here are the stored format, and never change."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import CoreConfig, SchemaValidator

from kt_engine.errors import StoreError
from kt_engine.session import events, inputs
from kt_engine.session.events import LogEntry
from kt_engine.session.replay import Logged, Unreadable
from kt_engine.store.database import Row

T = TypeVar("T")

VERSION = 1


def reader_of(adapter: TypeAdapter[T]) -> Callable[[str], T]:
    """Its `validate_json`, without the cache in which thousands of ids would stay."""
    return SchemaValidator(adapter.core_schema, CoreConfig(cache_strings="keys")).validate_json


class Codec(Generic[T]):
    def __init__(self, kinds: Mapping[str, type[T]]) -> None:
        self._kinds = {record: kind for kind, record in kinds.items()}
        self._adapters = {kind: TypeAdapter(record) for kind, record in kinds.items()}
        self._readers = {kind: reader_of(adapter) for kind, adapter in self._adapters.items()}

    def encode(self, record: T) -> tuple[str, int, str]:
        kind = self._kinds[type(record)]
        return kind, VERSION, self._adapters[kind].dump_json(record).decode()

    def decode(self, kind: str, version: int, body: str) -> T:
        if kind not in self._adapters or version > VERSION:
            raise StoreError(f"a stored {kind!r} is from a later release. Upgrade kt-gateway")
        try:
            return self._readers[kind](body)
        except ValidationError as error:
            raise StoreError(f"a stored {kind!r} is damaged. Restore a backup") from error


INPUTS = Codec[inputs.Input](
    {
        "message": inputs.Message,
        "note": inputs.Note,
        "stop": inputs.Stop,
        "answer": inputs.Answer,
        "rewind": inputs.Rewind,
        "compact": inputs.Compact,
        "summary": inputs.Summary,
    }
)

EVENTS = Codec[events.Event](
    {
        "context_changed": events.ContextChanged,
        "turn_started": events.TurnStarted,
        "message_heard": events.MessageHeard,
        "model_answered": events.ModelAnswered,
        "tool_started": events.ToolStarted,
        "tool_waiting": events.ToolWaiting,
        "wait_ended": events.WaitEnded,
        "tool_finished": events.ToolFinished,
        "turn_suspended": events.TurnSuspended,
        "turn_recovered": events.TurnRecovered,
        "turn_finished": events.TurnFinished,
        "noted": events.Noted,
        "rewound": events.Rewound,
        "forked": events.Forked,
        "compaction_began": events.CompactionBegan,
        "compacted": events.Compacted,
        "compaction_failed": events.CompactionFailed,
        "overflowed": events.Overflowed,
        "trimmed": events.Trimmed,
        "relayed": events.Relayed,
    }
)


def logged(row: Row) -> Logged:
    """Decodes an event for display, where one that is unreadable must not hide the rest."""
    position, at, kind, version, body = row
    try:
        return LogEntry(position, at, EVENTS.decode(kind, version, body))
    except StoreError:
        return Unreadable(position, at, kind, body)
