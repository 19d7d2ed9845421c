"""From a `deliver_to` to its address, and to the people who can read what goes there."""

import re
from collections.abc import Iterable
from dataclasses import replace

from kt_adapters import Place, UserId
from kt_adapters.web import user_of
from kt_engine.session.parties import Audience, PrincipalId
from kt_engine.store.store import Store
from kt_gateway.config.destinations import Callback, Destination
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB
from kt_gateway.config.who import AccessSubject, users_in
from kt_gateway.db.addresses import NO_ONE, Target, address_of, callback_address, dm_address
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.moves import Moves
from kt_gateway.db.people import People, first_person_id

_REMEMBERED_SECONDS = 5  # a flood of webhooks should not cost a look-up each


class Targets:
    """Resolves each `deliver_to` to an address and an audience."""

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._store = store
        self._people = People(store)
        self._found: dict[Destination, tuple[float, Target]] = {}

    async def resolve(self, recipients: Iterable[Destination | Callback]) -> list[Target]:
        return list(dict.fromkeys([await self._target(recipient) for recipient in recipients]))

    async def renewed(self, target: Target) -> Target:
        """Updates a stored target, since its person may have linked their accounts."""
        if not target.audience or target.audience.kind != "person":
            return target
        person = await self._people.now_known_as(PrincipalId(target.audience.id))
        return replace(target, audience=Audience("person", person))

    async def _target(self, recipient: Destination | Callback) -> Target:
        if isinstance(recipient, Callback):
            return Target(callback_address(recipient.name), NO_ONE, None)
        now = self._store.clock.now()
        if self._found.get(recipient, (0,))[0] <= now:
            self._found[recipient] = now + _REMEMBERED_SECONDS, await self._chat(recipient)
        return self._found[recipient][1]

    async def _chat(self, destination: Destination) -> Target:
        account, database = destination.account, self._store.database
        place = (await Moves.load(database, account)).ours(destination.place)
        chats = tuple(dict.fromkeys([destination.place.chat, place.chat]))
        address = address_of(account, place)
        user = user_of(place.chat) if account == WEB else UserId(place.chat)
        audience = await Conversations(database).audience_of(account, place)
        if audience and audience.kind == "person":
            user = await self._people.user_of(account, PrincipalId(audience.id)) or user
        elif not audience and (person := await self._person(account, user)):
            audience = Audience("person", person)
            address = address if place.thread or account == WEB else dm_address(account, user)
        else:
            audience = audience or self._room(account, place)
            return Target(address, replace(NO_ONE, chats=chats), audience)
        return Target(address, AccessSubject(user, chats, private=True), audience)

    async def _person(self, account: str, user: UserId) -> PrincipalId | None:
        """Returns the person, if the id is a user's as far as we can tell without the platform."""
        if person := await self._people.person_of(account, user):
            return person
        if given := self._config.accounts.get(account):
            policy, spec = given.policy, given.spec
            named = users_in(policy.allow | policy.owners | policy.who_approves)
            if user not in named and not (spec.ids_differ and re.fullmatch(spec.user_id, user)):
                return None
        return first_person_id(account, user)

    def _room(self, account: str, place: Place) -> Audience:
        """A thread in which no one has written to us may be a private one."""
        given = self._config.accounts.get(account)
        secluded = place.thread and given and given.spec.private_threads
        thread = f"/{place.thread}" if secluded else ""
        return Audience("room", f"{account}:{place.chat}{thread}")
