"""Decides whose credentials a tool call may use, and asks that person to agree and to connect."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from kt_engine.errors import ConflictError
from kt_engine.session.outputs import Choice, Output
from kt_engine.session.parties import Address
from kt_engine.store.journal import Journal
from kt_engine.store.vault import VaultKey
from kt_engine.tools.mcp.credentials import SignInNeededError, Use
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.tool import ToolContext, ToolError, ToolReturn, Wait
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.connections.connections import (
    AWAITS_CONSENT,
    AWAITS_LINK,
    CONNECTED,
    LINK_MINUTES,
    NO,
    SHARED,
    YES,
    ConnectionHolder,
    Connections,
)
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin, describe, dm_address
from kt_gateway.db.connections import consent, has_consented
from kt_gateway.db.hosts import TERMINAL
from kt_gateway.db.people import Directory, People

if TYPE_CHECKING:
    from httpx2 import Auth

_WAIT_SECONDS = LINK_MINUTES * 60
_BUTTON_SECONDS = 7 * 86400
_MOST_LINKS = 2  # One call may need a sign-in, and then one more for a further scope.
_AGREEMENTS = (YES, "y", "ok", "allow")


def link_text(server: str, link: str) -> str:
    return (
        f"To let me use `{server}` as you, open this link and sign in:\n\n{link}\n\n"
        f"It works once, within {LINK_MINUTES} minutes. Pass it on to no one."
        f" `!connections connect {server}` gives a new one."
    )


def link_by_dm(
    holder: ConnectionHolder, server: str, link: str, room: Address | None
) -> tuple[Address, Output]:
    """If the DM cannot be sent, the room is told so."""
    fix = f"Open a DM with me, then send `!connections connect {server}` here."
    notice = f"I cannot send {literal(holder.name)} a direct message. {fix}"
    origin = Origin(_in_private(holder), if_undelivered=(room, notice) if room else None)
    return dm_address(holder.account, holder.user), Output(link_text(server, link), origin.ref)


@dataclass(frozen=True, slots=True)
class TurnCredentials:
    """The engine's `Credentials`."""

    connections: Connections

    def shared(self, settings: ServerSettings) -> "Auth":
        return self.connections.client(SHARED, settings).auth

    async def as_asker(
        self, settings: ServerSettings, context: ToolContext, use: Use
    ) -> ToolReturn:
        origin, journal = Origin.from_ref(context.ref), context.engine.journal
        holder = origin and await self._holder(context, origin)
        if not (origin and holder and journal):
            raise ToolError(
                f"MCP server {settings.name} acts as the person who asks in a chat, and this turn"
                " is for no such person. Only a server with `auth: shared` can be used here."
            )
        return await _Call(self.connections, settings, context, journal, origin, holder).run(use)

    async def _holder(self, context: ToolContext, origin: Origin) -> ConnectionHolder | None:
        """A sub-agent, a job and a side thread carry the sender and the ref of whoever asked."""
        account, sender = context.address.outlet if context.address else "", context.sender
        if account == TERMINAL:
            return await self.connections.operator()
        # A run has a payer if it is a person's schedule, or a member's request through the API.
        person = origin.run.payer if origin.run else sender.id if sender.kind == "person" else None
        if not person:
            return None
        store, audience = context.engine.store, context.audience
        owner = await People(store).now_known_as(person)
        if audience.kind != "room" and (
            audience.kind != "person" or audience.id not in (person, owner)
        ):
            return None
        user, name = origin.standing.user, sender.name
        if origin.run:  # Its sender is the schedule.
            name = (await Directory(store.database).names([owner])).get(owner, user)
        return ConnectionHolder(owner, account, user, name)


