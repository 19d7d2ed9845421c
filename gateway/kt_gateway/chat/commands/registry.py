"""The commands in chat, and who may use which. They skip the queue and never reach a model."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

from kt_adapters import Incoming
from kt_engine.config.hints import nearest
from kt_gateway.chat.commands import (
    approvals,
    erase,
    people,
    schedules,
    search,
    sessions,
    side_threads,
    status,
    turns,
)
from kt_gateway.chat.inbound.message import InboundMessage, Invocation, Plan
from kt_gateway.core.services import Services

_SYNTAX = re.compile(r"([/!])([A-Za-z]{2,32})(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Command:
    description: str
    run: Callable[[InboundMessage, str, Services], Awaitable[Plan]]
    affects: Literal["asker", "session", "place", "gateway"] = "asker"
    """By default, only owners may do what affects other people."""
    takes: str = ""
    """What may follow it, for the manual."""


async def _help(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    name = inbound.conversation.creature
    about = f"I am {name}. {services.engine.creatures[name].description}".strip()
    lines = [f"- `/{n}` {text}" for n, text in MENU.items() if _may_use(inbound, n)]
    return inbound.answer("\n".join([about, "", *lines, "", "`!help` and so on work too."]))


COMMANDS = {
    "help": Command("List the commands", _help),
    "new": Command("Start a new conversation", sessions.new, "session"),
    "stop": Command("Stop the work in hand", turns.stop),
    "btw": Command(
        "Ask something aside, without disturbing the work", side_threads.btw, takes="QUESTION"
    ),
    "merge": Command("Pass a side thread's gist on to its conversation", side_threads.merge),
    "status": Command("Show the model, the work in hand and the tokens used", status.status),
    "model": Command("Choose this conversation's model", sessions.model, "session", takes="[NAME]"),
    "compact": Command("Summarise the older part of this conversation", turns.compact, "session"),
    "undo": Command("Forget the last exchange", turns.undo, "session"),
    "retry": Command("Answer the last message afresh", turns.retry, "session"),
    "usage": Command("Show what has been spent, and the budgets", status.usage),
    "search": Command("Search what was said here before", search.search, takes="WORDS"),
    "sessions": Command("List earlier conversations", sessions.listing),
    "resume": Command(
        "Go back to an earlier conversation", sessions.resume, "session", takes="[ID]"
    ),
    "schedules": Command(
        "List, pause or delete schedules", schedules.schedules, takes="[pause|resume|delete ID]"
    ),
    "timezone": Command("Show or set your time zone", schedules.timezone, takes="[ZONE|default]"),
    "pause": Command(
        "Keep quiet here, until it is turned off", turns.pause, "place", takes="[off]"
    ),
    "approve": Command(
        "Allow a tool call that is waiting", approvals.approve, takes="[TICKET] [always]"
    ),
    "deny": Command(
        "Refuse a tool call that is waiting", approvals.deny, takes="[TICKET] [REASON]"
    ),
    "grants": Command(
        "List or revoke what is always allowed here", approvals.grants, takes="[revoke NAME|all]"
    ),
    "answer": Command("", approvals.answer),  # only buttons say this
    "link": Command("Link your accounts on two platforms", people.link, takes="[CODE]"),
    "erase": Command(
        "Delete all that I keep of our private conversations", erase.erase, takes="[yes]"
    ),
    "pair": Command(
        "Let in someone who has a pairing code", people.pair, "gateway", takes="[CODE]"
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
    if inbound.side and name in ("new", "resume", "model"):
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
