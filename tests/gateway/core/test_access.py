"""Work ends with its owner."""

import pytest

from kt_gateway.db.people import People
from tests.end_to_end.helpers import request_in
from tests.waiting import until
from tests.world import last_word, relay


async def paired(world, chat, **settings):
    """Ben is let in by a pairing code alone. Returns the function that revokes that."""
    await world.start(account={"allow": []}, **settings)
    await world.dm(world.ben, "hello")
    [pairing] = await People(world.store).pairings()
    await world.dm(world.owner, f"/pair {pairing.code}")
    await world.shows(chat.dm(world.ben), "You have been let in")
    return lambda: People(world.store).revoke(pairing)


async def test_once_a_pairing_is_revoked_no_queued_request_is_answered(world, chat, model):
    revoke = await paired(world, chat, route={"busy": "queue"})
    model.script(world.work.call)
    for text in ("one", "two"):
        await chat.say(world.ben, chat.dm(world.ben), text)
    await world.work.begun()
    await world.command(world.ben, chat.dm(world.ben), "status")  # so both have been stored
    await revoke()
    world.work.finish()
    await world.at_rest()
    assert [last_word(request) for request in model.requests] == ["one"]


@pytest.mark.parametrize("how", ["revoked", "blocked"])
async def test_their_waiting_call_can_no_longer_be_approved_or_granted(world, chat, model, how):
    gated = {"creatures": world.creature(require_approval="work")}
    revoke = await paired(world, chat, **gated)
    model.script(world.work.call)
    model.respond = relay
    await chat.say(world.ben, chat.dm(world.ben), "deploy")
    request = await request_in(world, owners := chat.dm(world.owner), 2)
    if how == "revoked":
        await revoke()
    else:
        world.configure(account={"block": world.ben}, **gated)
        assert await world.gateway.reloader.reload() is None

    async def none_waits():
        return not await world.store.waits.open()

    await until(none_waits)
    await chat.press(world.owner, request, "Always here")
    await world.shows(owners, "no longer waiting")
    assert not world.work.runs and not await world.store.grants.in_force()
