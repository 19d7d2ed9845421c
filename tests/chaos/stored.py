"""Reads what was committed. It opens a copy, so that recovery is left to the next gateway."""

import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from tempfile import TemporaryDirectory

from tests.chaos.posts import GAVE_UP
from tests.chaos.records import Stored, is_summarising, thoughts

UNDER_WAY = {
    "turns": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL",
    "children": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL AND parent NOTNULL",
    "inputs": "SELECT count(*) FROM inbox",
    "replies": "SELECT count(*) FROM outbox WHERE state = 'pending'",
    "marked sends": "SELECT count(*) FROM sent_parts WHERE message IS NULL AND tries > 0"
    " AND outbox_id IN (SELECT id FROM outbox WHERE state IN ('draft', 'pending'))",
    "delayed turns": "SELECT count(*) FROM delayed_turns",
    "runs": "SELECT count(*) FROM runs WHERE finished_at IS NULL",
}
TALLIED = ("work", "deploy", "look")


def is_idle(folder):
    """Only tells when to stop waiting. It is asked while a gateway has the database open."""
    with closing(sqlite3.connect(f"file:{folder}/data/gateway.db?mode=ro", uri=True)) as database:
        due = "SELECT count(*) FROM schedules WHERE next_at IS NOT NULL"
        total = " + ".join(f"({query})" for query in (*UNDER_WAY.values(), due))
        return not database.execute(f"SELECT {total}").fetchone()[0]


def read_stored(folder):
    with TemporaryDirectory() as copy:
        for name in ("gateway.db", "gateway.db-wal"):
            if (file := folder / "data" / name).exists():
                shutil.copy(file, copy)
        with closing(sqlite3.connect(f"{copy}/gateway.db")) as database:
            database.execute("PRAGMA synchronous = OFF")
            return _read(database)


def _read(database):
    work = Counter({name: database.execute(sql).fetchone()[0] for name, sql in UNDER_WAY.items()})
    outages = {*database.execute("SELECT model, since FROM outages")}
    setbacks, failures = [*_setbacks(database)], {*_failures(database)}
    stored, steps = Stored(set(), set(), set(), set(), {}, work, setbacks, failures, outages), {}
    delayed = set()
    waiting = "SELECT body FROM inbox UNION ALL SELECT task FROM runs WHERE task IS NOT NULL"
    for (body,) in database.execute(waiting):
        stored.inputs.update(re.findall(r"secret (Q\d+)", body))
    events = "SELECT session, position, kind, body FROM events ORDER BY id"
    for session, position, kind, body in database.execute(events):
        stored.events[session, position] = hash(body)
        if kind == "message_heard" and not is_summarising(body):
            # Its records do not count, since they may quote a message that was never taken in.
            stored.inputs.update(re.findall(r"secret (Q\d+)", json.loads(body)["message"]["text"]))
        elif kind == "model_answered":
            stored.answers.update(name for _, name in thoughts(body))
            for call in json.loads(body)["message"]["calls"]:
                if call["name"] in TALLIED:
                    steps[session, call["id"]] = json.loads(call["arguments"])["step"]
        elif kind in ("tool_started", "tool_finished"):
            if step := steps.get((session, json.loads(body)["call"])):
                (stored.started if kind == "tool_started" else stored.finished).add(step)
        elif kind in ("turn_recovered", "compacted"):
            work[kind] += 1
        elif kind == "turn_started":
            delayed.discard(session)
        elif kind == "turn_suspended" and json.loads(body).get("model"):
            work["delayed"] += session not in delayed
            delayed.add(session)
    work["tools"] = len(stored.started - stored.finished)
    return stored


def _failures(database):
    """A summary may fail, since compaction tries it again."""
    given_up, summaries = set(), set()
    for session, kind, body in database.execute(
        "SELECT session, kind, body FROM events ORDER BY id"
    ):
        if kind == "message_heard" and is_summarising(body):
            summaries.add(session)
        elif kind == "turn_finished" and (end := json.loads(body))["status"] == "failed":
            if GAVE_UP in end["notice"]:
                given_up.add(session)
            elif session not in summaries:
                yield f"a turn of session {session} failed: {end['error']}"
    for run, session, status, error in database.execute(
        "SELECT id, session, status, error FROM runs WHERE finished_at NOTNULL AND error <> ''"
    ):
        if session not in given_up:
            yield f"the run {run} ended as {status}: {error}"


def _setbacks(database):
    crashes, lost = Counter(), Counter()
    for session, kind, body in database.execute(
        "SELECT session, kind, body FROM events ORDER BY id"
    ):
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
