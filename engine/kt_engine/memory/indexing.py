"""Indexes what is said and done, in the commit that logs it."""

from kt_engine.session.events import Entry
from kt_engine.turn.journal import Journal


def index(journal: Journal, entry: Entry) -> None:
    pass
