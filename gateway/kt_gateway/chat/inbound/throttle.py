"""Applies `rate_limit` and `max_queued`. Text over the rate waits, and shares one later turn."""

import math
from dataclasses import dataclass

from kt_adapters import Place, Rate, UserId
from kt_adapters.util import BoundedDict
from kt_engine.store.inbox import InputKey
from kt_engine.util.clock import Clock
from kt_gateway.chat.inbound.message import Hold, InboundMessage, Plan
from kt_gateway.core.account import Account
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.db.conversations import Conversation

_REMEMBERED = 1000
_NOTICE_SECONDS = 60
_BURST_SECONDS = 10  # a burst that goes on for longer counts again
_FULL = (
    "Too many messages are waiting here. I will skip this one, and any more until there is room."
    " Please send them again once I have answered."
)


@dataclass(slots=True)
class _Batch:
    """One person's messages in one conversation that wait for the same turn."""

    began: float
    until: float
    size: int = 1


class Throttle:
    """Counts each person's turns on one account, and says how long their next must wait."""

    def __init__(self, account: Account, clock: Clock) -> None:
        self._account = account
        self._clock = clock
        self._count_afresh()
        self._batches = BoundedDict[UserId, dict[Conversation, _Batch]](_REMEMBERED)
        self._counted_at = BoundedDict[UserId, float](_REMEMBERED)
        self._told_full = BoundedDict[tuple[UserId, Place], tuple[InputKey, float]](_REMEMBERED)
        self._counted = BoundedDict[InputKey, Hold | None](_REMEMBERED)
        """A key comes again if its commit failed, and must not count twice."""

    def limit_commands(self, inbound: InboundMessage) -> Plan | None:
        """Refuses what is over the rate, for a message that is answered at once or never."""
        if inbound.is_owner or inbound.key in self._counted:
            return None
        user = inbound.subject.user
        if not (wait := self._wait(inbound)):
            self._turns.count(user, inbound.message.sent_at)
            self._counted[inbound.key] = None
            return None
        if not self._may_tell(user, "refused"):
            return Plan()
        skipped = "commands" if inbound.command else "what I cannot read"
        return inbound.answer(f"Too many messages. I will skip {skipped} for {math.ceil(wait)} s.")

    def limit_queue(self, inbound: InboundMessage, most: int) -> Plan | None:
        """Refuses what there is no room for. One notice covers a run of refusals."""
        user, now = inbound.subject.user, self._clock.now()
        where = user, inbound.message.place
        held = sum(batch.size for batch in self._waiting(user).values())
        if inbound.key in self._counted or max(inbound.known.queued, held) < most:
            self._told_full.pop(where, None)
            return None
        key, at = self._told_full.get(where, (inbound.key, now))
        if key != inbound.key and 0 <= now - at < _NOTICE_SECONDS:
            return Plan()
        self._told_full[where] = inbound.key, now
        return inbound.answer(_FULL)

    def hold(self, inbound: InboundMessage) -> Hold | None:
        """Counts an admitted message. Returns how it is to wait, if it is over the rate."""
        if inbound.is_owner:
            return None
        if inbound.key not in self._counted:
            self._counted[inbound.key] = self._hold(inbound)
        return self._counted[inbound.key]

    def _hold(self, inbound: InboundMessage) -> Hold | None:
        user, now = inbound.subject.user, self._clock.now()
        waiting = self._waiting(user)
        if batch := waiting.get(inbound.conversation):
            batch.size += 1
            return Hold(batch.until, joins_batch=True)
        at = inbound.message.sent_at or now
        if inbound.continues and at - self._counted_at.get(user, 0) <= _BURST_SECONDS:
            return None
        wait, self._counted_at[user] = self._wait(inbound), at
        self._turns.count(user, at + wait)
        if not wait:
            return None
        self._batches[user] = waiting | {inbound.conversation: _Batch(now, now + wait)}
        notice = (
            "Too many messages. I have kept this one, and will answer it with any more"
            f" in {math.ceil(wait)} s."
        )
        tell = not inbound.message.author.is_bot and self._may_tell(user, "held")
        return Hold(now + wait, notice=notice if tell else "")

    def _waiting(self, user: UserId) -> dict[Conversation, _Batch]:
        now, batches = self._clock.now(), self._batches.get(user, {})
        return {key: batch for key, batch in batches.items() if batch.began <= now < batch.until}

    def _wait(self, inbound: InboundMessage) -> float:
        if self._turns.rate != self._account.policy.rate_per_person:  # the config was reloaded
            self._count_afresh()
        return self._turns.wait(inbound.subject.user, at=inbound.message.sent_at)

    def _may_tell(self, user: UserId, topic: str) -> bool:
        if self._notices.wait((user, topic)):
            return False
        self._notices.count((user, topic))
        return True

    def _count_afresh(self) -> None:
        rate = self._account.policy.rate_per_person
        self._turns = RateLimiter[UserId](rate, self._clock)
        self._notices = RateLimiter[tuple[UserId, str]](rate and Rate(1, rate.seconds), self._clock)
