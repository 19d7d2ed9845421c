"""Has a child session write a summary, and swaps it in when it comes.

Being a session, the summariser is stored, resumed and charged like any other. Each takes as much
as its model has room for, so a long backlog takes several, and each leaves less.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from kt_engine.models.tokens import clipped, history_tokens, tokens_in
from kt_engine.session.events import Compacted, CompactionBegan, CompactionFailed, Overflowed
from kt_engine.session.inputs import Compact, Handoff, Message, Summary
from kt_engine.session.outputs import Output
from kt_engine.session.transcript import Cut, cuts_in, material
from kt_engine.store.sessions import new_session_id
from kt_engine.turn.model_selector import ModelSelector
from kt_engine.util.backoff import backoff

log = logging.getLogger(__name__)

_LONGEST_SUMMARY = 2000
_INSTRUCTIONS = 200  # tokens, beside the material
_LONGEST_PAUSE = 3600
_LOST_AFTER = 3600
_SHORT_TURN = 5  # steps
_RECOVERY = 1.15  # a refusal may have had a passing cause, and trying more costs nothing


def summary_tokens(selector: ModelSelector) -> int:
    free = min(selector.usual().room - selector.creature.context_tokens, selector.summariser().room)
    return min(max(free // 5, 50), _LONGEST_SUMMARY)


def begin(selector: ModelSelector, cuts: Sequence[Cut], request: Compact | None = None) -> None:
    """Summarise up to the last of these cuts, or as near to it as one call gets."""
    journal = selector.journal
    parent, sessions = journal.session, journal.store.sessions
    transcript, child = journal.history.transcript, new_session_id()
    text, cut = material(transcript, cuts, max(selector.summariser().room - _INSTRUCTIONS, 100))
    name = selector.creature.summariser.name
    journal.write(sessions.create(child, name, parent.host, parent.audience, parent.id))
    if selector.chosen and not selector.creature.steps.compact:
        journal.write(sessions.choose_model(child, selector.chosen))
    payer = request or Compact(journal.turn.principal, journal.turn.address, journal.turn.ref)
    task = Message(
        text,
        payer.sender,
        payer.address,
        payer.ref,
        signature=f"(Summarise all of the above in at most {summary_tokens(selector) // 2} words.)",
        handoff=Handoff(parent.id, "", steps=2, kind="summary"),
    )
    journal.send(child, task)
    journal.add(CompactionBegan(child, cut.upto, cut.floor, journal.store.clock.now(), request))


def take_in(selector: ModelSelector) -> None:
    """Takes finished summaries, and requests for one, from the inbox. Call it between steps."""
    journal, transcript = selector.journal, selector.journal.history.transcript
    for pending in journal.inbox:
        if isinstance(item := pending.input, Summary) and _can_wait(selector):
            continue
        if isinstance(item, Summary | Compact):
            journal.take(pending)
            if isinstance(item, Summary):
                _receive(selector, item)
            else:
                _on_demand(selector, item)
    if any(isinstance(pending.input, Summary) for pending in journal.inbox):
        return
    if (began := transcript.pending) and journal.store.clock.now() > began.at + _LOST_AFTER:
        journal.write(journal.store.sessions.delete(began.child))
        _fail(selector, began, "the summariser never reported")


def _can_wait(selector: ModelSelector) -> bool:
    """A message is not given the passages and notes that earlier turns still show.

    So a short turn keeps those turns until it ends, if there is room.
    """
    history = selector.journal.history
    if not history.turn or len(history.turn.steps) > _SHORT_TURN:
        return False
    free = selector.next_call().room - selector.creature.context_tokens
    return history.transcript.tokens + history.transcript.surplus <= free


def _receive(selector: ModelSelector, summary: Summary) -> None:
    journal, history = selector.journal, selector.journal.history
    journal.write(journal.store.sessions.delete(summary.child))  # it is only a copy of our log
    if not (began := history.transcript.pending) or began.child != summary.child:
        return  # what it covers has been undone
    for model, tokens in summary.ceilings.items():
        journal.add(Overflowed(model, tokens))
    if summary.refusal is not None:
        journal.add(CompactionFailed(summary.error, None))
        notice = summary.refusal or "The budget does not allow a summary now."
        _tell(selector, began.request, notice)
    elif not summary.text and not summary.error:
        journal.add(CompactionFailed("it was stopped", None))
        _tell(selector, began.request, "The summary was stopped, so everything stays as it was.")
    elif not summary.text.strip():
        _fail(selector, began, summary.error or "the summary was empty")
    elif summary.truncated and tokens_in(summary.text) < summary_tokens(selector) // 2:
        _fail(selector, began, "the summary was cut short. Raise the model's `max_tokens`")
    else:
        _swap_in(selector, began, summary)


def _swap_in(selector: ModelSelector, began: CompactionBegan, summary: Summary) -> None:
    journal, history = selector.journal, selector.journal.history
    text = clipped(summary.text.strip(), summary_tokens(selector) * 3 // 2)
    ceilings = {model: int(n * _RECOVERY) for model, n in history.transcript.ceilings.items()}
    kept = (history.context_hash, history.inherited_model, ceilings)
    journal.add(Compacted(text, began.upto, began.floor, summary.usage, *kept))
    if began.request:
        _on_demand(selector, began.request, went_well=True)


def _fail(selector: ModelSelector, began: CompactionBegan, error: str) -> None:
    journal = selector.journal
    log.warning("Session %s could not be compacted: %s", journal.session.id, error)
    failures = journal.history.transcript.failures
    pause = backoff(failures, selector.creature.compact.cooldown_seconds, _LONGEST_PAUSE)
    journal.add(CompactionFailed(error, journal.store.clock.now() + pause))
    _tell(selector, began.request, "I could not write a summary, so everything stays as it was.")


def _on_demand(selector: ModelSelector, request: Compact, went_well: bool = False) -> None:
    transcript = selector.journal.history.transcript
    cuts = [cut for cut in cuts_in(transcript) if cut.is_between_turns]
    cuts = [cut for cut in cuts if cut.upto <= (request.upto or cut.upto)]
    if not selector.creature.compact.enabled:
        _tell(selector, request, "Compaction is turned off for me.")
    elif transcript.pending:
        _tell(selector, request, "I am summarising this conversation already.")
    elif cuts:
        begin(selector, cuts, replace(request, upto=cuts[-1].upto))
    elif went_well:
        size = history_tokens(selector.transcript_for(selector.usual()).messages)
        _tell(selector, request, f"Compacted: this conversation is now about {size:,} tokens long.")
    else:
        _tell(selector, request, "There is nothing to compact yet.")


def _tell(selector: ModelSelector, request: Compact | None, text: str) -> None:
    if request and request.address:
        selector.journal.post(request.address, Output(text, request.ref))
