"""Webhook mode: Telegram posts each update, and posts it again until it is answered with 200."""

import asyncio
import hmac
from collections.abc import Sequence
from datetime import datetime

from aiohttp import web
from telegram import Bot

from kt_adapters.errors import NeedsOperator, Refused, Unreachable
from kt_adapters.telegram.intake import Intake
from kt_adapters.telegram.settings import TelegramSettings

_SECRET_HEADER = "X-Telegram-Bot-Api-Secret-Token"


class Webhook:
    """Registers the webhook, takes Telegram's posts, and checks that they still arrive."""

    def __init__(self, bot: Bot, settings: TelegramSettings, url: str | None) -> None:
        self._bot = bot
        self._url = url
        self._check_every = settings.poll_timeout
        # The secret is derived from the token, so it survives a restart without being stored.
        token = settings.token.get_secret_value()
        self._secret = hmac.digest(token.encode(), b"kt-gateway webhook", "sha256").hex()
        self._intake: Intake | None = None
        self._checked = False
        self._settled_error: datetime | None = None

    async def run(self, intake: Intake) -> None:
        # The intake is kept after an error, since only a successful delivery clears the error.
        self._intake = intake
        try:
            await self._register(intake.update_kinds)
            while True:
                await self._check()
                intake.sink.alive()
                await asyncio.sleep(self._check_every)
        except asyncio.CancelledError:
            self._intake = None
            raise

    async def handle(self, request: web.Request) -> web.Response:
        offered = request.headers.get(_SECRET_HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(offered, self._secret.encode()):
            return web.Response(status=401)
        try:
            update = await request.json()
        except (ValueError, RecursionError, LookupError):  # the last is for an unknown charset
            update = None
        if not isinstance(update, dict):
            return web.Response(status=400)
        if self._intake is None:
            return web.Response(status=503)
        await self._intake.store([update])
        return web.Response()

    async def _register(self, kinds: Sequence[str]) -> None:
        if self._url is None:
            raise NeedsOperator(
                "`mode: webhook` needs `http.public_url`, the HTTPS address at which Telegram "
                "can reach the gateway. Set that, or use `mode: polling`"
            )
        try:
            await self._bot.set_webhook(self._url, allowed_updates=kinds, secret_token=self._secret)
        except Refused as error:
            raise NeedsOperator(f"{error}. Check `http.public_url`") from error

    async def _check(self) -> None:
        """A webhook that nothing reaches looks like a quiet one, so ask Telegram which it is."""
        try:
            info = await self._bot.get_webhook_info()
        except Refused:
            return
        if info.url != self._url:
            raise Unreachable(
                "another program has changed this bot's webhook. Stop it, or give each its own bot"
            )
        # Telegram never clears its last error. One from before we started is our own downtime.
        if not (self._checked and info.pending_update_count):
            self._checked, self._settled_error = True, info.last_error_date
        if info.last_error_date and info.last_error_date != self._settled_error:
            raise Unreachable(
                f"Telegram cannot deliver to {self._url}: {info.last_error_message}. "
                "Check `http.public_url`"
            )
