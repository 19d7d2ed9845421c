"""Reads what was committed."""

import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from tempfile import TemporaryDirectory

from tests.chaos.posts import GAVE_UP
from tests.chaos.records import Stored, is_summarising, step_of, thoughts

UNDER_WAY = {
    "turns": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL",
    "children": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL AND parent NOTNULL",
    "inputs": "SELECT count(*) FROM inbox",
    "replies": "SELECT count(*) FROM outbox WHERE state = 'pending'",
    "marked sends": "SELECT count(*) FROM sent_parts WHERE message IS NULL AND tries > 0"
    " AND outbox_id IN (SELECT id FROM outbox WHERE state IN ('draft', 'pending'))",
    "sign-ins": "SELECT count(*) FROM vault JOIN waits ON ticket = name WHERE kind = 'awaits link'",
    "delayed turns": "SELECT count(*) FROM delayed_turns",
    "runs": "SELECT count(*) FROM runs WHERE finished_at IS NULL",
}
_QUERIES = (
    "SELECT session, position, kind, body FROM events ORDER BY id",
    "SELECT body FROM inbox UNION ALL SELECT task FROM runs WHERE task IS NOT NULL",
    "SELECT id, session, status, error FROM runs WHERE finished_at NOTNULL AND error <> ''",
    "SELECT model, since FROM outages",
    "SELECT account, user_id, message, rating, session, position"
    " FROM ratings LEFT JOIN platform_users ON person = rater",
    "SELECT " + ", ".join(f"({query})" for query in UNDER_WAY.values()),
)


class SqliteFile:
    def __init__(self, file):
        self._file = file

    async def peek(self, query):
        """It is asked while a gateway has the database open."""
        with closing(sqlite3.connect(f"file:{self._file}?mode=ro", uri=True)) as database:
            return database.execute(query).fetchall()

    async def snapshot(self, queries):
        """It opens a copy, so that recovery is left to the next gateway."""
        with TemporaryDirectory() as copy:
            for file in (self._file, self._file.with_suffix(".db-wal")):
                if file.exists():
                    shutil.copy(file, copy)
            with closing(sqlite3.connect(f"{copy}/{self._file.name}")) as database:
                database.execute("PRAGMA synchronous = OFF")
                return [database.execute(query).fetchall() for query in queries]


async def is_idle(database):
    """Only tells when to stop waiting."""
    due = "SELECT count(*) FROM schedules WHERE next_at IS NOT NULL"
    total = " + ".join(f"({query})" for query in (*UNDER_WAY.values(), due))
    return await database.peek(f"SELECT {total}") == [(0,)]


async def read_stored(database):
    events, waiting, runs, outages, ratings, [counts] = await database.snapshot(_QUERIES)
    work = Counter(dict(zip(UNDER_WAY, counts, strict=True)))
    stored = Stored(work, [*_setbacks(events)], {*_failures(events, runs)}, {*outages}, ratings)
    for (body,) in waiting:
        stored.inputs.update(re.findall(r"secret (Q\d+)", body))
    steps, turns, delayed = {}, {}, set()
    for session, position, kind, body in events:
        stored.events[session, position] = hash(body)
        if kind == "message_heard" and not is_summarising(body):
            # Its records do not count, since they may quote a message that was never taken in.
            stored.inputs.update(re.findall(r"secret (Q\d+)", json.loads(body)["message"]["text"]))
        elif kind == "model_answered":
            stored.answers |= {name: (session, turns.get(session)) for _, name in thoughts(body)}
            for call in json.loads(body)["message"]["calls"]:
                steps[session, call["id"]] = step_of(json.loads(call["arguments"]))
        elif kind in ("tool_started", "tool_finished"):
            if step := steps.get((session, json.loads(body)["call"])):
                (stored.started if kind == "tool_started" else stored.finished).add(step)
        elif kind == "tool_waiting":
            stored.started.discard(steps.get((session, json.loads(body)["call"])))
            work["waits for a sign-in"] += json.loads(body)["state"].startswith("awaits link")
        elif kind in ("turn_recovered", "compacted"):
            work[kind] += 1
        elif kind == "turn_started":
            turns[session] = position
            delayed.discard(session)
        elif kind == "turn_suspended" and json.loads(body).get("model"):
            work["delayed"] += session not in delayed
            delayed.add(session)
    work["tools"] = len(stored.started - stored.finished)
    return stored


def _failures(events, runs):
    """A summary may fail, since compaction tries it again."""
    given_up, summaries = set(), set()
    for session, _, kind, body in events:
        if kind == "message_heard" and is_summarising(body):
            summaries.add(session)
        elif kind == "turn_finished" and (end := json.loads(body))["status"] == "failed":
            if GAVE_UP in end["notice"]:
                given_up.add(session)
            elif session not in summaries:
                yield f"a turn of session {session} failed: {end['error']}"
    for run, session, status, error in runs:
        if session not in given_up:
            yield f"the run {run} ended as {status}: {error}"


def _setbacks(events):
    crashes, lost = Counter(), Counter()
    for session, _, kind, body in events:
        if kind == "turn_started":
            crashes[session] = lost[session] = 0
        elif kind == "turn_recovered":
            crashes[session] += 1
        elif kind == "tool_finished" and json.loads(body)["outcome"] in ("unknown", "interrupted"):
            lost[session] += json.loads(body)["outcome"] == "unknown"  # neither is progress
        elif kind in ("model_answered", "tool_finished"):
            crashes[session] = 0
        elif kind == "turn_finished" and GAVE_UP in json.loads(body)["notice"]:
            yield max(crashes[session], lost[session])
