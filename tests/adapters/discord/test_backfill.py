"""Catching up on the messages that came while the bot was away."""

import pytest

from kt_adapters.discord import backfill, listener
from tests.adapters.sink import listening
from tests.emulators.discord import fixtures
from tests.emulators.discord.fixtures import (
    ANA,
    BEN,
    adapter_for,
    calls,
    outgoing,
    received,
    skip,
    texts,
)
from tests.emulators.platform import Hold
from tests.waiting import until

discord, adapter, sink = fixtures.discord, fixtures.adapter, fixtures.sink


@pytest.fixture
async def away(discord, adapter, sink):
    """The bot has run before, heard from Ana in private, and stopped."""
    async with listening(adapter, sink):
        await received(sink, await discord.say(ANA, discord.dm(ANA), "before"))
    sink.messages.clear()
    discord.calls.clear()


async def settle(discord, sink, place=None):
    """A new message comes after all that its place had waiting."""
    await received(sink, await discord.say(ANA, place or discord.room, "live"))


def mark(sink):
    return next(int(at) for name, at in sink.stored_cursors.items() if name.endswith("mark"))


async def let_time_pass(discord, adapter, sink):
    """Far enough for the mark to move past the present, if it may."""
    for _ in range(2):
        skip(discord, 200)
        await adapter.typing(discord.dm(BEN), True)  # any answer tells Discord's time
        await settle(discord, sink, discord.dm(BEN))


async def test_history_from_before_the_first_start_is_never_answered(discord, adapter, sink):
    await discord.say(ANA, discord.room, "old", mention=True)
    await discord.say(ANA, discord.new_thread(), "old", mention=True)
    async with listening(adapter, sink):
        pass
    async with listening(adapter, sink):
        await settle(discord, sink)
    assert (texts(sink), calls(discord, "history")) == (["live"], [])


async def test_dms_channels_threads_and_posts_are_read_with_or_without_a_cursor(
    discord, adapter, sink, away
):
    places = [discord.dm(ANA), discord.room, discord.new_channel(), discord.new_thread()]
    places.append((await discord.forum_post(ANA, "Title", "one"))[0])
    for place in places[:-1]:
        await discord.say(ANA, place, "one")
    for place in places:
        await discord.say(ANA, place, "two", mention=True)
    async with listening(adapter, sink):
        await until(lambda: len(sink.messages) == 10)
    for place in places:
        here = [message for message in sink.messages if message.place == place]
        assert [(m.text, m.addressed) for m in here] == [("one", False), ("two", True)]
        private = place == discord.dm(ANA)
        assert (here[0].private, here[0].server) == (
            private,
            None if private else discord.server_id,
        )


async def test_a_long_backlog_comes_oldest_first_and_only_once(discord, adapter, sink, away):
    posted = [f"number {n}" for n in range(250)]
    for text in posted:
        await discord.say(ANA, discord.room, text)
    for _ in range(2):
        async with listening(adapter, sink):
            await settle(discord, sink)
    assert texts(sink) == [*posted, "live", "live"]


async def test_quiet_and_unreadable_rooms_cost_no_request(discord, adapter, sink, away):
    quiet, hidden = discord.new_channel(), discord.new_channel()
    async with listening(adapter, sink):
        sent = await adapter.send(outgoing(quiet, "the last word"))
        await until(lambda: sent in sink.stored_cursors.values())
    discord.deny("view_channel", hidden)
    await discord.say(ANA, hidden, "secret")
    await discord.say(ANA, discord.room, "missed")
    discord.calls.clear()
    async with listening(adapter, sink):
        for place in (discord.room, quiet, discord.dm(ANA)):
            await settle(discord, sink, place)
    assert set(calls(discord, "history")) == {discord.room, discord.dm(ANA)}
    assert calls(discord, "archived") == []


async def test_a_live_message_waits_for_its_own_chats_backlog_only(discord, adapter, sink, away):
    await discord.say(ANA, discord.dm(ANA), "missed")
    cursors = dict(sink.stored_cursors)
    discord.inject("history", hold := Hold())
    async with listening(adapter, sink):
        await hold.reached.wait()
        late = await discord.say(ANA, discord.dm(ANA), "late")
        await settle(discord, sink)
        assert cursors.items() <= sink.stored_cursors.items()
        hold.release.set()
        await received(sink, late)
    assert texts(sink) == ["live", "missed", "late"]


@pytest.mark.parametrize(
    ("wait", "order"),
    [(60, ["live", "missed", "/stop", "late"]), (0, ["/stop", "live", "missed", "late"])],
)
async def test_a_command_keeps_its_place_unless_the_chat_is_held_up(
    discord, sink, away, monkeypatch, wait, order
):
    monkeypatch.setattr(listener, "_COMMAND_WAIT", wait)
    await discord.say(ANA, discord.dm(ANA), "missed")
    discord.inject("history", hold := Hold())
    async with adapter_for(discord, commands={"stop": "Stop"}) as adapter, listening(adapter, sink):
        await hold.reached.wait()
        command = await discord.command(ANA, discord.dm(ANA), "stop")
        late = await discord.say(ANA, discord.dm(ANA), "late")
        await until(lambda: wait or command.finished)
        await settle(discord, sink)
        hold.release.set()
        await received(sink, late)
        await until(lambda: command.finished)
    assert texts(sink) == order


