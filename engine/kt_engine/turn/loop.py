"""The turn loop. It goes on from whatever the log says, so starting and resuming are one."""

from contextlib import aclosing

from kt_engine.creature.creature import Creature
from kt_engine.models.model import (
    Completion,
    Fault,
    Model,
    ModelError,
    ModelRequest,
    Restart,
    TextChunk,
)
from kt_engine.session.events import ContextChanged, ModelAnswered, TurnFinished, TurnSuspended
from kt_engine.turn.calls import settle
from kt_engine.turn.host import Host
from kt_engine.turn.intake import hear
from kt_engine.turn.journal import Journal
from kt_engine.turn.limits import model_failure, runaway

_TRUNCATED = "(The answer was cut short by the model's output limit.)"


async def run_turn(
    journal: Journal, creature: Creature, model: Model, host: Host
) -> TurnFinished | TurnSuspended:
    """Returns the event that ends the turn, for the caller to commit with the last answer."""
    turn = journal.turn
    current = journal.history.context_hash
    inherited = current and journal.session.forked_from  # or the provider's cache would be missed
    if not turn.heard and not inherited and current != creature.context_hash:
        journal.write(journal.store.log.keep_context(creature.context))
        journal.add(ContextChanged(creature.context_hash))
    while True:
        if suspension := await settle(journal, creature, host):
            return suspension
        if failure := runaway(turn, creature.max_steps):
            return failure
        await hear(journal, host)
        if not any(message.text or message.images for message in turn.heard):
            return TurnFinished("done")  # only a file that could not be fetched, as was said
        try:
            answer = await _ask(journal, creature, model)
        except ModelError as error:
            return model_failure(error)
        journal.add(answer)
        if answer.message.text.strip() and not answer.message.calls:
            return TurnFinished("done", _TRUNCATED if answer.truncated else "")
        await journal.commit()


async def _ask(journal: Journal, creature: Creature, model: Model) -> ModelAnswered:
    history, context = journal.history, creature.context
    if history.context_hash and history.context_hash != creature.context_hash:
        context = await journal.store.log.context(history.context_hash)  # as the turn began
    cache_key = journal.session.forked_from or journal.session.id
    request = ModelRequest(context, tuple(history.messages), cache_key)
    async with aclosing(model.stream(request)) as deltas:
        async for delta in deltas:
            if isinstance(delta, TextChunk | Restart):
                journal.show(delta)
            elif isinstance(delta, Completion):
                journal.partial = ""
                return ModelAnswered(
                    delta.message, delta.model, delta.usage, delta.truncated, delta.name
                )
    raise ModelError(Fault.UNAVAILABLE, "the model's stream ended without a Completion")
