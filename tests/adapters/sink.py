"""A stand-in for the gateway, for testing an adapter by itself."""

import asyncio
from contextlib import asynccontextmanager, suppress

from tests.waiting import until


class RecordingSink:
    def __init__(self):
        self.messages = []
        self.stored_cursors = {}
        self.known_places = []
        self.events = []
        self.reactions = []
        self.moves = []
        self.removals = []
        self.signs_of_life = 0
        self.storing = asyncio.Event()
        """Clear it to hold `receive` open."""
        self.storing.set()
        self.error = None
        """Set it to make `receive` fail."""

    def alive(self):
        self.signs_of_life += 1

    async def receive(self, message):
        await self.storing.wait()
        if self.error:
            raise self.error
        self.messages.append(message)
        if message.cursor:
            await self.advance(message.cursor)

    async def reacted(self, reaction):
        self.reactions.append(reaction)

    async def perceive(self, event):
        self.events.append(event)

    async def cursors(self):
        return dict(self.stored_cursors)

    async def advance(self, *cursors):
        self.stored_cursors |= {cursor.name: cursor.value for cursor in cursors}

    async def places(self):
        return list(self.known_places)

    async def moved(self, old, new):
        self.moves.append((old, new))

    async def removed(self, chat, reason):
        self.removals.append((chat, reason))


@asynccontextmanager
async def listening(adapter, sink):
    """Run `listen` for the length of the block, which begins once the link is up."""
    before = sink.signs_of_life
    task = asyncio.create_task(adapter.listen(sink))
    try:
        await until(lambda: sink.signs_of_life > before or task.done())
        if task.done():
            task.result()
        yield task
    finally:
        if task.cancel():
            with suppress(asyncio.CancelledError):
                await task
