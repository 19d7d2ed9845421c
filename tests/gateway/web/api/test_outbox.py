from kt_engine.session.outputs import Output
from kt_gateway.db.addresses import address_of
from tests.waiting import until


async def test_a_reply_that_waits_is_discarded(api, world, chat):
    await api.start()
    chat.inject("send", 600)
    outbox, room = world.store.outbox, address_of("telegram", chat.room)
    await world.store.database.commit(*(outbox.post(room, Output(text)) for text in ("one", "two")))
    await until(lambda: any(call.kind == "send" for call in chat.calls))
    await api.call("DELETE", "/api/outbox/1", 200)
    for unknown in ("1", "x"):
        await api.call("DELETE", f"/api/outbox/{unknown}", 404)
    await world.clock.skip_until(lambda: chat.seen(chat.room), step=60)
    assert chat.texts(chat.room) == ["two"]
