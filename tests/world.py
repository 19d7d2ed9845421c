"""A gateway between emulated platforms and an emulated model."""

import re
from contextlib import AsyncExitStack
from pathlib import Path

import yaml

from kt_adapters.discord.backfill import _run_after
from kt_adapters.slack.listener import Intake
from kt_gateway.chat.inbound.handler import InboundHandler
from kt_gateway.config.load import load_config
from kt_gateway.db.runs import RunTable
from tests.databases import running_alone
from tests.emulators.models import calls, says
from tests.end_to_end.process import write_config
from tests.waiting import SkippingClock, tasks_running, until

WORKER = str(Path(__file__).parent / "gateway" / "worker")
RECEIVERS = _run_after, Intake.event, InboundHandler._receive


def unsigned(text):
    return re.sub(r"\n\n\(from .*\)$", "", text, flags=re.MULTILINE)


def last_word(request):
    said = re.split(r"\n\n\[(?:Overheard: |Your last report)", unsigned(request.messages[-1][1]))
    return said[0].split()[-1]


def parrot(request):
    return says(f"re {last_word(request)}")


def heard(request):
    return "\n".join(text for _, text in request.messages)


def results(request):
    return [text for role, text in request.messages if role == "tool"]


def relay(request):
    """Answers with what the last tool said, or else as `parrot` does."""
    role, text = request.messages[-1]
    return says(f"got {text}") if role == "tool" else parrot(request)


class Work:
    """A call of the `work` tool, which lasts until the test ends it."""

    def __init__(self, path):
        self._path = path
        self.call = calls("work", gate=str(path))

    @property
    def runs(self):
        file = Path(f"{self._path}.runs")
        return len(file.read_text()) if file.exists() else 0

    async def begun(self, runs=1):
        await until(lambda: self.runs >= runs)

    def finish(self):
        self._path.touch()


class World:
    """The first of the platform's users is the owner, and all three are allowed."""

    def __init__(self, folder, chat, model):
        self.folder, self.chat, self.model = folder, chat, model
        self.owner, self.ben, self.cleo = chat.users
        self.work = Work(folder / "gate")
        self.clock = SkippingClock()
        self._stack = AsyncExitStack()
        model.respond = parrot

    def configure(self, account=(), route=(), platforms=(), **sections):
        rules = {"allow": list(self.chat.users), "owners": self.owner, "pacing": False}
        own = {self.chat.type: self.chat.config() | rules | dict(account)}
        defaults = {
            "models": {"default": self.model.config(retry_policy={"base_delay": 0})},
            "creatures": {"worker": WORKER},
            "platforms": own | dict(platforms),
            "routes": [{"creature": "worker", **dict(route)}],
            "turns": {"drain_seconds": 0},
        }
        write_config(self.folder, **defaults | sections)

    async def start(self, **settings):
        """In this process. If it was running, its turns are cut off."""
        await self.stop()
        if settings or not (self.folder / "gateway.yaml").exists():
            self.configure(**settings)
        config = load_config(self.folder / "gateway.yaml")
        self.gateway = await self._stack.enter_async_context(running_alone(config, self.clock))
        self.store = self.gateway.services.store
        self.accounts = self.gateway.services.accounts
        await until(lambda: all(a.health.state != "connecting" for a in self.accounts.values()))
        await self.store.database.commit()  # It follows the one that stores their health.

    async def stop(self):
        await self._stack.aclose()

    async def shows(self, place, text, chat=None):
        """Wait for a finished message that holds the text."""

        def post():
            posts = (chat or self.chat).seen(place)
            return next((p for p in posts if text in p.text and not p.streaming), None)

        try:
            return await until(post)
        except AssertionError:
            raise AssertionError(f"{text!r} never came: {(chat or self.chat).posted}") from None

    async def ask(self, user, place, text, **options):
        """Say something, and return the text of the bot's next message there."""
        return await self._next(place, self.chat.say(user, place, text, **options))

    async def dm(self, user, text, **options):
        return await self.ask(user, self.chat.dm(user), text, **options)

    async def command(self, user, place, name, arguments=""):
        return await self._next(place, self.chat.command(user, place, name, arguments))

    async def _next(self, place, action, holding=""):
        """On a slow machine, a line on the turn's progress may stand there for a while."""

        def answers():
            new = (post for post in self.chat.seen(place) if id(post) not in earlier)
            new = (post for post in new if holding in post.text)
            return [post for post in new if not (post.streaming or post.text.startswith("⏳"))]

        earlier = set(map(id, self.chat.seen(place)))
        await action
        return (await until(answers))[0].text

    def creature(self, **keys):
        """The `worker` creature with more keys, as a value for `creatures`."""
        (folder := self.folder / "creature").mkdir(exist_ok=True)
        (folder / "config.yaml").write_text(yaml.safe_dump({"base_config": WORKER, **keys}))
        return {"worker": str(folder)}

    def answered_at(self, message):
        """Where a mention in the room is answered: in a new thread, if the platform has them."""
        room = self.chat.room
        return room if self.chat.type == "telegram" else type(room)(room.chat, message)

    async def settled(self):
        """Wait until all that was said so far has been dealt with, whether by silence or not."""
        dm = self.chat.dm(self.owner)
        await self._next(dm, self.chat.command(self.owner, dm, "status", ""), holding="Creature")
        # That command came last, but its chat does not wait for the others.
        await until(lambda: not tasks_running(*RECEIVERS))
        await self.at_rest()

    async def at_rest(self):
        """The same for what has been accepted. It adds nothing to the owner's DM."""

        async def idle():
            # Work moves from each of these to the next, so none is missed in this order.
            return not (
                await RunTable(self.store).backlogs()
                or await self.store.sessions.unfinished("gateway")
                or await self.store.outbox.addresses()
            )

        await until(idle)
