"""Works out whose data an erasure covers, whether the person or the operator asks for it."""

import secrets
from collections.abc import Sequence

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import PrincipalId
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.db.erasures import Erasure, Erasures
from kt_gateway.db.people import People
from kt_gateway.maintenance.stranded import former_people
from kt_gateway.members.roster import Roster, name_of


async def erasure_of(
    person: PrincipalId, users: Sequence[str], store: Store, config: Config
) -> Erasure:
    """It covers every id that they have had. It has no address, so no one is told of its end."""
    people, all_users = People(store), list(users)
    selves, unsure = await former_people(store, config, users)
    former_ids = set(selves)
    for each in {person, *selves}:
        former_ids.update(await people.former_ids(each))
        all_users += await people.users_of(each)
    return Erasure(
        id=secrets.token_hex(8),
        person=person,
        former_ids=tuple(sorted(former_ids - {person})),
        users=tuple(dict.fromkeys(all_users)),
        last_output=await store.outbox.last_id(),
        unsure=unsure,
    )


async def begin_erasing_member(typed: str, store: Store, config: Config) -> Erasure:
    """Stores the erasure of someone who has been removed, for an `Eraser` to carry out."""
    roster, name = Roster(store), name_of(typed)
    if not (member := next((each for each in await roster.removed() if each.name == name), None)):
        raise NotFoundError(
            f"no removed member called {typed[:40]!r} has data left. A member must be removed first"
        )
    users = await People(store).users_of(member.person)
    erasure = await erasure_of(member.person, users, store, config)
    await store.database.commit(*await Erasures(store).begin(erasure), roster.mark_erased(name))
    return erasure
