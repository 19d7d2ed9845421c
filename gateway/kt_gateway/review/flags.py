"""Flags a turn for review as it ends, if it failed or found no knowledge."""

import re

from kt_engine.creature.rule import NO_PASSAGE
from kt_engine.session.events import LogEntry, TurnFinished
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Journal
from kt_gateway.db.reviews import ReviewTable, TurnKey

_QUESTION_MARK = re.compile("[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}]")


def record_flags(journal: Journal, entry: LogEntry) -> None:
    if not isinstance(end := entry.event, TurnFinished) or (turn := journal.turn).handoff:
        return
    table, key = ReviewTable(journal.store), TurnKey(journal.session.id, turn.position)
    is_a_question = turn.principal.kind in ("person", "caller") and not turn.hops
    if end.status == "failed" and not end.refused:
        journal.write(table.flag(key, turn.principal.id, "failed"))
    elif end.status == "done" and is_a_question and _lacked_knowledge(turn):
        journal.write(table.flag(key, turn.principal.id, "no_knowledge"))


def _lacked_knowledge(turn: Turn) -> bool:
    """Whether no passage came with a question, and the answer cites none that a search found."""
    # What is not addressed to the creature is mostly people's talk with each other.
    asked = [each for each in turn.heard if each.addressed or _QUESTION_MARK.search(each.text)]
    cites = any(step.text != step.message.text for step in turn.steps)
    return any(NO_PASSAGE in each.records for each in asked) and not cites
