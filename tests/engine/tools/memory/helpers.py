"""What the tests of search and memory share."""

from kt_engine.session.events import LogEntry, MessageHeard
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Audience
from kt_engine.store.database import Statement
from kt_engine.store.search.indexing import index_rows
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from tests.engine.harness import ANA

ANAS, BENS = Audience("person", "ana"), Audience("person", "ben")
TOOLS = ["search_memory", "remember", "recall", "forget"]
EVERYTHING = SearchScope(None)


async def move_mark(store):
    """Put the newest passages in FTS5, as some more turns would."""
    if store.database.dialect != "sqlite":
        return
    newest = "(SELECT seq FROM sqlite_sequence WHERE name = 'events')"
    await store.database.commit(Statement(f"UPDATE index_mark SET newest = {newest}"))


async def search_twice(store, *arguments):
    """The newest passages are found in another way than the rest, and the two must agree."""
    hits = await search(store, *arguments)
    await move_mark(store)
    assert await search(store, *arguments) == hits
    return hits


async def log(store, session, texts):
    """Messages, indexed as a turn's are, but many at once."""
    session = await store.sessions.get(session)
    numbered = enumerate(texts, session.head + 1)
    entries = [LogEntry(n, 0, MessageHeard(Message(text, ANA))) for n, text in numbered]
    rows = [row for entry in entries for row in index_rows(session.id, entry)]
    await store.log.append(session, entries, after=session.head, turn=None, rows=rows)
