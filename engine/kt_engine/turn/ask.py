"""One call of a model."""

from contextlib import aclosing
from functools import partial

from kt_engine.creature.creature import Creature
from kt_engine.models.messages import Usage
from kt_engine.models.model import Completion, Fault, ModelError, ModelRequest, Restart, TextChunk
from kt_engine.session.events import ModelAnswered
from kt_engine.store.journal import Journal
from kt_engine.tools.context import ModelCallContext
from kt_engine.turn.compaction.fitting import Fitted
from kt_engine.turn.host import Host
from kt_engine.turn.model_selector import SelectedModel


async def ask(
    journal: Journal,
    creature: Creature,
    selected: SelectedModel,
    fitted: Fitted,
    host: Host,
    *,
    background: bool = False,
) -> ModelAnswered:
    history, context = journal.history, creature.context
    if history.context_hash and history.context_hash != creature.stored_context.hash:
        context = await journal.store.log.context(history.context_hash)  # as the turn began

    def charge(usage: Usage) -> None:
        journal.unreported += usage

    session, turn = journal.session, journal.turn
    request = ModelRequest(
        context,
        tuple(fitted.messages),
        cache_key=session.forked_from or session.id,
        estimate=fitted.estimate,
        admit=host.admit and partial(host.admit, journal),
        charge=charge,
        background=background,
        for_owner=host.is_for_owner(turn),
    )
    location, workspace = host.locate(turn.address), host.workspace(session.audience)
    about = ModelCallContext(
        creature.name, session.id, session.audience, turn.principal, workspace, location=location
    )
    model = creature.plugins.around(selected.model, about)
    async with aclosing(model.stream(request)) as deltas:
        async for delta in deltas:
            if isinstance(delta, TextChunk | Restart) and not selected.withheld:
                journal.show(delta)
            elif isinstance(delta, Completion):
                return _answered(journal, selected, fitted, delta)
    raise ModelError(Fault.UNAVAILABLE, "the model's stream ended without a Completion")


def _answered(
    journal: Journal, selected: SelectedModel, fitted: Fitted, end: Completion
) -> ModelAnswered:
    journal.partial.follow(Restart())
    unreported, journal.unreported = journal.unreported, Usage()
    withheld = selected.withheld and not end.message.calls
    return ModelAnswered(
        end.message,
        end.model,
        end.usage,
        end.truncated,
        end.name,
        fitted.estimate,
        withheld,
        unreported,
    )
