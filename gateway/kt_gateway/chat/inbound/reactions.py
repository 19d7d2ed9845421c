"""What a reaction in a chat causes: a rating of the reply, and an event in the room."""

from collections.abc import Mapping
from functools import partial

from kt_adapters import Reaction, RoomEvent
from kt_gateway.chat.rooms.perception import note_event
from kt_gateway.chat.rooms.presence import keenest
from kt_gateway.core.access import is_allowed
from kt_gateway.core.account import Account
from kt_gateway.core.feedback import EITHER, rate
from kt_gateway.core.services import Services
from kt_gateway.db.parts import Parts
from kt_gateway.db.people import first_person_id
from kt_gateway.db.reviews import Rating

_THUMBS: Mapping[str, Rating] = {"👍": 1, "👎": -1}


async def rate_reply(reaction: Reaction, account: Account, services: Services) -> None:
    """Only those who may talk to the bot there can rate it, but anyone can take a rating back."""
    emoji, author, store = reaction.emoji, reaction.author, services.store
    rating = _THUMBS.get(emoji[0]) if emoji else None  # A skin tone may follow.
    if emoji is not None and not rating:
        return
    sent = await Parts(store.database).sent(account.name, reaction.place.chat, reaction.message)
    if not (sent and sent.session and sent.position):
        return
    people, rater = services.people, None
    if author:
        rater = await people.person_of(account.name, author.id)
        if reaction.added:
            who = account.subject(author, reaction)
            if author.is_bot or not await is_allowed(account.policy, people, account.name, who):
                return
            if not rater:
                await store.database.commit(*people.meet(account.name, author.id))
        rater = rater or first_person_id(account.name, author.id)
    rate_it = partial(rate, store, sent.session, sent.position, rater, message=reaction.message)
    if reaction.added:
        await rate_it(given=rating)
    else:
        await rate_it(withdrawn=[rating] if rating else EITHER)


async def note_reaction(reaction: Reaction, account: Account, services: Services) -> None:
    """Tells the room's log, if a creature on this account perceives what happens in rooms."""
    if not (reaction.added and reaction.emoji) or reaction.private or reaction.secluded:
        return
    if any(keenest(route, services.engine.creatures) for route in services.router.on(account.name)):
        place, author = reaction.place, reaction.author
        event = RoomEvent("reaction", place, author, reaction.emoji, reaction.message)
        await note_event(event, account, services.store)
