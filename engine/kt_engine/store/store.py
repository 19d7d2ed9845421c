"""The Store seam: sessions with their inbox, log and outbox, over any Database."""

from pathlib import Path
from typing import Self

from kt_engine.store.database import Database
from kt_engine.store.grants import Grants
from kt_engine.store.inbox import Inbox
from kt_engine.store.listing import Listing
from kt_engine.store.log import Log
from kt_engine.store.migrate import migrate
from kt_engine.store.outbox import Outbox
from kt_engine.store.sessions import Sessions
from kt_engine.store.teams import Teams
from kt_engine.store.waits import Waits
from kt_engine.store.wakeups import Wakeups
from kt_engine.util.clock import Clock


class Store:
    """The engine's tables. A method that returns statements leaves the commit to its caller."""

    def __init__(self, database: Database, clock: Clock, wakeups: Wakeups | None = None) -> None:
        self.database = database
        self.clock = clock
        self.wakeups = wakeups or Wakeups()
        self.sessions = Sessions(database, clock, self.wakeups)
        self.inbox = Inbox(database, clock, self.wakeups)
        self.log = Log(database)
        self.listing = Listing(database)
        self.teams = Teams(database, clock)
        self.waits = Waits(database, clock, self.inbox)
        self.grants = Grants(database, clock)
        self.outbox = Outbox(database, clock, self.wakeups)

    @classmethod
    async def open(cls, database: Database, clock: Clock | None = None) -> Self:
        """Bring the engine's tables up to date. If that fails, the database is closed."""
        try:
            await migrate(database, "kt_engine", Path(__file__).parent / "migrations")
        except BaseException:
            await database.close()
            raise
        return cls(database, clock or Clock())
