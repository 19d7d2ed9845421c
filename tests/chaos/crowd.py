"""The people and webhook senders. They go on whether or not a gateway is running."""

import re
import time
from contextlib import suppress

import aiohttp

from kt_adapters import Place
from tests.chaos.actor import PLANS
from tests.chaos.documents import topic_of
from tests.chaos.sign_ins import account_of

SECRET = "a-secret-for-the-webhooks"
RUN_PLANS = ("plain", "slow", "quiet", "work", "look", "worker")


def words(ask):
    return f"secret {ask.name} {topic_of(ask.name)} " + "and so on " * 30


class Crowd:
    def __init__(self, records, chance, gateways, tracker):
        self._records, self._chance, self._gateways = records, chance, gateways
        self._tracker = tracker
        self._threads = {chat.type: chat.new_thread() for chat in records.chats}
        records.staff = {c.type: c.new_room("staff", c.users[:-1]) for c in records.chats}
        self._unsent = []
        self._pressed = {}
        self._typed = set()

    async def introduce(self):
        """No bot can recover a first DM or a reply in an unknown thread, so these come in peace."""
        for chat in self._records.chats:
            for user in chat.users:
                await self._say("memory", chat, user, chat.dm(user))  # a secret to keep
            await self._ask_in("plain", chat, chat.users[0], self._records.staff[chat.type])
            await self._say("history", chat, chat.users[0], self._threads[chat.type], mention=True)

    async def act(self):
        pick = self._chance.choice
        chat, plan = pick(self._records.chats), pick([p for p in PLANS for _ in range(PLANS[p])])
        user, luck = pick(chat.users), self._chance.random()
        if plan == "ticket" and not self._tickets_of(chat, user) and self._chance.random() < 0.7:
            self._tracker.expire(account_of(chat, user), for_good=self._chance.random() < 0.7)
        if luck < 0.55:
            await self._say(plan, chat, user, chat.dm(user))
        elif luck < 0.59:
            await self._ask_in(plan, chat, pick(chat.users[:-1]), self._records.staff[chat.type])
        elif luck < 0.72:
            await self._say(plan, chat, user, self._threads[chat.type], mention=True)
        elif luck < 0.78:
            await self._open_thread(plan, chat, user)
        elif luck < 0.84:
            await self._ask_aside(pick(["plain", "slow", "look"]), chat, user)
        elif luck < 0.94:
            self._unsent.append(self._records.add(pick(RUN_PLANS), "webhook", chat, chat.room))
        else:
            await self._repeat(pick(list(self._records.asks.values())))

    def flood(self, chat):
        self._unsent += [self._records.add("plain", "webhook", chat, chat.room) for _ in range(14)]

    async def approve(self):
        """A press is lost if no gateway hears it, so one that has no effect is then typed."""
        for chat in self._records.chats:
            for post in [
                post for post in chat.posted if "Deny" in post.buttons and not post.deleted
            ]:
                step, user = re.search(r"A\d+", post.text)[0], self._approver(chat, post.place)
                allowed = self._records.verdicts.setdefault(step, self._chance.random() < 0.8)
                label = "Allow once" if allowed else "Deny"
                if step not in self._pressed:
                    self._pressed[step] = time.monotonic()
                    await chat.press(user, post, label)
                elif step not in self._typed and time.monotonic() > self._pressed[step] + 1:
                    self._typed.add(step)
                    if all(exchange.point != step for exchange in self._records.exchanges):
                        await chat.say(user, post.place, f"!{post.buttons[label][1:]}")

    async def send_webhooks(self, http):
        """Each is sent until it is answered with success, as careful senders do."""
        while self._unsent and (url := self._gateways.url):
            ask = self._unsent[0]
            headers = {"Authorization": f"Bearer {SECRET}", "Idempotency-Key": ask.name}
            with suppress(aiohttp.ClientError):
                hook, body = f"{url}/hooks/{ask.chat.type}", {"text": words(ask)}
                async with http.post(hook, json=body, headers=headers) as response:
                    if response.ok:
                        ask.accepted = True
                        self._unsent.pop(0)
                        continue
            return

    @property
    def has_more(self):
        return bool(self._unsent)

    def acknowledged(self):
        """The inputs that will not be delivered again. Discord has no acknowledgement."""
        telegram, _, slack = self._records.chats
        owed = {str(u["message"]["message_id"]) for u in telegram.updates.pending if "message" in u}
        owed |= {e.payload["event"].get("ts") for e in slack.events.unacked if "event" in e.payload}
        return {
            ask.name
            for ask in self._records.asks.values()
            if ask.accepted
            or (ask.chat in (telegram, slack) and ask.message and ask.message not in owed)
        }

    def _approver(self, chat, place):
        return next((user for user in chat.users if chat.dm(user) == place), chat.users[0])

    def _tickets_of(self, chat, user):
        """The places where the person waits for the tracker, or did until a turn was given up."""
        return [
            ask.place
            for ask in self._records.asks.values()
            if (ask.plan, ask.chat, ask.user) == ("ticket", chat, user)
            and ask.name not in self._records.covered
        ]

    async def _say(self, plan, chat, user, place, mention=False):
        if place in self._tickets_of(chat, user):  # A message there would decline the sign-in.
            return await self._open_thread(plan, chat, user)
        ask = self._records.add(plan, "chat", chat, place, user)
        ask.message = await chat.say(user, place, words(ask), mention=mention)
        return ask

    async def _open_thread(self, plan, chat, user):
        if chat.type == "telegram":
            await self._say(plan, chat, user, chat.new_thread(), mention=True)
        else:
            await self._ask_in(plan, chat, user, chat.room)

    async def _ask_in(self, plan, chat, user, room):
        ask = await self._say(plan, chat, user, room, mention=True)
        if chat.type != "telegram":
            ask.place = Place(room.chat, ask.message)

    async def _ask_aside(self, plan, chat, user):
        asked = [ask for ask in self._records.asks.values() if ask.source == "aside"]
        if sum((ask.chat, ask.user) == (chat, user) for ask in asked) < 3:  # more may be refused
            ask = self._records.add(plan, "aside", chat, chat.dm(user), user)
            ask.message = await chat.say(user, ask.place, f"!btw {words(ask)}")

    async def _repeat(self, ask):
        if ask.accepted:
            self._unsent.append(ask)
        elif ask.message and ask.name in self._records.covered:
            await ask.chat.redeliver(ask.message)
