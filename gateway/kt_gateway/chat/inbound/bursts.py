"""Recognises one act that arrives as several messages: a split paste, or a run of forwards."""

from dataclasses import replace

from kt_adapters import Incoming, Limits, Place, UserId
from kt_adapters.util import BoundedDict
from kt_gateway.chat.inbound.message import InboundMessage

_GAP_SECONDS = 2  # a platform may round its times to whole seconds
_MAY_BE_SPLIT = 0.5  # of the length limit, since a client may go far back for a paragraph's end
_LIKELY_SPLIT = 0.9
_REMEMBERED = 200


class Bursts:
    """Remembers each person's latest message in a place, to see whether the next continues it."""

    def __init__(self, limits: Limits) -> None:
        self._limit = limits.text
        self._admitted = BoundedDict[tuple[Place, UserId], InboundMessage](_REMEMBERED)
        self._ignored = BoundedDict[tuple[Place, UserId], Incoming](_REMEMBERED)

    def continued_by(self, message: Incoming) -> InboundMessage | None:
        """The admitted message of which this one is the next part, if there is one."""
        if not (earlier := self._admitted.get(_key(message))):
            return None
        last = earlier.message
        if earlier.opens_threads and message.album and message.album == last.album:
            return earlier  # The rest of an album follows its first part into the thread.
        is_part = message.forwarded or last.forwarded or self._fills(last, _MAY_BE_SPLIT)
        return earlier if is_part and _follows(message, last) else None

    def note_admitted(self, inbound: InboundMessage) -> None:
        key = _key(inbound.message)
        self._ignored.pop(key, None)
        self._admitted.pop(key, None)
        if not (inbound.command or inbound.message.author.is_bot):
            self._admitted[key] = inbound

    def note_turned_away(self, inbound: InboundMessage) -> None:
        message, key = inbound.message, _key(inbound.message)
        if not inbound.known.seen:
            # This may be the start of a paste whose mention of the bot comes in a later part.
            if not (message.private or message.addressed) and self._fills(message, _MAY_BE_SPLIT):
                self._ignored[key] = self.completed(message)
        elif key not in self._admitted and message.addressed and not inbound.opens_threads:
            self.note_admitted(inbound)  # it was stored before a restart, and its rest may follow

    def completed(self, message: Incoming) -> Incoming:
        """The message, with the start of its paste if that was set aside."""
        start = self._ignored.get(_key(message))
        if start and _follows(message, start):
            return replace(message, text=f"{start.text}\n{message.text}")
        return message

    def looks_unfinished(self, message: Incoming) -> bool:
        return message.forwarded or self._fills(message, _LIKELY_SPLIT)

    def _fills(self, message: Incoming, share: float) -> bool:
        units = len(message.text.encode("utf-16-le", "surrogatepass")) // 2
        return units >= self._limit * share


def _key(message: Incoming) -> tuple[Place, UserId]:
    return message.place, message.author.id


def _follows(message: Incoming, earlier: Incoming) -> bool:
    """It goes by the platform's times, so that a backlog is not taken for a burst."""
    if not message.sent_at or not earlier.sent_at or message.id == earlier.id:
        return False
    same_subject = message.reply_to in (None, earlier.reply_to)
    return same_subject and 0 <= message.sent_at - earlier.sent_at <= _GAP_SECONDS
