"""What of a session reaches the people in it."""

from dataclasses import field

from pydantic.dataclasses import dataclass

from kt_engine.session import events
from kt_engine.util.text import Text

_TRIMMED = (
    "I have no summary of this conversation's older part yet, so for now I go by the recent part"
    " alone. Nothing has been deleted."
)


@dataclass(frozen=True, slots=True)
class Choice:
    label: Text
    command: Text
    """What choosing it says in the chooser's name."""


@dataclass(frozen=True, slots=True)
class Output:
    """The content of an outbox row. It is stored: add fields only with defaults."""

    text: Text = ""
    ref: str = ""
    files: tuple[events.File, ...] = ()
    choices: tuple[Choice, ...] = ()
    reaction: Text = ""
    """An emoji for the message that opened the turn."""
    is_notice: bool = False
    """Whether it tells of trouble, in the engine's words."""
    verbatim: bool = False
    """Whether every character counts, as in a request for approval."""
    is_interim: bool = False
    """Whether it was said on the way to the answer, beside a tool call."""
    position: int = field(default=0, compare=False)
    """Where its session's log stood when a turn said it, or 0 if none did."""


def output_of(
    event: events.Event, ref: str, *, is_child: bool, muted: bool = False
) -> Output | None:
    match event:
        case events.ModelAnswered() | events.TurnFinished() | events.Trimmed() if is_child:
            return None
        case events.ModelAnswered() if muted or event.withheld:
            return None
        case events.Relayed(to=()):
            return Output(event.text, ref)
        case events.Trimmed():
            return Output(_TRIMMED, ref, is_notice=True)
        case events.ModelAnswered(message=message) if message.text.strip():
            return Output(event.text, ref, is_interim=bool(message.calls))
        case events.MessageHeard(notice=notice) if notice:
            return Output(notice, ref)
        case events.ToolFinished(outcome=events.Outcome.UNKNOWN, name=name):
            text = f"I was restarted while `{name}` was running, and cannot tell if it finished."
            return Output(text, ref)
        case events.ToolFinished(files=files) if files:
            return Output("", ref, files)
        case events.TurnFinished(notice=notice, partial=partial) if notice:
            return Output(f"{partial}\n\n{notice}".strip(), ref, is_notice=True)
    return None
