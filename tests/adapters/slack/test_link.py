"""Slack's two transports: acknowledgement, and losing the link."""

import asyncio
import json
import time

import pytest

from kt_adapters import Button, NeedsOperator, Unreachable
from kt_adapters.slack import listener, socket_mode
from tests.adapters.sink import RecordingSink, listening
from tests.adapters.slack.helpers import ANA, BEN, WithSlack, built, calls, heard, outgoing
from tests.emulators.server import Server
from tests.waiting import until


class GatedSink(RecordingSink):
    """Holds up one text until it is released, and then fails to store it if told to."""

    def __init__(self, text):
        super().__init__()
        self.text, self.failure = text, None
        self.reached, self.release = asyncio.Event(), asyncio.Event()

    async def receive(self, message):
        if message.text == self.text:
            self.reached.set()
            await self.release.wait()
            if self.failure:
                raise self.failure
        await super().receive(message)


class Transport(WithSlack):
    """What holds for a socket and for HTTP alike."""

    async def test_the_acknowledgement_waits_for_the_store(self, slack, adapter):
        sink = GatedSink("slow")
        async with listening(adapter, sink):
            await slack.say(ANA, slack.dm(ANA), "slow")
            await sink.reached.wait()
            await slack.say(BEN, slack.dm(BEN), "quick")
            await until(lambda: heard(sink) == ["quick"] and len(slack.events.unacked) < 2)
            assert [e.payload["event"]["text"] for e in slack.events.unacked] == ["slow"]
            sink.release.set()
            await until(lambda: not slack.events.unacked)

    async def test_a_failed_store_ends_listening_and_slack_tries_again(self, slack, adapter):
        sink = GatedSink("first")
        sink.failure = OSError("disk full")
        async with listening(adapter, sink) as task:
            # With the name known, the second needs no look-up that would slow it.
            await slack.say(ANA, slack.dm(ANA), "before")
            await until(lambda: not slack.events.unacked)
            await slack.say(ANA, slack.dm(ANA), "first")
            await sink.reached.wait()
            await slack.say(ANA, slack.dm(ANA), "second")
            await slack.say(BEN, slack.dm(BEN), "elsewhere")
            await until(lambda: "elsewhere" in heard(sink) and len(slack.events.unacked) == 2)
            sink.release.set()
            with pytest.raises(OSError, match="disk full"):
                await task
        assert heard(sink) == ["before", "elsewhere"]
        sink.failure = None
        async with listening(adapter, sink):
            slack.now = lambda: time.time() + 61
            await until(lambda: not slack.events.unacked)
        assert heard(sink)[2:] == ["first", "second"]

    async def test_a_late_retry_does_not_bring_back_a_reaction(self, slack, adapter, sink):
        async with listening(adapter, sink):
            message = await slack.say(ANA, slack.dm(ANA), "hi")
            await until(lambda: not slack.events.unacked)
        await slack.react(ANA, message, "👎")  # No one is listening.
        await slack.react(BEN, message, "👎")
        slack.now = lambda: time.time() + 1
        async with listening(adapter, sink):
            await slack.unreact(ANA, message, "👎")
            await until(lambda: sink.reactions)
            slack.now = lambda: time.time() + 400
            await until(lambda: not slack.events.unacked)
        changes = {reaction.author.id: reaction.added for reaction in sink.reactions}
        assert changes == {ANA: False, BEN: True}

    async def test_commands_and_presses_arrive(self, slack, adapter, sink):
        async with listening(adapter, sink):
            await adapter.send(outgoing(slack.room, "May I?", buttons=(Button("Yes", "/approve"),)))
            await slack.press(ANA, slack.posted[0], "Yes")
            await slack.command(ANA, slack.room, "new")
            await until(lambda: not slack.events.unacked)
        assert sorted(heard(sink)) == ["/approve", "/new"]

    async def test_uninstalling_needs_the_operator(self, slack, adapter, sink):
        async with listening(adapter, sink) as task:
            await slack.emit({"type": "app_uninstalled"})
            with pytest.raises(NeedsOperator, match="uninstalled"):
                await task


