"""Catching up on Slack after an outage that outlasted Slack's own retries."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from kt_adapters import Place, Unreachable
from tests.adapters.sink import listening
from tests.adapters.slack.helpers import ANA, BEN, WithSlack, calls, heard
from tests.emulators.platform import Hold
from tests.waiting import until


class TestBackfill(WithSlack):
    @pytest.fixture
    def away(self, slack, adapter, sink):
        @asynccontextmanager
        async def outage():
            async with listening(adapter, sink):
                await slack.say(ANA, slack.room, "before")
                await until(lambda: sink.messages)
            await until(lambda: not slack.connected)
            sink.messages.clear()
            yield
            slack.events.unacked.clear()

        return outage

    async def test_what_was_said_before_the_first_start_is_never_answered(
        self, slack, adapter, sink, away
    ):
        await slack.say(ANA, slack.dm(ANA), "ancient")
        async with away():
            assert calls(slack, "conversations.history") == []
            await slack.say(ANA, slack.dm(ANA), "missed")
        async with listening(adapter, sink):
            await until(lambda: "missed" in heard(sink))
        assert heard(sink) == ["missed"]

    async def test_a_chat_and_its_threads_come_in_order_through_pages_and_429s(
        self, slack, adapter, sink, away
    ):
        slack.page_size = 2
        sink.known_places = [tracked := slack.new_thread()]
        async with away():
            await slack.say(ANA, tracked, "0")
            root = await slack.say(ANA, slack.room, "1", mention=True)
            await slack.say(BEN, slack.room, "2", reply_to=root)
            await slack.write(tracked, user=ANA, subtype="thread_broadcast", text="3")
            for number in range(4, 10):
                await slack.say(ANA, slack.room if number % 2 else tracked, str(number))
        slack.inject("conversations.history", None, 0.01)
        slack.inject("conversations.replies", 0.01)
        async with listening(adapter, sink):
            await until(lambda: "9" in heard(sink))
        assert [message.text for message in sink.messages] == list("0123456789")
        places = [message.place for message in sink.messages[:4]]
        assert places == [tracked, slack.room, Place(slack.room.chat, root), tracked]

    async def test_history_gives_the_events_message_and_its_preview(self, slack, adapter, sink):
        async with listening(adapter, sink):
            first_start = dict(sink.stored_cursors)
            posted = await slack.say(ANA, slack.room, "see <https://a.example>", mention=True)
            await slack.unfurl(posted, "https://a.example", "A page")
            await until(lambda: not slack.events.unacked)
        sink.stored_cursors = first_start
        async with listening(adapter, sink):
            await until(lambda: len(sink.messages) == 3)
        event = sink.messages[0]
        assert sink.messages[2] == replace(event, text=f"{event.text}\n[Link preview]\n> A page")

    async def test_a_channel_counts_from_when_the_bot_joined(self, slack, adapter, sink, away):
        channel = Place("C0NEW")
        async with away():
            await slack.say(ANA, channel, "not for the bot")
            await slack.write(channel, user=slack.bot_id, subtype="channel_join", text="joined")
            await slack.say(ANA, channel, "welcome")
        async with listening(adapter, sink):
            await until(lambda: "welcome" in heard(sink))
        assert heard(sink) == ["welcome"]

    @pytest.mark.slow
    async def test_a_live_message_waits_for_its_own_chat_and_no_other(
        self, slack, adapter, sink, away
    ):
        sink.known_places = [slack.room]
        async with away():
            await slack.say(ANA, slack.room, "room missed")
            await slack.say(BEN, slack.dm(BEN), "dm missed")
        cursors = dict(sink.stored_cursors)
        slack.inject("conversations.history", hold := Hold())
        async with listening(adapter, sink):
            await hold.reached.wait()
            await slack.say(ANA, slack.room, "room live")
            await slack.say(BEN, slack.dm(BEN), "dm live")
            await until(lambda: "dm live" in heard(sink))
            assert cursors.items() <= sink.stored_cursors.items()
            await slack.command(ANA, slack.room, "status")
            await until(lambda: "/status" in heard(sink))
            hold.release.set()
            await until(lambda: "room live" in heard(sink))
        assert heard(sink) == ["dm missed", "dm live", "/status", "room missed", "room live"]

    async def test_a_late_retry_does_not_move_the_cursor_back(self, slack, adapter, sink):
        async with listening(adapter, sink):
            early = await slack.say(ANA, slack.room, "early")
            late = await slack.say(ANA, slack.room, "late")
            await slack.redeliver(early)
            await until(lambda: len(sink.messages) == 3)
        assert sink.messages[-1].cursor.value == late

    async def test_refusals_cost_only_what_was_refused(self, slack, adapter, sink, away, caplog):
        sink.known_places = [slack.new_thread()]
        async with away():
            await slack.say(ANA, slack.room, "missed")
            await slack.say(BEN, slack.dm(BEN), "unlisted")
        slack.scopes.remove("im:read")
        slack.inject("conversations.replies", "not_allowed_token_type")
        async with listening(adapter, sink):
            await until(lambda: "missed" in heard(sink))
            await slack.say(BEN, slack.dm(BEN), "live")
            await until(lambda: "live" in heard(sink))
        assert heard(sink) == ["missed", "unlisted", "live"]
        assert "im:read" in caplog.text and "not_allowed_token_type" in caplog.text

    async def test_a_backfill_that_breaks_off_is_done_at_the_next_connect(
        self, slack, adapter, sink, away
    ):
        async with away():
            await slack.say(ANA, slack.room, "missed")
        slack.inject("conversations.history", "internal_error")
        with pytest.raises(Unreachable):
            await adapter.listen(sink)
        async with listening(adapter, sink):
            await until(lambda: heard(sink) == ["missed"])

    async def test_only_the_recent_threads_are_read(self, slack, adapter, sink, away):
        sink.known_places = [slack.new_thread() for _ in range(60)]
        async with away():
            await slack.say(ANA, slack.room, "missed")
        async with listening(adapter, sink):
            await until(lambda: sink.messages)
        read = [args["ts"] for args in calls(slack, "conversations.replies")]
        assert read == [place.thread for place in sink.known_places[:50]]
