"""Asking the person at the terminal. With no one there, each question takes its default."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import typer

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, KTError
from kt_engine.util.text import redact
from kt_gateway.cli.doctor.checks import Result, lines_of

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Prompter:
    interactive: bool

    def say(self, *lines: str) -> None:
        typer.echo(redact("\n".join(lines)))

    def hint(self, *lines: str) -> None:
        """Print help for the next question, if someone is there to be asked."""
        if self.interactive:
            self.say(*lines)

    def ask(self, question: str, default: str = "", *, hidden: bool = False) -> str:
        if not self.interactive:
            return default
        with _abort_as_error():
            answer = typer.prompt(question, default, hide_input=hidden, show_default=bool(default))
        return str(answer).strip()

    def confirm(self, question: str, *, default: bool = False) -> bool:
        with _abort_as_error():
            return self.interactive and typer.confirm(question, default)

    def settle(self, given: str | None, ask: Callable[[], str], read: Callable[[str], T]) -> T:
        """Read what a flag gave, or else an answer. A bad one is asked for again."""
        while True:
            try:
                return read(ask() if given is None else given)
            except ConfigError as error:
                if not self.interactive:
                    raise
                self.say(f"  {error}")
                given = None

    def accepts(self, result: Result) -> bool:
        """Show the findings. False means that what is at fault is to be tried again."""
        self.say(*lines_of(result))
        if not result.faults:
            return True
        if not self.interactive:
            raise KTError(
                "nothing was written. Mend the fault, or add --no-verify to go on with it"
            )
        if any(fault.key for fault in result.faults):
            return False
        return not self.confirm("Mend that now, and check again?", default=True)


def one_of(answer: str, choices: Sequence[str]) -> str:
    """A wrong answer is not echoed: it may be a key, pasted at the wrong question."""
    if (name := answer.strip().lower()) not in choices:
        raise ConfigError(f"that is not among the choices. {nearest(name, choices)}")
    return name


@contextmanager
def _abort_as_error() -> Iterator[None]:
    try:
        yield
    except typer.Abort:
        typer.echo()
        raise KTError("stopped, and nothing was written") from None
