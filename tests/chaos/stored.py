"""Reads what was committed. It opens a copy, so that recovery is left to the next gateway."""

import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from tempfile import TemporaryDirectory

from tests.chaos.posts import GAVE_UP
from tests.chaos.records import Stored, thoughts

UNDER_WAY = {
    "turns": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL",
    "children": "SELECT count(*) FROM sessions WHERE turn_principal IS NOT NULL AND parent NOTNULL",
    "inputs": "SELECT count(*) FROM inbox",
    "replies": "SELECT count(*) FROM outbox WHERE state = 'pending'",
    "marked sends": "SELECT count(*) FROM sent_parts WHERE message IS NULL AND tries > 0"
    " AND outbox_id IN (SELECT id FROM outbox WHERE state IN ('draft', 'pending'))",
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
    stored, steps = Stored(set(), set(), set(), set(), {}, work, [*_setbacks(database)]), {}
    waiting = "SELECT body FROM inbox UNION ALL SELECT task FROM runs WHERE task IS NOT NULL"
    for (body,) in database.execute(waiting):
        stored.inputs.update(re.findall(r"secret (Q\d+)", body))
    events = "SELECT session, position, kind, body FROM events ORDER BY id"
    for session, position, kind, body in database.execute(events):
        stored.events[session, position] = hash(body)
        if kind == "message_heard":
            stored.inputs.update(re.findall(r"secret (Q\d+)", body))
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
    work["tools"] = len(stored.started - stored.finished)
    return stored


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
