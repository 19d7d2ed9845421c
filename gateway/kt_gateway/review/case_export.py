"""Writes real turns out as cases. The file then holds people's words, beyond `/erase`."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from kt_engine.errors import ConfigError
from kt_engine.library.evals.recorded import RecordedTurn
from kt_engine.session.events import MessageHeard, ModelAnswered, Outcome
from kt_engine.session.history import in_effect
from kt_engine.session.parties import Principal
from kt_engine.util.text import redact

_EARLIER_MESSAGES = 6
_HEADER = """\
# These cases are copied from real conversations, and /erase does not reach this file.
# Take out what is private. Then fill in each `expect`, as in `expect: {contains: 30 days}`.
"""


def whose_words(turns: Sequence[RecordedTurn]) -> list[str]:
    """Names each person or service whose messages would be copied, and says if they are private."""
    names = []
    for turn in turns:
        senders = [sender for sender, _ in _earlier(turn) if sender]
        where = " in a private chat" if turn.trial.audience.kind == "person" else ""
        for sender in (*senders, *(message.sender for message in turn.trial.messages)):
            names.append(f"{sender.name or sender.kind} ({sender.handle or sender.id}){where}")
    return list(dict.fromkeys(names))


def write_cases(turns: Sequence[RecordedTurn], file: Path) -> None:
    """No file is overwritten, and only its owner can read the new one."""
    text = yaml.safe_dump([_case(t) for t in turns], allow_unicode=True, sort_keys=False, width=96)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8") as opened:
            opened.write(_HEADER + text)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}. Name a new file") from None


def _case(turn: RecordedTurn) -> dict[str, object]:
    history = [{"user" if sender else "assistant": redact(text)} for sender, text in _earlier(turn)]
    tools = [
        {"name": each.name, "arguments": each.arguments, "result": each.text}
        | ({} if each.outcome is Outcome.OK else {"error": True})
        for each in turn.trial.recordings
    ]
    return {
        **({"history": history} if history else {}),
        "ask": redact(turn.question),
        **({} if turn.trial.messages[0].addressed else {"addressed": False}),
        **({"tools": tools} if tools else {}),
        "expect": {},
    }


def _earlier(turn: RecordedTurn) -> list[tuple[Principal | None, str]]:
    """The last messages before it, without their records. The creature's own have no sender."""
    said: list[tuple[Principal | None, str]] = []
    for entry in in_effect(turn.trial.history):
        match event := entry.event:
            case MessageHeard(message=message):
                said.append((message.sender, message.text))
            case ModelAnswered() if not event.withheld:
                said.append((None, event.message.text))
    return [each for each in said if each[1].strip()][-_EARLIER_MESSAGES:]
