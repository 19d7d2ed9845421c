"""The commands in chat, and who may use which. They skip a session's queue.

A `Command` holds all of its own policy. The defaults for its rights (`affects`, `admin` and
`calls_model`) are the strictest.
"""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Literal

from kt_adapters import Incoming
from kt_engine.config.hints import nearest
from kt_engine.creature.commands import CreatureCommand
from kt_engine.creature.creature import Creature
from kt_engine.tools.tool import ArgumentError
from kt_gateway.chat.commands import (
    again,
    approvals,
    connections,
    custom,
    memory,
    people,
    schedules,
    sessions,
    turns,
    voice,
)
from kt_gateway.chat.inbound.message import InboundMessage, Invocation, Plan
from kt_gateway.config.schema import WEB
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_SYNTAX = re.compile(r"([/!])([A-Za-z][A-Za-z0-9_-]{1,31})(?:\s+(.*))?", re.DOTALL)
_MENTION = re.compile(r"(?<=`)/(?=(\w+)[` ])")

Condition = Callable[[InboundMessage, Services], object]


@dataclass(frozen=True, slots=True)
class Command:
    description: str
    """For `/help` and the platforms' menus. With none, only buttons send it."""
    run: Callable[[InboundMessage, str, Services], Awaitable[Plan]]
    _: KW_ONLY
    takes: str = ""
    """What may follow it, for the manual."""
    affects: Literal["asker", "session", "place", "gateway"] = "gateway"
    """Unless a route says otherwise, only owners may do what affects other people."""
    admin: Literal["always", "with_argument", "never"] = "always"
    """When, in the operator's browser, it needs the admin password and is audited."""
    calls_model: bool = True
    """If so, only owners may use it where the bot is paused."""
    in_side_thread: bool = True
    in_terminal: bool = True
    """False if it is about other people, or needs a host that stays up."""
    useful_if: Condition = lambda inbound, services: True
    """`/help` leaves it out elsewhere, where all that it could do is refuse."""
    expand: Callable[[str], str] | None = None
    """Turns what follows it into a message of the asker's, which is then treated as any other."""


