"""One Bolt app behind both transports. It acknowledges only what the gateway has stored."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property, partial
from typing import Any

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from kt_adapters.contract import Sink
from kt_adapters.errors import NeedsOperator, RateLimited, Refused, Unreachable
from kt_adapters.slack import notices
from kt_adapters.slack.api import Api, Identity, Json
from kt_adapters.slack.backfill import Backfill
from kt_adapters.slack.failures import lacks_scope
from kt_adapters.slack.intake import Intake
from kt_adapters.slack.lookups import Directory
from kt_adapters.slack.settings import SlackSettings
from kt_adapters.slack.socket_mode import SocketMode
from kt_adapters.slack.translate import Translator
from kt_adapters.spec import Setup

log = logging.getLogger(__name__)

CHECK_EVERY = 30.0
# Without these the bot would connect, and then be deaf or mute with no error to show for it.
ESSENTIAL_SCOPES = frozenset({"app_mentions:read", "channels:history", "chat:write", "im:history"})
_ANY = re.compile(".+")

# Below errors, Bolt logs whole request bodies, and warns about variables that we do not use.
_bolt_log = logging.getLogger(f"{__name__}.bolt")
_bolt_log.setLevel(logging.ERROR)

Handler = Callable[[Intake, Json], Coroutine[Any, Any, None]]


class Listener:
    def __init__(self, api: Api, setup: Setup[SlackSettings], directory: Directory) -> None:
        self._api = api
        self._settings = setup.settings
        self._perceives = setup.perceives
        self._directory = directory
        self._open: tuple[Intake, asyncio.TaskGroup] | None = None

    async def listen(self, sink: Sink) -> None:
        try:
            await self._listen(sink)
        except RateLimited as error:
            raise Unreachable(f"connecting to Slack is {error}") from None
        except Refused as error:
            raise NeedsOperator(f"{error}: check the app's tokens and settings") from None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if self._settings.signing_secret is None:
            return web.Response(status=404)
        await request.read()
        try:
            parsed = await to_bolt_request(request)
        except Exception:  # Bolt picks the body apart before it checks who sent it
            return web.Response(status=400)
        return await to_aiohttp_response(await self._app.async_dispatch(parsed))

    async def _listen(self, sink: Sink) -> None:
        me = await self._api.identify()
        if me.scopes is not None and (missing := ESSENTIAL_SCOPES - me.scopes):
            raise NeedsOperator(lacks_scope(", ".join(sorted(missing))))
        if self._perceives and me.scopes is not None and (missing := notices.SCOPES - me.scopes):
            log.warning("Some room events are missed: %s", lacks_scope(", ".join(sorted(missing))))
        await self._directory.load_roles()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._directory.refresh_roles())
                alive = partial(self._alive, sink, me, tasks)
                if token := self._settings.app_token:
                    socket = SocketMode(
                        self._api, token.get_secret_value(), self._app, tasks, alive
                    )
                    await socket.run()
                else:
                    await self._watch(alive)
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__
        finally:
            self._open = None

    async def _alive(self, sink: Sink, me: Identity, tasks: asyncio.TaskGroup) -> None:
        # History is read only once events are flowing, so that nothing falls between the two.
        if self._open is None:
            backfill = await Backfill.begin(self._api, me.user, sink)
            translator = Translator(me, self._directory)
            intake = Intake(sink, translator, backfill, perceives=self._perceives)
            self._open = intake, tasks
            tasks.create_task(intake.sweep())
        sink.alive()

    async def _watch(self, alive: Callable[[], Awaitable[None]]) -> None:
        """Over HTTP an outage looks like a quiet day, so ask. Reconnecting fills the gap."""
        while True:
            await alive()
            await asyncio.sleep(CHECK_EVERY)
            await self._api.identify()

    @cached_property
    def _app(self) -> AsyncApp:
        secret = self._settings.signing_secret
        app = AsyncApp(
            name="kt-gateway",
            logger=_bolt_log,
            client=self._api.client,
            authorize=_authorize,
            signing_secret=secret.get_secret_value() if secret else "",
            process_before_response=True,
            ignoring_self_events_enabled=False,  # history needs our own filter anyway
            attaching_conversation_kwargs_enabled=False,
        )
        app.event(_ANY)(self._listener(Intake.event))
        app.command(_ANY)(self._listener(Intake.command))
        app.action(_ANY)(self._listener(Intake.press))
        return app

    def _listener(self, handler: Handler) -> Callable[..., Awaitable[BoltResponse]]:
        async def listener(body: Json) -> BoltResponse:
            if self._open is None:
                return BoltResponse(status=503)
            # As a task of `listen`, a failure ends that, and Slack's hanging up cancels nothing.
            intake, tasks = self._open
            task = tasks.create_task(handler(intake, body))
            await asyncio.wait([task])
            return BoltResponse(status=503 if task.cancelled() or task.exception() else 200)

        return listener


async def _authorize() -> AuthorizeResult:
    """Bolt's default would call `auth.test`, and acknowledge the event if that failed."""
    return AuthorizeResult(enterprise_id=None, team_id=None)
