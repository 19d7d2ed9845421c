"""Receives events by either transport, and acknowledges only what the gateway has stored."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from kt_adapters.contract import Sink
from kt_adapters.errors import NeedsOperator, RateLimited, Refused, Unreachable
from kt_adapters.messages import ChatId, Incoming
from kt_adapters.slack.api import Api, Identity, Json, is_dm
from kt_adapters.slack.backfill import Backfill
from kt_adapters.slack.failures import lacks_scope
from kt_adapters.slack.incoming import ROOM_EVENT_SCOPES, RawRoomEvent, Translator, raw_room_event
from kt_adapters.slack.lookups import Directory
from kt_adapters.slack.settings import SlackSettings
from kt_adapters.slack.socket_mode import SocketMode
from kt_adapters.spec import Setup
from kt_adapters.unreadable import stand_in
from kt_adapters.util import BoundedDict, skipping_failed_room_event, task_group

log = logging.getLogger(__name__)

_REMOVALS = {
    "channel_left": "the bot was removed from the channel",
    "group_left": "the bot was removed from the channel",
    "channel_archive": "the channel was archived",
    "group_archive": "the channel was archived",
    "channel_deleted": "the channel was deleted",
    "group_deleted": "the channel was deleted",
}
# Slack shows an error for a command or press that is unanswered after three seconds, and never
# repeats it. So these go ahead of a chat that is held up for longer than this.
_COMMAND_WAIT = 1.0
CHECK_EVERY = 30.0
# Without these the bot would connect, and then fail to hear or to answer, with no error.
ESSENTIAL_SCOPES = frozenset({"app_mentions:read", "channels:history", "chat:write", "im:history"})
_ANY = re.compile(".+")

# Below errors, Bolt logs whole request bodies, and warns about variables that we do not use.
_bolt_log = logging.getLogger(f"{__name__}.bolt")
_bolt_log.setLevel(logging.ERROR)

Handler = Callable[["Intake", Json], Coroutine[Any, Any, None]]


class ReactionOrder:
    """Slack can retry an event after the next one, and so bring back a withdrawn reaction."""

    def __init__(self) -> None:
        self._latest = BoundedDict[tuple[str, ...], str](1000)

    def is_latest(self, event: Json) -> bool:
        """Slack's timestamps are all of one length, so they compare as text."""
        key = event["item"]["channel"], event["item"]["ts"], event["user"], event["reaction"]
        at = str(event.get("event_ts", ""))
        self._latest[key] = max(at, self._latest.get(key, at))
        return self._latest[key] == at


