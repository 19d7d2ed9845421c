"""Updates the run history, and posts to a run's further targets, in the commits of its turn."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from kt_engine.session import events
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.silence import final_answer
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Journal
from kt_gateway.db.addresses import Origin, RunRef, Target, run_in
from kt_gateway.db.runs import RunTable


def run_of(turn: Turn | None) -> RunRef | None:
    """Returns the run that a turn belongs to, also for the turns of sub-agents and jobs."""
    if not turn or turn.principal.kind == "person":
        return None
    return run_in(turn.ref)


def record_run(journal: Journal, entry: events.LogEntry) -> None:
    if not (run := run_of(turn := journal.history.last_turn)) or not turn:
        return
    table = RunTable(journal.store)
    match event := entry.event:
        case events.ModelAnswered():
            journal.write(table.charge(run.id, event.cost))
        case events.TurnSuspended(working=False, model=""):  # it waits for a person, with no slot
            journal.write(table.set_waiting(run.id, True))
        case events.WaitEnded():
            journal.write(table.set_waiting(run.id, False))
        case events.ToolFinished(files=files) if files:
            _pass_on(journal, run, "files", Output(files=files))
        case events.ToolFinished() if event.job:  # its result will be one more message to answer
            journal.write(table.hand_on(run.id, 1))
        case events.TurnFinished(status="stopped") if turn.handoff and turn.handoff.kind == "job":
            journal.write(table.hand_on(run.id, -1), table.finish(run.id))
        case events.Relayed(to=()):
            _answer(journal, run, event.text)
        case events.Relayed():
            journal.write(table.hand_on(run.id, event.turns))
        case events.TurnFinished() if not turn.handoff:
            _finish(journal, run, event)


def _finish(journal: Journal, run: RunRef, end: events.TurnFinished) -> None:
    turn, table = journal.turn, RunTable(journal.store)
    if end.status == "done" and turn.steps and not turn.muted:
        _answer(journal, run, turn.steps[-1].text)
    elif end.notice and end.status != "done":
        _pass_on(journal, run, end.status, Output(end.notice, is_notice=True))
    if end.error:
        journal.write(table.fault(run.id, end.error))
    if end.unreported.total_tokens:
        journal.write(table.charge(run.id, end.unreported))
    # A stop takes the sender's waiting messages along, and one of them may be another run's.
    heard = Counter(of.id for message in turn.heard if (of := run_in(message.ref)))
    for id, messages in (heard | Counter([run.id])).items():
        journal.write(
            table.hand_on(id, -messages), table.finish(id, stopped=end.status == "stopped")
        )


def _answer(journal: Journal, run: RunRef, text: str) -> None:
    if reply := final_answer(text, journal.turn.principal):
        journal.write(RunTable(journal.store).answered(run.id, reply))
        _pass_on(journal, run, "done", Output(reply))


def _pass_on(journal: Journal, run: RunRef, kind: str, output: Output) -> None:
    """Posts to the run's other targets. The engine has posted to the turn's own address."""
    further = [target for target in run.targets if target.address != journal.turn.address]
    now = journal.store.clock.now()
    for post in posts_for(further, run, run.session or journal.session.id, kind, output, now):
        journal.say(*post)


def posts_for(
    targets: Sequence[Target], run: RunRef, session: SessionId, kind: str, output: Output, at: float
) -> Iterator[tuple[Address, Output]]:
    """A chat gets the output, and a URL an event of type `run.<kind>` that holds its text."""
    for target in targets:
        ref = Origin(target.standing, run=run).ref
        if target.audience:
            post = Output(output.text, ref, output.files, is_notice=output.is_notice)
            yield target.address, replace(post, verbatim=output.verbatim)
        elif output.text:
            data = {"run": run.id, "source": run.source, "session": session, "text": output.text}
            when = datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
            event = {"type": f"run.{kind}", "timestamp": when, "data": data}
            yield target.address, Output(json.dumps(event, ensure_ascii=False), ref)
