"""The chat's page, and who gets into which chat. The socket and the scripts are the adapter's."""

from functools import partial
from urllib.parse import quote

from aiohttp import web

from kt_adapters import ChatId
from kt_adapters.web import Visitor, WebAdapter, chat_with, creature_of
from kt_gateway.chat.commands.registry import needs_admin
from kt_gateway.db.transcript import StoredChatHistory
from kt_gateway.web.server.caller import CALLER, Caller, for_members, self_service
from kt_gateway.web.server.credentials import Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.studio.render import render

_UNROUTED = "no route on `web` gives you a creature. Ask the gateway's operator for one"


class ChatPages:
    def __init__(self, credentials: Credentials, browser: WebAdapter) -> None:
        self._credentials = credentials
        self._services = credentials.services
        self._browser = browser

    def routes(self) -> list[web.RouteDef]:
        adapters = self._browser.routes(self._visitor)
        for route in adapters:
            self_service(route.handler)
        return [*adapters, web.get("/chat", self._page), web.get("/chat/{creature}", self._page)]

    @for_members
    async def _page(self, request: web.Request) -> web.Response:
        caller, wanted = request[CALLER], request.match_info.get("creature", "")
        routed, chat = self._services.router.in_browser(caller.user), None
        if wanted or routed:
            chat = await self._chat(caller, wanted)
        own = creature_of(chat) if chat else None
        others = [name for name in self._open_to(caller) if (name,) != routed or name == own]
        choices = [(", ".join(routed), "chat", not own)]
        choices += [(name, f"chat/{quote(name, safe='')}", name == own) for name in others]
        speakers = (own,) if own else routed
        about = self._services.engine.creatures[speakers[0]].description if chat else ""
        return await render(
            request,
            "access/chat.html",
            creature=own or "",
            speakers=speakers,
            about=about,
            choices=choices,
        )

    async def _visitor(self, request: web.Request) -> Visitor:
        caller = request[CALLER]
        # A page that another person opened would resend their messages as this caller.
        if request.query.get("user", caller.user) != caller.user:
            raise ApiError(403, "forbidden", "someone else has signed in here. Reload the page")
        chat = await self._chat(caller, request.query.get("creature", ""))
        return Visitor(chat, partial(self._objection, request, chat))

    async def _chat(self, caller: Caller, creature: str) -> ChatId:
        """The creature that their route gives them has their main chat, unless it had its own."""
        self._require_open(caller, creature)
        main, own = ChatId(caller.user), chat_with(caller.user, creature)
        if not creature:
            return main
        if (creature,) != self._services.router.in_browser(caller.user):
            return own
        return own if await StoredChatHistory(self._services.store).has_messages(own) else main

    def _open_to(self, caller: Caller) -> list[str]:
        return self._services.router.open_to(caller.user, self._services.engine.creatures)

    def _require_open(self, caller: Caller, creature: str | None) -> None:
        if not (names := self._open_to(caller)):
            raise ApiError(403, "forbidden", _UNROUTED)
        if creature and creature not in names:
            text = f"there is no creature `{creature[:100]}`. Choose from {', '.join(names)}"
            raise ApiError(404, "not_found", text)

    async def _objection(self, request: web.Request, chat: ChatId, text: str) -> str | None:
        """A socket outlasts what was checked when it opened, and commands can make changes too."""
        if not (identity := await self._credentials.identify(request)):
            return "You are signed out."
        caller = identity.caller
        try:
            self._require_open(caller, creature_of(chat))
        except ApiError:
            return "This creature no longer answers you here. Reload the page."
        if not caller.is_operator or not needs_admin(
            text, self._services.engine.creatures.values()
        ):
            return None
        outcome = "passed on" if caller.may_change else "refused"
        await self._credentials.audit(request, caller.user, text.strip(), outcome)
        return None if caller.may_change else "That needs the admin password. Press Unlock first."
