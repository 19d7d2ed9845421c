"""The page of commands: those of the command line, and those in chat."""

from enum import Enum

import typer.main
from typer.core import TyperGroup

from kt_gateway.chat.commands.registry import COMMANDS, MENU
from kt_gateway.cli import app
from tests.reference.markdown import anchor, page, table, with_default

_INTRODUCTION = """\
# Commands

The [command line](#the-command-line), and the commands [in chat](#in-chat).

## The command line

`kt` and `kt-gateway` are one program, and `kt --version` names its release. Exit status 2 means bad
usage or a bad config, and 1 any other failure.
Given no subcommand, a command with a `list` runs it, except `kt config llm`."""
_IN_CHAT = """\
## In chat

`!command` works on every platform. On Slack, write that or `/kt command`. For who may use each, see
[chat.md](../using/chat.md#commands)."""


def command_lines(group=None, line="kt"):
    """Each command, with the words that call it."""
    group = group or typer.main.get_command(app)
    for name in group.list_commands(None) if isinstance(group, TyperGroup) else ():
        command = group.get_command(None, name)
        yield f"{line} {name}", command
        yield from command_lines(command, f"{line} {name}")


def commands_page():
    commands = dict(command_lines())
    contents = [
        (f"[`{line}`](#{anchor(line)})", _help(command))
        for line, command in commands.items()
        if line.count(" ") == 1
    ]
    sections = [block for line, command in commands.items() for block in _section(line, command)]
    in_chat = [
        (f"`{f'/{name} {COMMANDS[name].takes}'.strip()}`", text) for name, text in MENU.items()
    ]
    return page(
        _INTRODUCTION,
        table(("Command", "Does"), contents),
        *sections,
        _IN_CHAT,
        table(("Command", "Does"), in_chat),
    )


def _help(command):
    return " ".join(command.help.split())


def _section(line, command):
    rows = [(f"`{_written(p)}`", *with_default(p.help, _default(p))) for p in command.params]
    keys = table(("Argument or flag", "Default", "Meaning"), rows) if rows else ""
    return f"### {line}", _help(command), keys


def _written(parameter):
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()) + (
            "..." if parameter.nargs == -1 else ""
        )
    names = ", ".join(sorted(parameter.opts, key=len))
    return names if parameter.is_flag else f"{names} {_value(parameter)}"


def _value(option):
    kind = option.type_descriptor.annotation
    if isinstance(kind, type) and issubclass(kind, Enum):
        return "|".join(choice.value for choice in kind)
    return option.metavar or max(option.opts, key=len).lstrip("-").upper()


def _default(parameter):
    if parameter.required:
        return "required"
    return f"`{parameter.default}`" if parameter.default else ""
