"""What people do on Slack, as the gateway receives it."""

import pytest

from kt_adapters import Author, Button, Place, Quote
from kt_adapters.content import utc_time
from kt_adapters.slack import lookups
from tests.adapters.sink import listening
from tests.adapters.slack.helpers import ANA, BEN, WithSlack, built, calls, heard, outgoing
from tests.emulators.platform import File, Hold
from tests.waiting import until

PHOTO = File("cat.png", "image/png", b"meow")


async def settled(slack):
    await until(lambda: not slack.events.unacked)


class TestMessages(WithSlack):
    @pytest.fixture(autouse=True)
    async def listen(self, adapter, sink):
        async with listening(adapter, sink):
            yield

    async def test_a_dm_is_one_private_place(self, slack, sink):
        first = await slack.say(ANA, slack.dm(ANA), "one")
        await slack.say(ANA, slack.dm(ANA), "two")
        await settled(slack)
        one, two = sink.messages
        assert (one.id, one.author, one.bot) == (first, Author(ANA, "Ana"), slack.bot_id)
        assert one.place == two.place == slack.dm(ANA)
        assert (one.private, one.first_post, one.server) == (True, False, slack.server_id)
        assert len(calls(slack, "users.info")) == 1

    async def test_both_events_for_a_mention_give_the_same_message(self, slack, sink):
        await slack.say(ANA, slack.new_thread(), "look", mention=True, files=[PHOTO])
        await settled(slack)
        message, mention = sink.messages
        assert message == mention
        assert (message.text, message.addressed, message.private) == ("look", True, False)
        assert [(f.name, f.mime, f.size) for f in message.attachments] == [
            ("cat.png", "image/png", 4)
        ]

    async def test_a_root_and_its_replies_meet_in_one_thread(self, slack, sink, adapter):
        root = await slack.say(ANA, slack.room, "root")
        await slack.say(BEN, slack.room, "reply", reply_to=root)
        await settled(slack)
        first, reply = sink.messages
        assert (first.place, first.first_post) == (slack.room, True)
        assert (
            reply.place
            == await adapter.open_thread(slack.room.chat, first.id, "a title")
            == Place(slack.room.chat, root)
        )
        assert not (first.addressed or reply.addressed or reply.first_post)

    async def test_a_reply_under_our_message_is_addressed_to_us(self, slack, sink, adapter):
        ours = await adapter.send(outgoing(slack.room, "Disk is full"))
        thread = await adapter.open_thread(slack.room.chat, ours, "a title")
        await slack.say(ANA, thread, "why?")
        await settled(slack)
        (reply,) = sink.messages
        assert (reply.place, reply.addressed) == (thread, True)
        assert reply.thread_root == Quote("kt", "Disk is full")

    @pytest.mark.parametrize(
        ("wire", "text"),
        [
            ("a &lt; b &amp;&amp; &amp;lt; &lt;@U0KT&gt;", "a < b && &lt; <@U0KT>"),
            ("<@U0KT>: ask <@U0BEN> or <@U0GONE>", "ask @Ben (U0BEN) or @U0GONE"),
            ("<#C1|ops> <!subteam^S1|@sre> <!here>", "#ops (C1) @sre (S1) @here"),
            ("<https://a.example/?x=1&amp;y=2|docs>", "[docs](https://a.example/?x=1&y=2)"),
            ("<http://a.example|a.example> <https://b.example>", "a.example https://b.example"),
        ],
    )
    async def test_markup_is_made_readable(self, slack, sink, wire, text):
        await slack.write(slack.dm(ANA), user=ANA, text=wire)
        await settled(slack)
        assert heard(sink) == [text]
        assert sink.messages[0].addressed == wire.startswith("<@U0KT>")

    async def test_our_own_messages_edits_unfurls_and_joins_start_nothing(
        self, slack, sink, adapter
    ):
        posted = await slack.say(ANA, slack.room, "see https://a.example")
        await slack.unfurl(posted, "https://a.example", "A page")
        await slack.edit(posted, f"<@{slack.bot_id}> see this")
        await slack.write(slack.room, user=BEN, subtype="channel_join", text="joined")
        await adapter.send(outgoing(slack.room, "ours"))
        await settled(slack)
        assert [message.text for message in sink.messages] == ["see https://a.example"]

    async def test_broadcasts_and_other_bots_pass(self, slack, sink):
        thread = slack.new_thread()
        await slack.write(thread, user=ANA, subtype="thread_broadcast", text="all")
        await slack.say(BEN, slack.room, "beep", bot=True)
        await settled(slack)
        assert [(m.place, m.author.is_bot) for m in sink.messages] == [
            (thread, False),
            (slack.room, True),
        ]

    async def test_an_alert_is_the_root_of_its_thread_and_is_read_once(self, slack, sink):
        alert = await slack.write(
            slack.room,
            subtype="bot_message",
            bot_id="B0ALERTS",
            username="Alerts",
            text="",
            blocks=[{"type": "header", "text": {"type": "plain_text", "text": "FIRING"}}],
            attachments=[{"title": "db-1", "fields": [{"title": "Disk", "value": "&gt; 95%"}]}],
        )
        for question in ("what is this?", "and now?"):
            await slack.say(ANA, slack.room, question, reply_to=alert)
        await settled(slack)
        assert sink.messages[0].author == Author("B0ALERTS", "Alerts", is_bot=True)
        root = Quote("Alerts", "FIRING\ndb-1\nDisk\n> 95%")
        assert [message.thread_root for message in sink.messages] == [None, root, root]
        assert len(calls(slack, "conversations.replies")) == 1

    async def test_a_shared_message_is_a_quote(self, slack, sink):
        shared = await slack.say(BEN, slack.room, "R&D", files=[PHOTO])
        await slack.write(slack.dm(ANA), user=ANA, text="eh?", attachments=[slack.share(shared)])
        await settled(slack)
        by_text = {message.text: message for message in sink.messages}
        words = f"[Forwarded from Ben, written {utc_time(float(shared))}]\nR&D"
        assert by_text["eh?"].quote == Quote("Ben", words, by_text["R&D"].attachments)

    @pytest.mark.parametrize("fault", [30, "refuse", "internal_error", "silence"])
    async def test_a_failed_look_up_loses_no_message(self, slack, sink, fault, monkeypatch):
        monkeypatch.setattr(lookups, "LOOKUP_TIMEOUT", 0.2)
        for method in ("users.info", "conversations.replies"):
            slack.inject(method, Hold() if fault == "silence" else fault)
        await slack.say(ANA, slack.new_thread(), "hello")
        await settled(slack)
        message = sink.messages[0]
        assert (message.text, message.author.name, message.thread_root) == ("hello", ANA, None)

    async def test_a_slow_look_up_holds_back_its_own_chat_only(self, slack, sink, monkeypatch):
        monkeypatch.setattr(lookups, "LOOKUP_TIMEOUT", 60)
        slack.inject("users.info", hold := Hold())
        await slack.say(ANA, slack.room, "first")
        await hold.reached.wait()
        await slack.say(BEN, slack.room, "second")
        await slack.say(BEN, slack.dm(BEN), "elsewhere")
        await until(lambda: sink.messages)
        hold.release.set()
        await settled(slack)
        assert heard(sink) == ["elsewhere", "first", "second"]

    async def test_the_slash_command_arrives_as_the_command_it_names(self, slack, sink):
        await slack.command(ANA, slack.room, "search", "a & b")
        await slack.command(ANA, slack.room, "")
        await settled(slack)
        assert heard(sink) == ["/search a & b", "/help"]
        assert all(m.addressed and not m.visible and m.place == slack.room for m in sink.messages)

    async def test_a_press_speaks_where_the_button_is(self, slack, sink, adapter):
        buttons = (Button("Yes", "/approve 7"), Button("No", "/deny 7"))
        top = await adapter.send(outgoing(slack.room, "May I?", buttons=buttons))
        thread = Place(slack.room.chat, top)
        await adapter.send(outgoing(thread, "And this?", buttons=buttons))
        await slack.press(BEN, slack.posted[0], "No")
        await slack.press(BEN, slack.posted[1], "Yes")
        await settled(slack)
        assert [(m.place, m.author.id, m.text, m.visible) for m in sink.messages] == [
            (slack.room, BEN, "/deny 7", False),
            (thread, BEN, "/approve 7", False),
        ]

    @pytest.mark.parametrize(
        ("act", "reason"), [("remove_bot", "removed"), ("archive", "archived")]
    )
    async def test_losing_a_channel_is_reported(self, slack, sink, act, reason):
        await getattr(slack, act)(slack.room.chat)
        await settled(slack)
        ((chat, why),) = sink.removals
        assert chat == slack.room.chat and reason in why


class TestRoles(WithSlack):
    async def test_only_the_named_groups_are_read_and_changes_are_noticed(
        self, slack, sink, monkeypatch
    ):
        monkeypatch.setattr(lookups, "ROLES_EVERY", 0.01)
        slack.give_role(ANA, "S0OPS")
        slack.give_role(ANA, "S0OTHER")
        roles = ["S0OPS", "S0DELETED", "81384788765712384"]

        async def roles_of(user):
            await slack.say(user, slack.room, "hi")
            await settled(slack)
            return sink.messages[-1].author.roles

        async with built(slack.config(), roles) as adapter, listening(adapter, sink):
            assert (await roles_of(ANA), await roles_of(BEN)) == ({"S0OPS"}, set())
            slack.inject("usergroups.users.list", "internal_error")
            slack.give_role(BEN, "S0OPS")
            await until(lambda: roles_of(BEN))
        asked = {args["usergroup"] for args in calls(slack, "usergroups.users.list")}
        assert asked == {"S0OPS", "S0DELETED"}