class TestSocketMode(Transport):
    async def test_twelve_drops_leave_one_socket_and_no_reconnect_of_our_own(
        self, slack, adapter, sink
    ):
        for _ in range(12):
            async with listening(adapter, sink) as task:
                await slack.drop_link()
                with pytest.raises(Unreachable):
                    await task
        async with listening(adapter, sink):
            assert slack.open_sockets == 1
        await until(lambda: slack.open_sockets == 0)
        assert len(calls(slack, "apps.connections.open")) == 13

    async def test_a_socket_that_answers_no_ping_is_given_up(
        self, slack, adapter, sink, monkeypatch
    ):
        monkeypatch.setattr(socket_mode, "PING_EVERY", 0.05)
        slack.events.frozen = True
        with pytest.raises(Unreachable, match="stopped answering"):
            await adapter.listen(sink)
        await until(lambda: slack.open_sockets == 0)

    async def test_a_ping_is_answered_and_is_a_sign_of_life(self, slack, adapter, sink):
        async with listening(adapter, sink):
            await slack.events.sockets[0][0].ping()
            await until(lambda: slack.events.pongs == 1)
        assert sink.signs_of_life == 2

    async def test_a_routine_refresh_swaps_sockets_without_a_gap(
        self, slack, adapter, sink, monkeypatch
    ):
        monkeypatch.setattr(socket_mode, "LINGER", 0.5)
        async with listening(adapter, sink) as task:
            (old,) = slack.events.sockets
            await slack.events.disconnect("warning")
            await slack.say(ANA, slack.room, "on the old socket")
            await until(lambda: slack.open_sockets == 1 and old not in slack.events.sockets)
            await slack.say(ANA, slack.room, "on the new one")
            await until(lambda: not slack.events.unacked)
            assert heard(sink) == ["on the old socket", "on the new one"]
            assert not task.done()

    @pytest.mark.parametrize(
        ("reason", "error"),
        [("link_disabled", NeedsOperator), ("too_many_websockets", Unreachable)],
    )
    async def test_any_other_disconnect_ends_listening(self, slack, adapter, sink, reason, error):
        async with listening(adapter, sink) as task:
            await slack.events.disconnect(reason)
            with pytest.raises(error):
                await task
        await until(lambda: slack.open_sockets == 0)

    @pytest.mark.parametrize("fault", [30, "cut", "internal_error"])
    async def test_a_failed_connect_is_tried_once(self, slack, adapter, sink, fault):
        slack.inject("apps.connections.open", fault)
        with pytest.raises(Unreachable):
            await adapter.listen(sink)
        assert len(calls(slack, "apps.connections.open")) == 1

    async def test_it_takes_no_http_events(self, slack, adapter):
        async with serving(adapter) as gateway:
            assert (await slack.events.post(gateway.url, "{}"))[0] == 404


def serving(adapter):
    gateway = Server()
    gateway.app.router.add_post("/", adapter.handle)
    return gateway


class TestHttp(Transport):
    @pytest.fixture
    async def adapter(self, slack):
        async with built(slack.http_config()) as adapter, serving(adapter) as gateway:
            await slack.deliver_to(gateway.url)
            yield adapter

    @pytest.fixture
    def event(self, slack):
        event = {"type": "message", "channel": "D0ANA", "user": ANA, "ts": "1.000001", "text": "hi"}
        return json.dumps({"type": "event_callback", "team_id": slack.server_id, "event": event})

    async def test_only_a_fresh_and_rightly_signed_request_counts(
        self, slack, adapter, sink, event
    ):
        post, url = slack.events.post, slack.events.request_url
        async with listening(adapter, sink):
            assert (await post(url, event, secret="another app's"))[0] == 401
            assert (await post(url, event, at=time.time() - 600))[0] == 401
            assert (await post(url, "{not json"))[0] == 400
            assert sink.messages == []
            assert (await post(url, event))[0] == 200
        assert heard(sink) == ["hi"]

    async def test_nothing_is_acknowledged_while_not_listening(self, slack, adapter, event):
        assert (await slack.events.post(slack.events.request_url, event))[0] == 503

    async def test_an_outage_is_noticed(self, slack, adapter, sink, monkeypatch):
        monkeypatch.setattr(listener, "CHECK_EVERY", 0.01)
        async with listening(adapter, sink) as task:
            await until(lambda: sink.signs_of_life > 1)
            await slack.go_down()
            with pytest.raises(Unreachable):
                await task
