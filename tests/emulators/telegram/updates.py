"""A bot's queue of updates, and the two ways in which it is emptied."""

import asyncio
import json
import re
from collections import deque
from contextlib import suppress
from itertools import islice

import aiohttp

from tests.emulators.telegram.rules import Refusal, Violation

OTHER_POLLER = (
    "Conflict: terminated by other getUpdates request; "
    "make sure that only one bot instance is running"
)
WEBHOOK_ACTIVE = (
    "Conflict: can't use getUpdates method while webhook is active; "
    "use deleteWebhook to delete the webhook first"
)


class Updates:
    def __init__(self):
        self.pending = deque()
        """What the bot has not confirmed."""
        self.next_id = 700_000
        self.kinds = []
        """The last `allowed_updates`. Empty means all but reactions."""
        self.webhook = ""
        self.secret = None
        self.webhook_statuses = []
        """The answer to each delivery, or None where there was none."""
        self._last_error = {}
        self._poll = None
        self._arrived = asyncio.Event()
        self._pusher = None

    @property
    def polling(self):
        return self._poll is not None and not self._poll.done()

    def add(self, kind, payload):
        if kind in self.kinds or not (self.kinds or kind == "message_reaction"):
            self.add_raw({kind: payload})

    def add_raw(self, fields):
        """Queue an update whatever it holds, and whatever the bot has asked for."""
        self.pending.append({"update_id": self.next_id, **fields})
        self.next_id += 1
        self._arrived.set()
        self.end_poll()

    def end_poll(self, error=None):
        if self.polling:
            self._poll.set_result(error)

    async def get(self, form):
        if self.webhook:
            raise Refusal(409, WEBHOOK_ACTIVE)
        self.end_poll(Refusal(409, OTHER_POLLER))
        self._choose_kinds(form)
        offset = int(form.get("offset", 0))
        self._confirm(offset)
        if not self.pending and (seconds := int(form.get("timeout", 0))):
            self._poll = asyncio.get_running_loop().create_future()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    if error := await self._poll:
                        raise error
            self._confirm(offset)
        return list(islice(self.pending, min(int(form.get("limit", 100)), 100)))

    async def set_webhook(self, form):
        url, secret = form.get("url", ""), form.get("secret_token")
        # Like a self-hosted server, this one takes plain HTTP, though only on loopback.
        if url and not url.startswith(("https://", "http://127.0.0.1:")):
            raise Refusal(
                400, "Bad Request: bad webhook: An HTTPS URL must be provided for webhook"
            )
        if secret is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,256}", secret):
            raise Violation("secret token contains unallowed characters")
        self._choose_kinds(form)
        if form.get("drop_pending_updates") == "true":
            self.pending.clear()
        await self.stop_pushing()
        self.webhook, self.secret = url, secret
        if url:
            self.end_poll(Refusal(409, "Conflict: terminated by setWebhook request"))
        if url.startswith("http://127.0.0.1:"):
            self._pusher = asyncio.create_task(self._push())
        return True

    async def webhook_info(self, form):
        return {
            "url": self.webhook,
            "has_custom_certificate": False,
            "pending_update_count": len(self.pending),
            **self._last_error,
        }

    async def stop_pushing(self):
        pusher, self._pusher = self._pusher, None
        if pusher:
            pusher.cancel()
            await asyncio.wait([pusher])

    def _choose_kinds(self, form):
        if "allowed_updates" in form:
            self.kinds = json.loads(form["allowed_updates"])

    def _confirm(self, offset):
        while self.pending and self.pending[0]["update_id"] < offset:
            self.pending.popleft()

    async def _push(self):
        headers = {"X-Telegram-Bot-Api-Secret-Token": self.secret} if self.secret else {}
        async with aiohttp.ClientSession(headers=headers) as session:
            while True:
                if not self.pending:
                    self._arrived.clear()
                    await self._arrived.wait()
                elif error := await self._deliver(session, self.pending[0]):
                    at = 1_800_000_000 + len(self.webhook_statuses)
                    self._last_error = {"last_error_date": at, "last_error_message": error}
                    await asyncio.sleep(0.05)
                else:
                    self.pending.popleft()

    async def _deliver(self, session, update):
        try:
            async with session.post(self.webhook, json=update, allow_redirects=False) as response:
                status = response.status
        except aiohttp.ClientError:
            self.webhook_statuses.append(None)
            return "Connection refused"
        self.webhook_statuses.append(status)
        return None if 200 <= status < 300 else f"Wrong response from the webhook: {status}"
