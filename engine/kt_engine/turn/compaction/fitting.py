"""Sees to it, before each call, that the request fits the model."""

from dataclasses import dataclass

from kt_engine.creature.rule import failure
from kt_engine.models.messages import ModelMessage, UserMessage
from kt_engine.models.tokens import history_tokens
from kt_engine.session.events import Trimmed, TurnFinished, TurnSuspended
from kt_engine.session.transcript import Cut, ModelTranscript, best_cut, cuts_in, squeezed, unbound
from kt_engine.turn.compaction.summaries import begin, summary_tokens
from kt_engine.turn.model_selector import ModelSelector, SelectedModel

_PATIENCE = 3  # summarisers that may fail in a row before turns stop waiting for them
_WORTH_A_CALL = 0.1  # of the room
_LEFT_OUT = UserMessage("[Part of the earlier conversation is left out here, for lack of room.]")


@dataclass(frozen=True, slots=True)
class Fitted:
    messages: list[ModelMessage]
    estimate: int


def fit(selector: ModelSelector, selected: SelectedModel) -> Fitted | TurnSuspended | TurnFinished:
    """Starts a summary in good time. The turn waits for it only if it cannot go on without."""
    journal, settings = selector.journal, selector.creature.compact
    fixed = selector.creature.context_tokens
    transcript = selector.transcript_for(selected)
    messages, size, free = transcript.messages, transcript.tokens, selected.room - fixed
    # Summaries keep the history within this. Only `free` decides what a request can hold.
    wanted = min(free, int(settings.at_tokens / settings.threshold)) if settings.at_tokens else free
    counted = size + transcript.surplus
    if not settings.enabled or counted <= settings.threshold * wanted:
        return Fitted(messages, fixed + size)
    free, wanted = free * size // counted, wanted * size // counted  # in our own measure
    cuts, fits = cuts_in(transcript), size <= free
    if cuts and free > 0 and not transcript.pending:
        _consider_summary(selector, transcript, cuts, wanted, fits=fits)
    if fits:
        return Fitted(messages, fixed + size)
    pending = journal.history.transcript.pending  # It may just have begun.
    if pending and not transcript.trimmed and transcript.failures < _PATIENCE:
        deadline = pending.at + settings.wait_seconds
        if deadline > journal.store.clock.now():
            return TurnSuspended(deadline, working=True)
    return _make_do(selector, selected, transcript, cuts, free)


def _consider_summary(
    selector: ModelSelector, transcript: ModelTranscript, cuts: list[Cut], room: int, *, fits: bool
) -> None:
    journal, settings = selector.journal, selector.creature.compact
    target = settings.target * room - summary_tokens(selector)
    cut = best_cut(cuts, target, settings.keep_recent_turns)
    rested = transcript.retry_at <= journal.store.clock.now()
    if not fits:
        wanted = rested or transcript.failures < _PATIENCE
    else:  # a child or a side thread will probably end before it needs one
        lasting = not journal.turn.handoff and not journal.session.forked_from
        size = sum(line.tokens for line in transcript.lines)
        wanted = rested and (lasting or size > room) and size - cut.kept >= _WORTH_A_CALL * room
    if wanted:
        begin(selector, cuts[: cuts.index(cut) + 1])


def _make_do(
    selector: ModelSelector,
    selected: SelectedModel,
    transcript: ModelTranscript,
    cuts: list[Cut],
    free: int,
) -> Fitted | TurnFinished:
    """Leave out the oldest, and clip tool results, in this request alone."""
    messages, fixed = transcript.messages, selector.creature.context_tokens
    if cuts:
        lead = [*transcript.shown([]), _LEFT_OUT]
        cut = best_cut(cuts, free - history_tokens(lead), len(cuts))
        messages = [*lead, *(line.message for line in transcript.after(cut.upto, cut.floor))]
    messages = [unbound(message) for message in squeezed(messages, free)]
    size = fixed + history_tokens(messages)
    # Our estimate may be high, so the provider is asked unless there is no hope.
    refused = transcript.ceilings.get(selected.key) if selector.journal.turn.overflows else None
    limit = refused - 1 if refused else selected.facts.window
    if size > limit:
        return _too_long(fixed, size, limit)
    if cuts and not transcript.trimmed:
        selector.journal.add(Trimmed())
    return Fitted(messages, size)


def _too_long(fixed: int, size: int, limit: int) -> TurnFinished:
    error = (
        f"overflow: the smallest request is about {size} tokens, of which the system prompt and"
        f" tools are {fixed}, and the model takes at most {limit}. Check its `context_window`"
    )
    if fixed > 0.9 * limit:
        notice = "My instructions and tools alone are too long for the model."
        return failure(f"{notice} Please tell whoever runs me.", error)
    return failure("That is too long for the model. Please send less at a time.", error)