@dataclass(frozen=True, slots=True)
class _Call:
    """One call of a server that acts as the asker. It is made again after each wait."""

    connections: Connections
    settings: ServerSettings
    context: ToolContext
    journal: Journal
    origin: Origin
    holder: ConnectionHolder

    async def run(self, use: Use) -> ToolReturn:
        await self._take_answer()
        store, audience = self.journal.store, self.context.audience
        here = self.holder.owner, self.settings.service, audience.id
        if audience.kind == "room" and not await has_consented(store.database, *here):
            return self._ask_for_consent()
        try:
            return await use(self.connections.client(self.holder.owner, self.settings).auth)
        except SignInNeededError as error:
            return self._ask_to_connect(error.challenge)

    async def _take_answer(self) -> None:
        """Records a typed consent, and passes the answer on to the calls that waited silently."""
        waited, kind = self.context.waited, self._waited_for
        if not (kind and waited and (words := waited.words) is not None):
            return
        rows = [self.connections.vault.delete(self._key(kind))]
        if kind == AWAITS_CONSENT and words.casefold().strip(".!") in _AGREEMENTS:
            rows.append(consent(self.holder.owner, self.settings.service, self.context.audience.id))
        await self.journal.store.database.commit(*rows)
        for ticket in self._others_waiting(waited.state):
            await self.connections.release(ticket, words, self.holder.owner)

    def _ask_for_consent(self) -> Wait:
        name, ticket, address = self.settings.name, self.context.ticket, self.context.address
        if self._waited_for == AWAITS_CONSENT or not address:
            raise self._refused(f"agree to the use of their {name} account in this room")
        state = self._state(AWAITS_CONSENT, 1)
        if self._others_waiting(state):
            return Wait(_WAIT_SECONDS, state=state)
        self._remember(AWAITS_CONSENT, self.context.audience.id, _BUTTON_SECONDS)
        choices = Choice("Allow here", f"/connections allow {ticket}"), self._not_now
        warning = "Everyone there will see what comes of it, now and whenever you use it there."
        if not self.origin.run:
            question = f"{literal(self.holder.name)}, may I use your own `{name}` account here?"
            text = f"{question} {warning.replace('there', 'here')}"
            return Wait(_WAIT_SECONDS, text, choices, state)
        where = literal(describe(address))
        text = f"May a schedule of yours use your own `{name}` account in {where}? {warning}"
        notice = f"I cannot send {literal(self.holder.name)} a direct message, to ask for `{name}`."
        ref = Origin(_in_private(self.holder), if_undelivered=(address, notice)).ref
        dm = dm_address(self.holder.account, self.holder.user)
        self._post(dm, Output(text, ref, choices=choices))
        return Wait(_WAIT_SECONDS, state=state)

    def _ask_to_connect(self, challenge: dict[str, str] | None) -> Wait:
        name, address, waited = self.settings.name, self.context.address, self.context.waited
        if not address or address.outlet == TERMINAL:
            command = f", or run `kt-gateway connections connect {name}`" if address else ""
            raise ToolError(
                f"The user must first connect {name}, under Connections in Studio{command}."
            )
        links = 1
        if waited and self._waited_for == AWAITS_LINK:
            if waited.words != CONNECTED:
                raise self._refused(f"connect {name}")
            if (links := int(waited.state.rpartition(":")[2]) + 1) > _MOST_LINKS:
                raise ToolError(f"The user has signed in, but {name} still refuses this call.")
        state = self._state(AWAITS_LINK, links)
        try:
            link, row = self.connections.offer(self.holder, self.settings, challenge)
        except ConflictError as error:
            self.journal.say(
                address, Output(f"I cannot connect `{name}`: {error}.", self.context.ref)
            )
            raise ToolError(
                f"{name} cannot be connected, as the user has been told: {error}."
            ) from None
        if self._others_waiting(state):
            return Wait(_WAIT_SECONDS, state=state)
        self.journal.write(row)
        self._remember(AWAITS_LINK, "", _WAIT_SECONDS)
        is_private = self.context.audience.kind == "person"
        if is_private and not self.origin.run:
            return Wait(_WAIT_SECONDS, link_text(name, link), (self._not_now,), state)
        self._post(*link_by_dm(self.holder, name, link, None if is_private else address))
        if self.origin.run:
            return Wait(_WAIT_SECONDS, state=state)
        text = (
            f"{literal(self.holder.name)}, I am sending you a link in private to connect `{name}`."
            " I will go on once you have."
        )
        return Wait(_WAIT_SECONDS, text, (self._not_now,), state)

    def _refused(self, what: str) -> ToolError:
        words = self.context.waited.words if self.context.waited else None
        if words is None:
            return ToolError(f"Nothing was done, since the user did not {what} in time.")
        said = "Do not ask again unless they want it" if words == NO else f"They said: {words}"
        return ToolError(f"Nothing was done, since the user did not {what}. {said}")

    @property
    def _waited_for(self) -> str | None:
        kind = self.context.waited.state.partition(":")[0] if self.context.waited else None
        return kind if kind in (AWAITS_CONSENT, AWAITS_LINK) else None

    @property
    def _not_now(self) -> Choice:
        return Choice("Not now", f"/connections deny {self.context.ticket}")

    def _state(self, kind: str, count: int) -> str:
        return f"{kind}:{self.settings.name}:{count}"

    def _others_waiting(self, state: str) -> list[str]:
        """Returns their tickets. Of a step's calls to one server, only the first asks."""
        waits = self.journal.turn.steps[-1].waiting.values()
        return [wait.ticket for wait in waits if wait.state == state]

    def _key(self, kind: str) -> VaultKey:
        return VaultKey(self.holder.owner, self.settings.service, kind, self.context.ticket)

    def _remember(self, kind: str, value: str, seconds: float) -> None:
        self.journal.write(self.connections.vault.put(self._key(kind), value, seconds))

    def _post(self, address: Address, output: Output) -> None:
        """The row belongs to no session, since it is no part of the conversation."""
        self.journal.write(self.journal.store.outbox.post(address, output))


def _in_private(holder: ConnectionHolder) -> AccessSubject:
    return AccessSubject(holder.user, (), private=True)
