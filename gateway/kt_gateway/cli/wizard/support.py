"""The question of `init` that makes a support bot: `@builtin/support`, with a folder."""

import json
from contextlib import suppress
from pathlib import Path

from kt_engine.errors import ConfigError
from kt_gateway.cli.wizard.steps import Wizard

SUPPORT = "@builtin/support"


def choose_documents(wizard: Wizard) -> Path | None:
    """The folder or file that it answers from, or None if another creature is wanted."""
    options, prompter = wizard.options, wizard.prompter
    if options.creature not in (None, SUPPORT):
        if options.knowledge:
            raise ConfigError(f"--knowledge is for {SUPPORT}. Other creatures have `knowledge:`")
        return None

    def ask() -> str:
        prompter.hint("A support bot answers only from your documents, and gives its sources.")
        other = "" if options.creature else ", or Enter for a general assistant"
        return prompter.ask(f"Folder of documents{other}")

    def read(answer: str) -> Path | None:
        if not answer and options.creature:
            raise ConfigError(f"{SUPPORT} needs a folder of documents (--knowledge)")
        if not answer:
            return None
        with suppress(OSError, RuntimeError):  # The name is too long, or `~name` is no user's.
            if (path := Path(answer).expanduser()).exists():
                return path
        # A wrong answer is not echoed, since it may be a key that was pasted too early.
        raise ConfigError("there is no such folder of documents")

    return prompter.settle(options.knowledge, ask, read)


def support_config(documents: str) -> str:
    return (
        f'name: support\nbase_config: "{SUPPORT}"\n'
        "knowledge:  # `kt-gateway knowledge status` shows what has been read\n"
        f"  - path: {json.dumps(documents, ensure_ascii=False)}\n"
        '    # url: "https://docs.example.com/{path}"  # makes its sources links\n'
    )
