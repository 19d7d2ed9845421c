"""Long polling. The SDK's own loop confirms an update before it has been handled."""

import logging
from collections.abc import Sequence
from typing import Any

from kt_adapters.errors import Refused
from kt_adapters.telegram.api import Api
from kt_adapters.telegram.failures import AnotherPoller, WebhookIsSet
from kt_adapters.telegram.intake import Intake
from kt_adapters.telegram.settings import TelegramSettings

log = logging.getLogger(__name__)


class Poller:
    """Fetches updates, and confirms each batch only once it is stored."""

    def __init__(self, bot: Api, settings: TelegramSettings) -> None:
        self._bot = bot
        self._wait = settings.poll_timeout
        self._grace = min(settings.request_timeout, 10)
        self._started = False
        self._contested = False

    async def run(self, intake: Intake) -> None:
        # A poll that does not wait shows at once that the link works. But the newest poll always
        # wins, so against a rival it shows nothing.
        wait = self._wait if self._contested else 0
        offset = None
        while True:
            updates = await self._poll(intake.update_kinds, offset, wait)
            intake.sink.alive()
            await intake.store(updates)
            # An offset is used once. Ids start again after a quiet week, and one that was kept
            # could confirm messages that were never seen.
            offset = updates[-1]["update_id"] + 1 if updates else None
            wait = self._wait

    async def _poll(
        self, kinds: Sequence[str], offset: int | None, wait: int
    ) -> list[dict[str, Any]]:
        try:
            updates = await self._bot.get_raw_updates(
                wait + self._grace, offset=offset, timeout=wait, allowed_updates=kinds
            )
        except AnotherPoller:
            self._contested = True
            raise
        except WebhookIsSet:
            # A webhook from before we started is a leftover. A later one is another program's.
            if self._started or not await self._remove_webhook():
                raise
            return await self._poll(kinds, offset, wait)
        self._started, self._contested = True, False
        return updates

    async def _remove_webhook(self) -> bool:
        try:
            await self._bot.delete_webhook()
        except Refused:
            return False
        log.warning("Removed the Telegram bot's webhook, in order to poll")
        self._started = True
        return True
