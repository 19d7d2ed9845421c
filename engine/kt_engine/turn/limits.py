"""The ways in which a turn fails: runaways, crash loops and faults of the model."""

from collections.abc import Callable

from kt_engine.creature.rule import failure
from kt_engine.models.model import Fault, ModelError
from kt_engine.session.events import Outcome, TurnFinished
from kt_engine.session.turn import Step, Turn

_MOST_OVERFLOWS = 8  # each is followed by a request that is much shorter
_FAULT_NOTICES = {
    Fault.RATE_LIMIT: "The model is rate limited just now. Please try again in a while.",
    Fault.UNAVAILABLE: "I could not reach the model. Please try again in a while.",
    Fault.TIMEOUT: "The model stopped responding. Please try again.",
    Fault.QUOTA: "The model's account is out of credit. Please tell whoever runs me.",
    Fault.AUTH: "The model's provider refused my key. Please tell whoever runs me.",
    Fault.OVERFLOW: "This conversation has grown too long for the model. Please start a new one.",
    Fault.REJECTED: "The model's provider refused this request.",
    Fault.BAD_ANSWER: "The model gave an answer that I could not use. Please try again.",
}


def model_failure(error: ModelError) -> TurnFinished:
    return failure(_FAULT_NOTICES[error.fault], f"{error.fault}: {error}")


def runaway(turn: Turn, max_steps: int) -> TurnFinished | None:
    def last(count: int, holds: Callable[[Step], bool]) -> bool:
        return len(turn.steps) >= count and all(map(holds, turn.steps[-count:]))

    if last(2, lambda step: step.is_empty and not step.withheld):
        return failure("The model gave no answer. Please try again.")
    if last(3, lambda step: step.outcomes == {Outcome.INVALID}):
        return failure("I stopped, since the model kept making invalid tool calls.")
    if last(5, lambda step: _gist(step) == _gist(turn.steps[-1])):
        return failure("I stopped, since the model kept repeating the same tool call.")
    if turn.overflows > _MOST_OVERFLOWS:
        return failure(_FAULT_NOTICES[Fault.OVERFLOW], "overflow: it refused every shorter request")
    if turn.steps_left(max_steps) <= 0:
        spent = turn.steps_spent
        return failure(f"I stopped at my limit of {spent} steps. Tell me if I should go on.")
    return None


def crash_loop(turn: Turn, attempts: int) -> TurnFinished | None:
    """Gives up on a turn that a crash has just cut off, if that has happened too often."""
    # A tool that takes the process down looks like progress each time the model calls it anew.
    lost_steps = sum(Outcome.UNKNOWN in step.outcomes for step in turn.steps)
    if max(turn.crashes, lost_steps) >= attempts:
        notice = "I was restarted while working on this, and have given up. Please ask again."
        return failure(notice)
    return None


def _gist(step: Step) -> list[tuple[str, str, str]]:
    """A call that is repeated with a new result each time is polling, and no runaway."""
    return [(call.name, call.arguments, step.results[call.id].text) for call in step.message.calls]