class Intake:
    """Passes one connection's events to the sink, after any that their chat has missed."""

    def __init__(
        self,
        sink: Sink,
        translate: Translator,
        backfill: Backfill,
        reactions: ReactionOrder,
        *,
        perceives: bool,
    ) -> None:
        self._sink = sink
        self._translate = translate
        self._backfill = backfill
        self._reactions = reactions
        self._perceives = perceives
        self._locks: WeakValueDictionary[ChatId, asyncio.Lock] = WeakValueDictionary()
        self._failed = False

    async def event(self, body: Json) -> None:
        event = body["event"]
        if event["type"] == "app_uninstalled":
            raise NeedsOperator("the Slack app was uninstalled: install it, and set its new token")
        if reason := _REMOVALS.get(event["type"]):
            async with self._in_order(event["channel"]):
                await self._sink.removed(event["channel"], reason)
        elif self._is_message(event):
            async with self._in_order(event["channel"]):
                await self._catch_up(event["channel"])
                await self._pass_on(event["channel"], event)
        elif self._translate.is_reaction(event):
            async with self._in_order(event["item"]["channel"], _COMMAND_WAIT):
                reaction = await self._translate.reaction(event)
                if self._reactions.is_latest(event):
                    await self._sink.reacted(reaction)
        elif self._perceives and (raw := raw_room_event(event)):
            await self._perceive(raw)

    async def command(self, body: Json) -> None:
        await self._interact(body.get("channel_id", ""), self._translate.command, body)

    async def press(self, body: Json) -> None:
        await self._interact((body.get("channel") or {}).get("id", ""), self._translate.press, body)

    async def sweep(self) -> None:
        """Catch up on each chat in turn. A chat that gets a new message catches up at once."""
        for chat in await self._backfill.chats():
            async with self._in_order(chat):
                await self._catch_up(chat)
        self._backfill.finish()

    def _is_message(self, event: Json) -> bool:
        # Editing a mention into a message sends `app_mention`, with no subtype.
        fresh = event["type"] in ("message", "app_mention") and "edited" not in event
        return fresh and self._translate.is_input(event)

    async def _perceive(self, raw: RawRoomEvent) -> None:
        if is_dm(raw.chat) or raw.user == self._translate.me.user:
            return
        # Slack repeats an event that waits too long, and a repeat would be perceived again.
        async with self._in_order(raw.chat, _COMMAND_WAIT):
            with skipping_failed_room_event():
                await self._sink.perceive(await self._translate.room_event(raw))

    async def _catch_up(self, chat: ChatId) -> None:
        if self._backfill.is_behind(chat):
            for message in filter(self._translate.is_input, await self._backfill.missed(chat)):
                await self._pass_on(chat, message)
            self._backfill.caught_up(chat)

    async def _pass_on(self, chat: ChatId, message: Json) -> None:
        incoming: Incoming | None
        try:
            incoming = await self._translate.message(chat, message)
        except Exception as error:
            incoming = stand_in(error, lambda: self._translate.envelope(chat, message))
        if incoming:  # If not, it has no timestamp for the cursor to move to.
            cursor = self._backfill.cursor(chat, incoming.id)
            await self._sink.receive(replace(incoming, cursor=cursor))

    async def _interact(
        self, chat: ChatId, translate: Callable[[Json], Awaitable[Incoming]], body: Json
    ) -> None:
        async with self._in_order(chat, _COMMAND_WAIT):
            incoming: Incoming | None
            try:
                incoming = await translate(body)
            except Exception as error:
                incoming = stand_in(error, lambda: self._translate.interaction_envelope(body))
            if incoming:
                await self._sink.receive(incoming)

    @asynccontextmanager
    async def _in_order(self, chat: ChatId, wait: float | None = None) -> AsyncIterator[None]:
        """Hold the chat's lock, or go on without it after `wait` seconds."""
        async with AsyncExitStack() as held:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await held.enter_async_context(self._locks.setdefault(chat, asyncio.Lock()))
            # The next in line wakes before `listen` ends, and must not move the cursor past a gap.
            if self._failed:
                raise Unreachable("an earlier message was not stored")
            try:
                yield
            except BaseException:
                self._failed = True
                raise


class Listener:
    """Receives Slack's events, by Socket Mode or HTTP, and passes them to an `Intake`."""

    def __init__(self, api: Api, setup: Setup[SlackSettings], directory: Directory) -> None:
        self._api = api
        self._settings = setup.settings
        self._perceives = setup.perceives
        self._commands = setup.commands
        self._directory = directory
        self._reactions = ReactionOrder()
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
        wanted = frozenset({"reactions:read", *(ROOM_EVENT_SCOPES if self._perceives else ())})
        if me.scopes is not None and (missing := wanted - me.scopes):
            log.warning("Some events are missed: %s", lacks_scope(", ".join(sorted(missing))))
        await self._directory.load_roles()
        try:
            async with task_group() as tasks:
                tasks.create_task(self._directory.refresh_roles())
                alive = partial(self._alive, sink, me, tasks)
                if token := self._settings.app_token:
                    app_token = token.get_secret_value()
                    await SocketMode(self._api, app_token, self._app, tasks, alive).run()
                else:
                    await self._watch(alive)
        finally:
            self._open = None

    async def _alive(self, sink: Sink, me: Identity, tasks: asyncio.TaskGroup) -> None:
        # History is read only once events are flowing, so that nothing falls between the two.
        if self._open is None:
            backfill = await Backfill.begin(self._api, me.user, sink)
            translator = Translator(me, self._directory, self._commands)
            intake = Intake(sink, translator, backfill, self._reactions, perceives=self._perceives)
            self._open = intake, tasks
            tasks.create_task(intake.sweep())
        sink.alive()

    async def _watch(self, alive: Callable[[], Awaitable[None]]) -> None:
        """Probe Slack, since over HTTP an outage is silent. Reconnecting then fills the gap."""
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
            # It runs as a task of `listen`, so a failure ends `listen`, and a request that
            # Slack abandons does not cancel it.
            intake, tasks = self._open
            task = tasks.create_task(handler(intake, body))
            await asyncio.wait([task])
            return BoltResponse(status=503 if task.cancelled() or task.exception() else 200)

        return listener


async def _authorize() -> AuthorizeResult:
    """Bolt's default would call `auth.test`, and acknowledge the event if that failed."""
    return AuthorizeResult(enterprise_id=None, team_id=None)
