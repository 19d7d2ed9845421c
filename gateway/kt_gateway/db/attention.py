"""What each conversation has missed, and whom its creature has called in to help."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from kt_adapters import MessageId, Place, ThreadId, UserId
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_gateway.db.conversations import Conversation

_IN_PLACE = "account = ? AND chat = ? AND thread = ?"
_ITS_OWN = "member = ? AND creature = ?"


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch of a chat that a session has not heard. It is stored, as a message's `missed`."""

    thread: ThreadId | None
    since: float
    last: MessageId
    known: tuple[MessageId, ...] = ()
    """The messages in it that the session is given in another way."""
    pictures: int = 0
    """How many of the message's last pictures came from it."""

    def to_json(self) -> str:
        return _GAP.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    def from_json(text: str) -> "Gap":
        return _GAP.validate_json(text)


@dataclass(frozen=True, slots=True)
class HelpCall:
    """A reply that mentioned others than its asker. It is stored: add fields only with defaults."""

    asker: UserId
    names: frozenset[str]
    """The ids of the people and roles, or their usernames, in lower case."""
    at: float
    """When it was made, or last answered."""
    answered: bool = False

    @staticmethod
    def from_json(text: str) -> "HelpCall":
        return _HELP_CALL.validate_json(text)


_GAP = TypeAdapter(Gap)
_HELP_CALL = TypeAdapter(HelpCall)


def ensure_bound(conversation: Conversation) -> Statement:
    return Statement(
        "INSERT INTO bindings (account, chat, thread, member, creature) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        conversation.key,
    )


def widen_gaps(conversation: Conversation, message: MessageId, at: float) -> Statement:
    """Every conversation in this one's place has missed the message."""
    return Statement(
        "UPDATE bindings SET missed_since = COALESCE(missed_since, ?), missed_last = ?"
        f" WHERE {_IN_PLACE}",
        [at, message, *conversation.place_key],
    )


def close_gap(conversation: Conversation) -> Statement:
    return Statement(
        "UPDATE bindings SET missed_since = NULL, missed_last = NULL"
        f" WHERE {_IN_PLACE} AND {_ITS_OWN}",
        conversation.key,
    )


def reopen_gap(session: SessionId, gap: Gap) -> Statement:
    """The session was not shown it after all, so its next message is to bring it."""
    return Statement(
        "UPDATE bindings SET missed_since = ?, missed_last = COALESCE(missed_last, ?)"
        " WHERE session = ? AND thread = ?",
        [gap.since, gap.last, session, gap.thread or ""],
    )


def set_help_call(account: str, place: Place, call: HelpCall | None) -> Statement:
    return Statement(
        f"UPDATE bindings SET called = ? WHERE {_IN_PLACE}",
        [
            _HELP_CALL.dump_json(call).decode() if call else None,
            account,
            place.chat,
            place.thread or "",
        ],
    )
