"""The seam through which a creature's config has a say in its turns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kt_engine.session.events import ModelAnswered, TurnFinished
from kt_engine.session.inputs import Message
from kt_engine.store.journal import Journal
from kt_engine.util.text import redact

if TYPE_CHECKING:
    from kt_engine.tools.knowledge.base import KnowledgeBase

NO_PASSAGE = "[No passage of your documents matches this message.]"
"""The record of a message to which a creature's documents have nothing to say."""


class Rule:
    """Hooks around a turn's steps. It keeps its state in the store, as any worker may resume."""

    @property
    def knowledge(self) -> "KnowledgeBase | None":
        """The documents that it brings to messages, which the engine is to keep indexed."""
        return None

    @property
    def index_keys(self) -> Sequence[str]:
        """The keys of all that it searches in the index of knowledge."""
        return self.knowledge.keys if self.knowledge else ()

    async def on_message(self, journal: Journal, message: Message) -> Message:
        """Returns the message as it is to be logged. It adds records by `with_records`."""
        return message

    async def on_answer(self, journal: Journal, answer: ModelAnswered) -> ModelAnswered:
        return answer

    async def before_step(self, journal: Journal) -> TurnFinished | None:
        """Called before each model call. Returns the turn's end, if it is to end here."""
        return None

    async def at_end(self, journal: Journal, end: TurnFinished) -> TurnFinished:
        """Called at the end unless the turn was stopped. What it adds is committed with the end."""
        return end


def with_records(message: Message, *records: str) -> Message:
    """Adds to what was looked up for a message. Each part opens with a line that says what it is.

    The line that closes them all is added when the message is logged.
    """
    if not any(records):
        return message
    return replace(message, records="\n\n".join(filter(None, [message.records, *records])))


def failure(notice: str, error: str = "") -> TurnFinished:
    return TurnFinished("failed", notice, redact(error or notice))
