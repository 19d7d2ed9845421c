"""A history that is kept between turns is the one that a replay of the log would give."""

import asyncio
from dataclasses import replace

import pytest

from kt_engine.session.events import LogEntry, Noted
from kt_engine.session.inputs import Note, Rewind
from kt_engine.store.log import Log
from kt_engine.turn import history_cache
from tests.engine.harness import ROOM
from tests.waiting import until


@pytest.fixture
async def replays(bench, monkeypatch):
    """Lists the sessions whose logs are read, once "s" is long enough to be kept."""
    monkeypatch.setattr(history_cache, "FEWEST_MESSAGES", 10)
    await bench.start()
    await talk(bench, "s")
    read, sessions = Log.read, []

    def counted(log, session, *stretch, **named):
        sessions.append(session)
        return read(log, session, *stretch, **named)

    monkeypatch.setattr(Log, "read", counted)
    return sessions


async def talk(bench, session):
    for number in range(history_cache.FEWEST_MESSAGES // 2):
        await turn(bench, f"Message {number}.", session)


async def turn(bench, text, session="s"):
    await bench.turn(text, session)
    await until(lambda: session not in bench.engine.runner._tasks)


async def test_a_long_session_is_not_replayed_and_sends_what_a_replay_would(bench, model, replays):
    await turn(bench, "Warm.")
    assert replays == []
    await bench.start()
    await turn(bench, "Cold.")
    warm, cold = (request.body["messages"] for request in model.requests[-2:])
    assert replays == ["s"] and cold[:-2] == warm


async def test_what_another_process_appended_is_seen(bench, model, replays):
    claimed = (await bench.store.log.claim("s")).session
    note = LogEntry(claimed.head + 1, claimed.updated_at, Noted(Note("From elsewhere.")))
    await bench.store.log.append(claimed, [note], after=claimed.head, turn=None)
    await turn(bench, "Again.")
    assert "From elsewhere." in model.requests[-1].messages[-1][1]


async def test_a_session_made_anew_does_not_get_the_old_ones_history(bench, model, replays):
    store, old = bench.store, (await bench.store.log.claim("s")).session
    await store.database.commit(store.sessions.delete("s"))
    await store.database.commit(store.sessions.create("s", "c", "test", ROOM))
    new = (await store.log.claim("s")).session
    notes = [LogEntry(n + 1, 1.0, Noted(Note("New."))) for n in range(old.head)]
    for epoch in range(old.epoch):
        await store.log.append(replace(new, epoch=epoch), [], after=0, turn=None)
    await store.log.append(
        replace(old, epoch=old.epoch - 1), notes, after=0, turn=None, is_first=False
    )
    await turn(bench, "Again.")
    assert "Message 0." not in str(model.requests[-1].messages)


async def test_what_was_undone_is_not_sent_again(bench, model, replays):
    head = (await bench.store.log.claim("s")).session.head
    await turn(bench, "A mistake.")
    await bench.engine.send("s", Rewind(head + 1))
    await turn(bench, "Again.")
    assert "A mistake." not in str(model.requests[-1].messages)


async def test_the_longest_rested_makes_room(bench, replays, monkeypatch):
    monkeypatch.setattr(history_cache, "MOST_TOKENS", 2000)
    await bench.store.database.commit(bench.store.sessions.create("t", "c", "test", ROOM))
    await talk(bench, "t")
    replays.clear()
    await turn(bench, "Again.", "t")
    await turn(bench, "Again.", "s")
    assert replays == ["s"]


async def test_a_history_is_not_kept_for_long(bench, replays, monkeypatch):
    monkeypatch.setattr(history_cache, "KEPT_SECONDS", 0)
    await turn(bench, "Warm.")
    await asyncio.sleep(0.001)  # The timer that was due before this one has now run.
    await turn(bench, "Cold.")
    assert replays == ["s"]