async def _start(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    hello = f"Hello, {literal(inbound.message.author.name)}. {_introduction(inbound, services)}"
    return inbound.answer(f"{hello}\n\nWrite to me in your own words. `/help` lists my commands.")


async def _help(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    names = [inbound.conversation.creature, *(() if inbound.side else inbound.route.creature)]
    commands = commands_of(services.engine.creatures[name] for name in names)
    lines = [
        f"- `/{name}` {command.description}"
        for name, command in commands.items()
        if command.description
        and not _refusal(inbound, name, command)
        and not is_paused(inbound, command)
        and command.useful_if(inbound, services)
    ]
    about = _introduction(inbound, services)
    return inbound.answer("\n".join([about, "", *lines, "", "`!help` and so on work too."]))


def _introduction(inbound: InboundMessage, services: Services) -> str:
    creature = _creature(inbound, services)
    return f"I am {creature.name}. {creature.description}".strip()


def _creature(inbound: InboundMessage, services: Services) -> Creature:
    return services.engine.creatures[inbound.conversation.creature]


def _in_private(inbound: InboundMessage, services: Services) -> bool:
    return inbound.message.private


def _for_approver(inbound: InboundMessage, services: Services) -> bool:
    return inbound.is_approver


def _can_rewind(inbound: InboundMessage, services: Services) -> bool:
    return bool(inbound.side) or not _creature(inbound, services).team


def _keeps_notes(inbound: InboundMessage, services: Services) -> bool:
    return any("remember" in kin.tools for kin in _creature(inbound, services).family())


def _takes_pairings(inbound: InboundMessage, services: Services) -> bool:
    return inbound.account.policy.dms == "pair" or inbound.account.name == WEB


# These are the defaults of three kinds of command. An entry may override them.
_harmless = partial(Command, affects="asker", admin="never", calls_model=False)
_on_session = partial(_harmless, affects="session")
_managing = partial(Command, affects="asker", calls_model=False)

COMMANDS = {
    "start": _harmless("", _start),  # A client may send it on first contact.
    "help": _harmless("List the commands", _help),
    "new": _on_session("Start a new conversation", sessions.new, in_side_thread=False),
    "stop": _harmless("Stop the work in hand", turns.stop),
    "btw": _harmless(
        "Ask something aside, without disturbing the work",
        turns.btw,
        takes="QUESTION",
        useful_if=lambda inbound, services: _creature(inbound, services).fork_enabled,
        calls_model=True,
    ),
    "merge": _harmless(
        "Pass a side thread's gist on to its conversation",
        turns.merge,
        calls_model=True,
        useful_if=lambda inbound, _: inbound.side,
    ),
    "status": _harmless("Show the model, the work in hand and the tokens used", sessions.status),
    "model": _on_session(
        "Choose this conversation's model",
        sessions.model,
        takes="[NAME]",
        in_side_thread=False,
        useful_if=lambda _, services: services.model_names[1:],
    ),
    "compact": _on_session(
        "Summarise the older part of this conversation", turns.compact, calls_model=True
    ),
    "undo": _on_session("Forget the last exchange", turns.undo, useful_if=_can_rewind),
    "retry": _on_session(
        "Answer the last message afresh", turns.retry, calls_model=True, useful_if=_can_rewind
    ),
    "usage": _harmless("Show what has been spent, and the budgets", sessions.usage),
    "search": _harmless("Search what was said here before", sessions.search, takes="WORDS"),
    "memory": _harmless(
        "Show or delete the notes that I keep",
        memory.memory,
        takes="[PAGE|delete NAME|delete all]",
        useful_if=_keeps_notes,
    ),
    "sessions": _harmless("List earlier conversations", sessions.listing),
    "resume": _on_session(
        "Go back to an earlier conversation", sessions.resume, takes="[ID]", in_side_thread=False
    ),
    "schedules": _managing(
        "List, pause or delete schedules",
        schedules.schedules,
        takes="[pause|resume|delete ID]",
        admin="with_argument",
        in_terminal=False,
    ),
    "timezone": _harmless("Show or set your time zone", schedules.timezone, takes="[ZONE|default]"),
    "voice": _harmless(
        "Turn spoken answers to your voice notes on or off",
        voice.voice,
        takes="[on|off]",
        in_terminal=False,
        useful_if=voice.can_speak,
    ),
    "pause": _harmless(
        "Keep quiet here, until it is turned off",
        turns.pause,
        takes="[off]",
        affects="place",
        in_terminal=False,
    ),
    "approve": _managing(
        "Allow a tool call that is waiting",
        approvals.approve,
        takes="[TICKET] [always]",
        useful_if=_for_approver,
    ),
    "deny": _managing(
        "Refuse a tool call that is waiting",
        approvals.deny,
        takes="[TICKET] [REASON]",
        useful_if=_for_approver,
    ),
    "grants": _managing(
        "List or revoke what is always allowed here",
        approvals.grants,
        takes="[revoke NAME|all]",
        useful_if=_for_approver,
        admin="with_argument",
    ),
    "again": _harmless("", again.again, calls_model=True, in_terminal=False),
    "answer": _harmless("", approvals.answer),
    "connections": _managing(
        "List, connect or disconnect the services that I use as you",
        connections.connections,
        takes="[connect|disconnect NAME]",
        admin="with_argument",
        in_terminal=False,
        useful_if=connections.personal_servers,
    ),
    "link": _managing(
        "Link your accounts on two platforms",
        people.link,
        takes="[CODE]",
        in_terminal=False,
        useful_if=_in_private,
    ),
    "erase": _managing(
        "Delete all that I keep of our private conversations",
        people.erase,
        takes="[yes]",
        useful_if=_in_private,
        admin="with_argument",
        in_terminal=False,
    ),
    "pair": _managing(
        "Let in someone who has a pairing code",
        people.pair,
        takes="[CODE]",
        affects="gateway",
        useful_if=_takes_pairings,
        admin="with_argument",
        in_terminal=False,
    ),
}
MENU = {name: command.description for name, command in COMMANDS.items() if command.description}
RESERVED = frozenset({*COMMANDS, "exit", "quit", "kt"} - {"start"})
"""The names that no creature may give a command. Its own `/start` takes the greeting's place."""


def commands_of(creatures: Iterable[Creature]) -> dict[str, Command]:
    """The built-in commands, and then the creatures' own. Of two with one name, the first wins."""
    own: dict[str, Command] = {}
    for creature in creatures:
        for name, command in creature.commands.items():
            own.setdefault(name, _adopted(name, command))
    return COMMANDS | own


def _adopted(name: str, own: CreatureCommand) -> Command:
    make = Command if own.owners_only else _harmless
    run = partial(custom.call if own.function else custom.misused, name)
    return make(own.description, run, calls_model=not own.function, expand=own.expand)


def menu_of(creatures: Iterable[Creature]) -> dict[str, str]:
    """Maps commands to descriptions. Skills come last, since a platform cuts a long menu short."""
    creatures = list(creatures)
    named = {n for c in creatures for n, own in c.commands.items() if not own.is_implied}
    commands = sorted(commands_of(creatures).items(), key=lambda c: c[0] not in {*COMMANDS, *named})
    return {name: command.description for name, command in commands if command.description}


def parse_command(message: Incoming, creatures: Iterable[Creature] = ()) -> Invocation | None:
    """Text that merely starts with a slash, such as `/tmp is full`, is no command."""
    if not (call := _parse(message.text)):
        return None
    for_us = message.text.lstrip()[0] == "/" and (message.private or message.addressed)
    commands = commands_of(creatures)
    if call.name in commands:
        return call if for_us or call.name != "start" else None
    listed = [name for name, command in commands.items() if command.description]
    is_misspelt = not message.visible or get_close_matches(call.name, listed, cutoff=0.75)
    return call if for_us and is_misspelt else None


def _parse(text: str) -> Invocation | None:
    """A hyphen stands for an underscore, so that a skill can be called by its own name."""
    match = _SYNTAX.fullmatch(text.strip())
    return Invocation(match[2].lower().replace("-", "_"), match[3] or "") if match else None


def needs_admin(text: str, creatures: Iterable[Creature]) -> bool:
    """Whether the text is a command that needs the admin password, for any of the creatures."""
    if not (call := _parse(text)):
        return False
    found = filter(None, (commands_of([creature]).get(call.name) for creature in creatures))
    rules = {command.admin for command in found}
    return "always" in rules or ("with_argument" in rules and bool(call.argument))


def is_paused(inbound: InboundMessage, command: Command) -> bool:
    """A prompt command is a message, and so is ignored there even if it is an owner's."""
    is_ignored = bool(command.expand) or (command.calls_model and not inbound.is_owner)
    return inbound.known.paused and is_ignored


def expanded(inbound: InboundMessage, creature: Creature) -> InboundMessage:
    """Makes a message of a prompt command, if its author may use it. Anything else is kept."""
    call, message = inbound.command, inbound.message
    if not call or message.author.is_bot or not (command := commands_of([creature]).get(call.name)):
        return inbound
    if command.expand and not _refusal(inbound, call.name, command):
        with suppress(ArgumentError):
            prompt, addressed = command.expand(call.argument), replace(message, addressed=True)
            return replace(inbound, message=addressed, command=None, prompt=prompt)
    return inbound


async def run_command(inbound: InboundMessage, invocation: Invocation, services: Services) -> Plan:
    """Its answers name other commands as they are written on that platform."""
    name, commands = invocation.name, commands_of([_creature(inbound, services)])
    if not (command := commands.get(name)):
        hint = nearest(name, menu_of([_creature(inbound, services)]))
        plan = inbound.answer(f"There is no `/{name}`. {hint}")
    elif refusal := _refusal(inbound, name, command):
        plan = inbound.answer(refusal)
    else:
        plan = await command.run(inbound, invocation.argument, services)
    mark = inbound.account.adapter.limits.command_mark
    known = commands_of(services.engine.creatures.values())
    marked = partial(_MENTION.sub, lambda found: mark if found[1] in known else "/")
    plan.posts = [
        (to, replace(post, text=marked(post.text)) if to == inbound.address else post)
        for to, post in plan.posts
    ]
    return plan


def _refusal(inbound: InboundMessage, name: str, command: Command) -> str:
    if not _may_use(inbound, name, command):
        return f"You may not use `/{name}` here. Ask one of my owners."
    if inbound.side and not command.in_side_thread:
        return f"`/{name}` is for the main conversation, and this is a side thread."
    return ""


def _may_use(inbound: InboundMessage, name: str, command: Command) -> bool:
    if inbound.is_owner:
        return True
    if name in inbound.route.commands:
        return inbound.subject.matches(inbound.route.commands[name])
    private, own_session = inbound.message.private, inbound.owns_session
    default = {"asker": True, "session": own_session, "place": private, "gateway": False}
    return default[command.affects]
