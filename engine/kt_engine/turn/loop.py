"""The turn loop. It goes on from whatever the log says, so starting and resuming are one."""

from functools import partial

from kt_engine.models.model import Fault, ModelError
from kt_engine.session.events import (
    ContextChanged,
    ModelAnswered,
    Overflowed,
    TurnFinished,
    TurnSuspended,
)
from kt_engine.turn.ask import ask
from kt_engine.turn.calls import settle
from kt_engine.turn.compaction.fitting import Fitted, fit
from kt_engine.turn.compaction.summaries import take_in
from kt_engine.turn.host import Host
from kt_engine.turn.intake import hear
from kt_engine.turn.limits import model_failure, runaway
from kt_engine.turn.model_selector import ModelSelector

_TRUNCATED = "(The answer was cut short by the model's output limit.)"


async def run_turn(selector: ModelSelector, host: Host) -> TurnFinished | TurnSuspended:
    """Returns the event that ends the turn, for the caller to commit with the last answer."""
    journal, creature, turn = selector.journal, selector.creature, selector.journal.turn
    current, latest = journal.history.context_hash, creature.stored_context
    inherited = current and journal.session.forked_from  # or the provider's cache would be missed
    if not turn.heard and not inherited and current != latest.hash:
        journal.write(journal.store.log.keep_context(latest))
        journal.add(ContextChanged(latest.hash))
    while True:
        if host.permit and turn.steps:
            await host.permit(journal)
        if suspension := await settle(journal, creature, host):
            return suspension
        if failure := runaway(turn, creature.max_steps):
            return failure
        if host.permit:  # It is asked again, since the tools may have taken long.
            await host.permit(journal)
        await hear(journal, host, creature.rules)
        if not any(message.text or message.images or message.results for message in turn.heard):
            return TurnFinished("done")  # only a file that could not be fetched, as was said
        if end := await _step(selector, host):
            return end
        await journal.commit()


async def _step(selector: ModelSelector, host: Host) -> TurnFinished | TurnSuspended | None:
    journal = selector.journal
    for rule in selector.creature.rules:
        if end := await rule.before_step(journal):
            return end
    take_in(selector)
    if not isinstance(fitted := fit(selector, selected := selector.next_call()), Fitted):
        return fitted
    if journal.has_changes:  # a summariser is to start now, say
        await journal.commit()
    call = partial(ask, journal, selector.creature, selected, fitted, host)
    try:
        answer = await host.around_call(journal, selected.key.rpartition("@")[0], call)
    except ModelError as error:
        if error.fault is not Fault.OVERFLOW:
            return model_failure(error)
        journal.add(Overflowed(selected.key, fitted.estimate))
        return None if selector.creature.compact.enabled else model_failure(error)
    if not isinstance(answer, ModelAnswered):
        return answer
    for rule in selector.creature.rules:
        answer = await rule.on_answer(journal, answer)
    journal.add(answer)
    if answer.message.text.strip() and not answer.message.calls and not answer.withheld:
        return TurnFinished("done", _TRUNCATED if answer.truncated else "")
    return None
