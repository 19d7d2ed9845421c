"""What the tests of history and of posting share."""

from tests.emulators.models import calls
from tests.waiting import until


async def start(world, **settings):
    """With a creature that can read chats and post in them."""
    await world.start(creatures=world.creature(tools=["read_chat", "post_message"]), **settings)


async def asks(world, user, place, tool, **arguments):
    """Someone's message has the model call a tool. Returns where that is answered."""
    world.model.script(calls(tool, **arguments))
    in_dm = place == world.chat.dm(user)
    message = await world.chat.say(user, place, "please", mention=not in_dm)
    if in_dm or place.thread or world.chat.type == "telegram":
        return place
    return type(place)(place.chat, message)


async def result(world, asked):
    """Returns what the tool said, once the awaitable has set it off."""
    before = len(world.model.requests)
    await asked

    def said():
        last = (request.messages[-1] for request in world.model.requests[before:])
        return next((text for role, text in last if role == "tool"), None)

    text = await until(said)
    await world.at_rest()
    return text


async def read(world, user, place, **arguments):
    return await result(world, asks(world, user, place, "read_chat", **arguments))


def newest(model):
    return model.requests[-1].messages[-1][1]
