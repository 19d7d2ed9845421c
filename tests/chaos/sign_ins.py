"""A tracker that each person must sign in to, and the people who do so when they are asked."""

import asyncio
import time
from contextlib import suppress

import aiohttp
from mcp.server.auth.middleware.auth_context import get_access_token

from tests.emulators.mcp_oauth import Tracker
from tests.gateway.connections.helpers import LINK, Browser
from tests.waiting import until

PUBLIC_URL = "http://localhost"
"""Nothing is sent there, since a browser goes straight to a gateway that is serving."""

_PATIENCE = 15  # seconds


def account_of(chat, user):
    return f"{chat.type}-{user}"


class TalliedTracker(Tracker):
    def __init__(self, records, tally):
        self._records, self._tally = records, tally
        self._spared_until = {}
        super().__init__()

    def _offer(self, server):
        @server.tool()
        async def ticket(step: str, seconds: float) -> str:
            """Must never run twice. It repeats the token, as a careless server might."""
            token = get_access_token()
            self._records.tickets[step] = token.subject
            self._note(f"began ticket {step}")
            await asyncio.sleep(seconds)
            self._note(f"ended ticket {step}")
            return f"did {step} with {token.token}"

    def _note(self, line):
        with self._tally.open("a") as tally:
            tally.write(f"{line}\n")

    def expire(self, account, *, for_good):
        """The gateway must then refresh the person's token, or ask them to sign in again.

        It happens to each at most once a minute, since the SDK takes more for a broken server.
        """
        has_token = any(grant.subject == account for grant in self.accounts.access.values())
        if not has_token or time.monotonic() < self._spared_until.get(account, 0):
            return
        self._spared_until[account] = time.monotonic() + 60
        # A kill in the middle of a refresh leaves the SDK's lock on the tokens, until it expires.
        self._records.excuses[account].add("no answer within")
        for tokens in (self.accounts.access, self.accounts.refresh)[: 1 + for_good]:
            for token in [token for token, grant in tokens.items() if grant.subject == account]:
                del tokens[token]


class PatientBrowser(Browser):
    """It loads a page again until some gateway answers."""

    def __init__(self, gateways):
        super().__init__(Origin=PUBLIC_URL)
        self._gateways = gateways
        self.was_cut_off = False

    async def _request(self, *arguments):
        method, url, *rest = arguments
        while True:
            site = await until(lambda: self._gateways.url, float("inf"))
            address = url.replace(PUBLIC_URL, site, 1) if url.startswith(PUBLIC_URL) else url
            with suppress(aiohttp.ClientError):
                return await super()._request(method, address, *rest)
            self.was_cut_off = True
            await asyncio.sleep(0.05)


class SignIns:
    """People agree to the use of their account in a room, and follow each link that they get."""

    def __init__(self, records, chance, gateways):
        self._records, self._chance, self._gateways = records, chance, gateways
        self._seen = set()

    async def run(self):
        async with asyncio.TaskGroup() as browsers:
            while True:
                for chat in self._records.chats:
                    await self._agree(chat)
                    for user, link in self._new_links(chat):
                        browsers.create_task(self._follow(chat, user, link))
                await asyncio.sleep(0.1)

    async def _agree(self, chat):
        """Whoever has asked in that room answers, so some answer another person's question."""
        for post in list(chat.posted):
            if (command := post.buttons.get("Allow here")) and self._is_new(command):
                room = chat.type, post.place.chat
                asks = [ask for ask in self._records.asks.values() if ask.audience == room]
                for user in {ask.user for ask in asks if ask.plan == "ticket"}:
                    await chat.say(user, post.place, f"!{command[1:]}")

    def _new_links(self, chat):
        for user in chat.users:
            for text in chat.texts(chat.dm(user)):
                yield from ((user, link) for link in LINK.findall(text) if self._is_new(link))

    async def _follow(self, chat, user, link):
        """A kill can use up a link, or leave its page hanging. The person then asks for another."""
        await asyncio.sleep(self._chance.uniform(0, 1))
        browser = PatientBrowser(self._gateways)
        try:
            await asyncio.wait_for(browser.connect(link, account_of(chat, user)), _PATIENCE)
            self._records.sign_ins["finished"] += 1
        except (AssertionError, TimeoutError) as page:
            if isinstance(page, AssertionError) and not browser.was_cut_off:
                self._records.mishaps.append(f"a sign-in failed with no kill: {page}")
            self._records.sign_ins["spoilt by a kill"] += 1
            self._records.excuses[account_of(chat, user)].add("did not connect")
            await chat.say(user, chat.dm(user), "!connections connect tracker")

    def _is_new(self, text):
        is_new = text not in self._seen
        self._seen.add(text)
        return is_new
