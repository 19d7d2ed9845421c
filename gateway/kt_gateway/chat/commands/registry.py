"""The commands in chat, and who may use which. They skip a session's queue.

A `Command` holds all of its own policy. The defaults for its rights (`affects`, `admin` and
`calls_model`) are the strictest.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Literal

from kt_adapters import Incoming
from kt_engine.config.hints import nearest
from kt_gateway.chat.commands import again, approvals, people, schedules, sessions, turns
from kt_gateway.chat.inbound.message import InboundMessage, Invocation, Plan
from kt_gateway.core.services import Services

_SYNTAX = re.compile(r"([/!])([A-Za-z]{2,32})(?:\s+(.*))?", re.DOTALL)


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


async def _help(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    name = inbound.conversation.creature
    about = f"I am {name}. {services.engine.creatures[name].description}".strip()
    lines = [f"- `/{n}` {text}" for n, text in MENU.items() if _may_use(inbound, n)]
    return inbound.answer("\n".join([about, "", *lines, "", "`!help` and so on work too."]))


# These are the defaults of three kinds of command. An entry may override them.
_harmless = partial(Command, affects="asker", admin="never", calls_model=False)
_on_session = partial(_harmless, affects="session")
_managing = partial(Command, affects="asker", calls_model=False)

COMMANDS = {
    "help": _harmless("List the commands", _help),
    "new": _on_session("Start a new conversation", sessions.new, in_side_thread=False),
    "stop": _harmless("Stop the work in hand", turns.stop),
    "btw": _harmless(
        "Ask something aside, without disturbing the work",
        turns.btw,
        takes="QUESTION",
        calls_model=True,
    ),
    "merge": _harmless(
        "Pass a side thread's gist on to its conversation", turns.merge, calls_model=True
    ),
    "status": _harmless("Show the model, the work in hand and the tokens used", sessions.status),
    "model": _on_session(
        "Choose this conversation's model", sessions.model, takes="[NAME]", in_side_thread=False
    ),
    "compact": _on_session(
        "Summarise the older part of this conversation", turns.compact, calls_model=True
    ),
    "undo": _on_session("Forget the last exchange", turns.undo),
    "retry": _on_session("Answer the last message afresh", turns.retry, calls_model=True),
    "usage": _harmless("Show what has been spent, and the budgets", sessions.usage),
    "search": _harmless("Search what was said here before", sessions.search, takes="WORDS"),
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
    "pause": _harmless(
        "Keep quiet here, until it is turned off",
        turns.pause,
        takes="[off]",
        affects="place",
        in_terminal=False,
    ),
    "approve": _managing(
        "Allow a tool call that is waiting", approvals.approve, takes="[TICKET] [always]"
    ),
    "deny": _managing(
        "Refuse a tool call that is waiting", approvals.deny, takes="[TICKET] [REASON]"
    ),
    "grants": _managing(
        "List or revoke what is always allowed here",
        approvals.grants,
        takes="[revoke NAME|all]",
        admin="with_argument",
    ),
    "again": _harmless("", again.again, calls_model=True, in_terminal=False),
    "answer": _harmless("", approvals.answer),
    "link": _managing(
        "Link your accounts on two platforms", people.link, takes="[CODE]", in_terminal=False
    ),
    "erase": _managing(
        "Delete all that I keep of our private conversations",
        people.erase,
        takes="[yes]",
        admin="with_argument",
        in_terminal=False,
    ),
    "pair": _managing(
        "Let in someone who has a pairing code",
        people.pair,
        takes="[CODE]",
        affects="gateway",
        admin="with_argument",
        in_terminal=False,
    ),
}
MENU = {name: command.description for name, command in COMMANDS.items() if command.description}
_MENTION = re.compile(rf"(?<=`)/(?=(?:{'|'.join(COMMANDS)})[` ])")


def parse_command(message: Incoming) -> Invocation | None:
    """Text that merely starts with a slash, such as `/tmp is full`, is no command."""
    if not (match := _SYNTAX.fullmatch(message.text.strip())):
        return None
    mark, name, argument = match[1], match[2].lower(), match[3] or ""
    for_us = mark == "/" and (message.private or message.addressed)
    if name == "start" and for_us:  # what a Telegram client sends on first contact
        return Invocation("help", "")
    misspelt = for_us and (not message.visible or get_close_matches(name, MENU, cutoff=0.75))
    return Invocation(name, argument) if name in COMMANDS or misspelt else None


def needs_admin(text: str) -> bool:
    if not (match := _SYNTAX.fullmatch(text.strip())) or match[2].lower() not in COMMANDS:
        return False
    admin = COMMANDS[match[2].lower()].admin
    return admin == "always" or (admin == "with_argument" and bool(match[3]))


async def run_command(inbound: InboundMessage, invocation: Invocation, services: Services) -> Plan:
    """Its answers name other commands as they are written on that platform."""
    plan = await _run(inbound, invocation, services)
    mark = inbound.account.adapter.limits.command_mark
    plan.posts = [
        (to, replace(post, text=_MENTION.sub(mark, post.text)) if to == inbound.address else post)
        for to, post in plan.posts
    ]
    return plan


async def _run(inbound: InboundMessage, invocation: Invocation, services: Services) -> Plan:
    name = invocation.name
    if name not in COMMANDS:
        return inbound.answer(f"There is no `/{name}`. {nearest(name, MENU)}")
    if not _may_use(inbound, name):
        return inbound.answer(f"You may not use `/{name}` here. Ask one of my owners.")
    if inbound.side and not COMMANDS[name].in_side_thread:
        return inbound.answer(f"`/{name}` is for the main conversation, and this is a side thread.")
    return await COMMANDS[name].run(inbound, invocation.argument, services)


def _may_use(inbound: InboundMessage, name: str) -> bool:
    if inbound.is_owner:
        return True
    if name in inbound.route.commands:
        return inbound.subject.matches(inbound.route.commands[name])
    private, own_session = inbound.message.private, inbound.owns_session
    default = {"asker": True, "session": own_session, "place": private, "gateway": False}
    return default[COMMANDS[name].affects]
