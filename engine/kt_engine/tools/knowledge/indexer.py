"""Keeps the index in step with a source, reading only what has changed."""

import asyncio
import hashlib
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kt_engine.errors import KTError, StoreError
from kt_engine.store.database import Statement
from kt_engine.store.knowledge import MOST_PASSAGES, IndexedPage, KnowledgeTable, SourceState
from kt_engine.store.store import Store
from kt_engine.tools.documents.records import UnreadableError
from kt_engine.tools.knowledge.chunks import chunks_of
from kt_engine.tools.knowledge.sources import PageGoneError, Source, SourceError
from kt_engine.util.backoff import backoff
from kt_engine.util.threads import in_thread

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Is told how many pages have been read, and how many there are to read."""

_VERSION = 4  # Raising this has every page read and cut into passages again.
_AT_ONCE = 8
_RETRY_SECONDS = 600
_KEPT_UNUSED = 30 * 86400


class Indexer:
    """Several processes may index one source at once, since each page is written whole."""

    def __init__(self, store: Store, source: Source, *, retries: bool = False) -> None:
        """With `retries`, a page that could not be read is tried again though it is unchanged."""
        self._retries = retries
        self._store = store
        self._table = KnowledgeTable(store.database)
        self._source = source
        self._reading = asyncio.Semaphore(2)  # The reader's other processes are left to the chats.
        self._chunking = asyncio.Lock()
        self._seen: dict[str, str] = {}
        """The stamps that this process last found. Another node's copy of a file has its own."""
        self._has_updated = False

    async def run(self, caught_up: Callable[[], None]) -> None:
        """Keeps the source indexed, until cancelled."""
        source, clock, failures = self._source, self._store.clock, 0
        pause = min(source.refresh, _RETRY_SECONDS)
        while True:
            try:
                wait = (await self._table.source(source.key)).due_at - clock.now()
                if not 0 < wait <= source.refresh:
                    await self.sync()
            except StoreError as error:  # The index may be empty, so it has not caught up.
                log.error("Could not index %s: %s", source.name, error)
                await clock.sleep(backoff(failures, 1, pause))
                failures += 1
                continue
            except Exception:
                log.exception("Could not index %s", source.name)
            failures = 0
            caught_up()
            await clock.sleep(pause)

    async def sync(self, progress: Progress = lambda done, total: None) -> None:
        source, now = self._source, self._store.clock.now()
        before = await self._table.source(source.key)
        try:
            contents = await source.contents()
        except SourceError as error:
            if str(error) != before.problem:
                log.warning("The last copy of %s stays in use: %s", source.name, error)
            return await self._save(replace(before, checked_at=now, problem=str(error)))
        stamps = {page: stamp and f"{_VERSION} {stamp}" for page, stamp in contents.stamps.items()}
        is_fresh = self._has_updated and now - before.checked_at < 86400 and not before.problem
        if is_fresh and stamps == self._seen and not source.settings.site:
            return None
        await self._save(replace(before, checked_at=now))
        has_failures = await self._update(stamps, progress)
        self._has_updated = True
        pause = min(source.refresh, 6 * _RETRY_SECONDS) if has_failures else source.refresh
        due_at = now + pause if source.settings.site else 0
        return await self._save(SourceState(source.key, now, due_at, "", contents.skipped))

    async def _save(self, state: SourceState) -> None:
        await self._store.database.commit(self._table.put_source(state))

    async def _update(self, stamps: dict[str, str], progress: Progress) -> bool:
        """Returns whether any page is to be tried again."""
        key, database = self._source.key, self._store.database
        known = {page.location: page for page in await self._table.pages(key)}
        for location in known.keys() - stamps.keys():
            await database.commit(self._table.remove_page(known[location]))
        pages = [known.get(location) or IndexedPage(key, location) for location in stamps]
        stale = [page for page in pages if not self._is_current(page, stamps[page.location])]
        stale.sort(key=lambda page: page.id)  # The database writes rows fastest in this order.
        self._seen = dict(stamps)
        try:
            for start in range(0, len(stale), _AT_ONCE):
                progress(start, len(stale))
                batch = stale[start : start + _AT_ONCE]
                rows = await asyncio.gather(*(self._read(p, stamps[p.location]) for p in batch))
                await database.commit(*(statement for each in rows for statement in each))
        except BaseException:
            self._seen = {}
            raise
        progress(len(stale), len(stale))
        return self._seen != stamps

    def _is_current(self, page: IndexedPage, stamp: str) -> bool:
        if not (stamp and page.stamp) or (page.problem and self._retries):
            return False
        return stamp in (page.stamp, self._seen.get(page.location))

    async def _read(self, page: IndexedPage, stamp: str) -> list[Statement]:
        try:
            async with self._reading:
                document = await self._source.read(page.location)
        except (PageGoneError, UnreadableError) as error:
            unread = IndexedPage(page.source, page.location, stamp, problem=str(error))
            return self._table.put_page(unread, [])
        except (KTError, OSError) as error:  # Its last copy stays, and it is tried again.
            del self._seen[page.location]
            return self._table.put_page(replace(page, stamp="", problem=str(error)), None)
        content = repr((_VERSION, document)).encode(errors="replace")
        digest = hashlib.sha256(content).hexdigest()[:32]
        chunks, count = None, page.passages
        if digest != page.digest:
            name = page.location.rstrip("/").rpartition("/")[2]
            async with self._chunking:  # More threads would be no faster, and would slow the chats.
                chunks = await in_thread(partial(chunks_of, document, name, page.source))
            del chunks[MOST_PASSAGES:]
            count = len(chunks)
        problem = document.left_out or ("" if count else "no text was found in it")
        if count == MOST_PASSAGES:
            problem = f"only its first {MOST_PASSAGES:,} passages are indexed"
        read = IndexedPage(page.source, page.location, stamp, digest, count, problem)
        return self._table.put_page(read, chunks)


async def forget_unused(store: Store, in_use: Collection[str]) -> None:
    """Drops the sources that no creature has had for a month, or leaves them to the next start."""
    table = KnowledgeTable(store.database)
    with suppress(StoreError):
        for key in await table.unchecked_since(store.clock.now() - _KEPT_UNUSED):
            if key not in in_use:
                for page in await table.pages(key):  # One commit for all would hold up the chats.
                    await store.database.commit(table.remove_page(page))
                await store.database.commit(table.remove_source(key))
