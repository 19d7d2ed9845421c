"""Flags a turn for review as it ends, if it failed, called for help or found no knowledge."""

import re
from collections.abc import Iterator, Mapping

from kt_engine.creature.rule import NO_PASSAGE
from kt_engine.session.events import LogEntry, TurnFinished
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Journal
from kt_gateway.core.account import Account
from kt_gateway.db.reviews import Reason, ReviewTable, TurnKey

_QUESTION_MARK = re.compile("[?\N{FULLWIDTH QUESTION MARK}\N{ARABIC QUESTION MARK}]")


def record_flags(accounts: Mapping[str, Account], journal: Journal, entry: LogEntry) -> None:
    """With `accounts` bound, this is a recorder."""
    if isinstance(entry.event, TurnFinished) and not (turn := journal.turn).handoff:
        table, key = ReviewTable(journal.store), TurnKey(journal.session.id, turn.position)
        for reason in _reasons(turn, entry.event, accounts):
            journal.write(table.flag(key, turn.principal.id, reason))


def _reasons(turn: Turn, end: TurnFinished, accounts: Mapping[str, Account]) -> Iterator[Reason]:
    if end.status == "failed" and not end.refused:
        yield "failed"
    if end.status != "done" or turn.principal.kind not in ("person", "caller"):
        return
    account = accounts.get(turn.address.outlet) if turn.address else None
    if account and _calls_for_help(turn, account):
        yield "handed_over"
    if not turn.hops and _lacked_knowledge(turn):
        yield "no_knowledge"


def _calls_for_help(turn: Turn, account: Account) -> bool:
    """Whether the reply mentions a role that the config names, or an owner who did not ask."""
    if not (mention := account.adapter.limits.mention) or turn.muted:
        return False
    helpers = (account.roles | account.policy.owners) - {turn.principal.handle}
    return any(helpers.intersection(re.findall(mention, step.text)) for step in turn.steps)


def _lacked_knowledge(turn: Turn) -> bool:
    """Whether no passage came with a question, and the answer cites none that a search found."""
    # What is not addressed to the creature is mostly people's talk with each other.
    asked = [each for each in turn.heard if each.addressed or _QUESTION_MARK.search(each.text)]
    cites = any(step.text != step.message.text for step in turn.steps)
    return any(NO_PASSAGE in each.records for each in asked) and not cites
