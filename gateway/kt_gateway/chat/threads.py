"""Opens a thread for someone who is waiting, and so cannot leave it to the outbox."""

from kt_adapters import ChatId, MessageId, Place, RateLimited, Threads, Uncertain, Unreachable
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock

_RETRIES = 2
_PATIENCE = 5  # seconds. The chat's later messages wait behind this one


async def open_thread(
    adapter: Threads, chat: ChatId, under: MessageId, title: str, clock: Clock
) -> Place:
    """A message has one thread at most, so a try whose answer was lost makes no second."""
    deadline = clock.now() + _PATIENCE
    for failures in range(_RETRIES):
        try:
            return await adapter.open_thread(chat, under, title)
        except (Uncertain, Unreachable, RateLimited) as error:
            usual = backoff(failures, 0.2, 1, factor=5)
            pause = error.retry_after if isinstance(error, RateLimited) else usual
            if clock.now() + pause > deadline:
                raise
        await clock.sleep(pause)
    return await adapter.open_thread(chat, under, title)