@pytest.mark.parametrize("live", [True, False])
async def test_a_failing_sink_ends_listening_and_loses_nothing(discord, adapter, sink, away, live):
    async def talk():
        await discord.say(ANA, discord.room, "one")
        await adapter.send(outgoing(discord.room, "ours, which moves the cursor by itself"))
        await discord.say(ANA, discord.room, "two")

    cursors = dict(sink.stored_cursors)
    sink.error = OSError("disk full")
    sink.storing.clear()
    if not live:
        await talk()
    async with listening(adapter, sink) as task:
        if live:
            await talk()
        sink.storing.set()
        with pytest.raises(OSError, match="disk full"):
            await task
    assert sink.stored_cursors == cursors
    sink.error = None
    async with listening(adapter, sink):
        await settle(discord, sink)
    assert texts(sink) == ["one", "two", "live"]


async def test_failing_history_is_asked_again_within_the_session(discord, adapter, sink, away):
    missed = await discord.say(ANA, discord.dm(ANA), "missed")
    discord.inject("history", 0.01, "502")
    async with listening(adapter, sink):
        await received(sink, missed)
    assert discord.identifies == 2


async def test_roles_are_looked_up_once_for_each_author(discord, sink, away):
    discord.give_role(ANA, "555")
    for user in (ANA, ANA, "700000000000000099"):
        last = await discord.say(user, discord.room, "missed")
    async with adapter_for(discord, roles=frozenset({"555"})) as adapter, listening(adapter, sink):
        await received(sink, last)
    assert [message.author.roles for message in sink.messages] == [{"555"}, {"555"}, set()]
    assert len(calls(discord, "member")) == 2


async def test_a_thread_that_was_archived_meanwhile_is_read(discord, adapter, sink, away):
    thread = discord.new_thread()
    missed = await discord.say(ANA, thread, "missed")
    skip(discord, 86400)
    discord.archive(thread)
    async with listening(adapter, sink):
        assert (await received(sink, missed)).place == thread


async def test_a_dm_that_the_bot_opened_while_not_listening_is_read(discord, adapter, sink, away):
    place = await adapter.dm(BEN)
    sink.known_places = [place, discord.room]
    await adapter.send(outgoing(place, "Good morning"))
    missed = await discord.say(BEN, place, "morning")
    async with listening(adapter, sink):
        assert (await received(sink, missed)).private


async def test_a_servers_past_from_before_the_invitation_is_left(discord, adapter, sink, away):
    discord.kick()
    await discord.say(ANA, discord.room, "among ourselves")
    skip(discord, 10)
    discord.invite()
    skip(discord, 10)
    await discord.say(ANA, discord.room, "welcome")
    async with listening(adapter, sink):
        await settle(discord, sink)
    assert texts(sink) == ["welcome", "live"]


async def test_a_dms_read_holds_up_no_channel(discord, adapter, sink, away, monkeypatch):
    monkeypatch.setattr(backfill, "_READS_AT_ONCE", 1)
    missed = await discord.say(ANA, discord.room, "missed")
    hold, dm = Hold(), discord.dm(ANA)
    discord.weather = lambda kind, place: hold if (kind, place) == ("history", dm) else None
    async with listening(adapter, sink):
        await until(hold.reached.is_set)
        await received(sink, missed)
        hold.release.set()


async def test_the_mark_waits_for_an_unfinished_backlog(discord, adapter, sink, away):
    missed = await discord.say(ANA, discord.dm(ANA), "missed")
    discord.inject("history", hold := Hold())
    async with listening(adapter, sink):
        await hold.reached.wait()
        await let_time_pass(discord, adapter, sink)
        assert mark(sink) < int(missed)
        hold.release.set()
        await until(lambda: mark(sink) > int(missed))
    assert "missed" in texts(sink)


async def test_the_mark_waits_for_a_server_that_is_out_of_service(discord, adapter, sink, away):
    async with listening(adapter, sink):
        discord.set_server_available(False)
        missed = await discord.say(ANA, discord.room, "missed")
        await let_time_pass(discord, adapter, sink)
        assert mark(sink) < int(missed)
        discord.set_server_available(True)
        await received(sink, missed)
    assert sink.removals == []


@pytest.mark.slow
async def test_a_server_that_is_out_of_service_at_the_start_is_read_later(
    discord, adapter, sink, away
):
    discord.set_server_available(False)
    missed = await discord.say(ANA, discord.room, "missed")
    async with listening(adapter, sink):
        await settle(discord, sink, discord.dm(ANA))
        discord.set_server_available(True)
        await received(sink, missed)
