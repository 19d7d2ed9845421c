"""Writing to Slack. Nothing here is listening, unless it needs a message to start from."""

import time
from dataclasses import replace

import pytest

from kt_adapters import (
    Attachment,
    Attempt,
    Button,
    ChatGone,
    Chunk,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    Pings,
    RateLimited,
    Refused,
    Uncertain,
    Unreachable,
    Upload,
)
from tests.adapters.sink import listening
from tests.adapters.slack.helpers import ANA, WithSlack, built, calls, outgoing
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.waiting import until

YES = (Button("Yes", "/approve 7"),)


def attempt(message):
    at = time.time()
    return Attempt(
        message.key, message.place, message.chunk.text, message.streaming, at, frozenset()
    )


class TestSending(WithSlack):
    async def test_markdown_goes_in_a_block_beside_a_harmless_notification(self, slack, adapter):
        sent = await adapter.send(outgoing(slack.room, "**total**", "total <!channel>"))
        (post,), (args,) = slack.posted, calls(slack, "chat.postMessage")
        assert (post.id, post.pinged) == (sent, set())
        assert args["blocks"] == [{"type": "markdown", "text": "**total**"}]
        assert args["text"] == "total &lt;!channel>"
        assert args["unfurl_links"] is args["unfurl_media"] is False

    async def test_a_ping_that_the_dialect_let_through_is_live(self, slack, adapter):
        await adapter.send(outgoing(slack.room, f"<!subteam^S1> <!here> <@{ANA}>"))
        assert slack.posted[0].pinged == {"role:S1", "everyone", ANA}

    @pytest.mark.parametrize("plain", [False, True])
    async def test_the_longest_chunk_fits_with_buttons(self, slack, adapter, plain):
        chunk = adapter.limits.dialect("字" * 20_000, adapter.limits.text, Pings())[0]
        await adapter.send(outgoing(slack.room, chunk.text, chunk.plain, plain=plain, buttons=YES))
        (post,) = slack.posted
        assert (post.text, post.buttons) == (chunk.text, {"Yes": "/approve 7"})

    async def test_a_plain_edit_leaves_no_markup_and_no_buttons(self, slack, adapter):
        message = outgoing(slack.room, "**a** < b", "a &lt; b", buttons=YES)
        sent = await adapter.send(message)
        await adapter.edit(sent, replace(message, plain=True, buttons=()))
        assert (slack.posted[0].text, slack.posted[0].buttons) == ("a &lt; b", {})
        assert calls(slack, "chat.update")[0]["mrkdwn"] is False

    @pytest.mark.parametrize(
        ("fault", "error", "posts"),
        [
            (25, RateLimited, 0),
            ("markup", MarkupRefused, 0),
            ("refuse", Refused, 0),
            ("is_archived", ChatGone, 0),
            ("token_revoked", NeedsOperator, 0),
            ("service_unavailable", Unreachable, 0),
            ("internal_error", Uncertain, 0),
            ("cut", Uncertain, 1),
        ],
    )
    async def test_a_failure_is_classified_and_not_retried(
        self, slack, adapter, fault, error, posts
    ):
        slack.inject("send", fault)
        with pytest.raises(error) as raised:
            await adapter.send(outgoing(slack.room, "hi"))
        assert raised.type is error
        assert (len(calls(slack, "chat.postMessage")), len(slack.posted)) == (1, posts)

    async def test_a_connection_that_never_opens_posted_nothing(self, slack, adapter):
        await slack.go_down()
        with pytest.raises(Unreachable):
            await adapter.send(outgoing(slack.room, "hi"))

    async def test_a_rate_limit_says_how_long_to_wait(self, slack, adapter):
        slack.rate_limits, slack.now = True, lambda: 1000.0
        for _ in range(5):
            await adapter.send(outgoing(slack.room, "hi"))
        with pytest.raises(RateLimited) as raised:
            await adapter.send(outgoing(slack.room, "hi"))
        assert raised.value.retry_after == 5

    async def test_a_deleted_message_can_be_deleted_but_not_edited(self, slack, adapter):
        message = outgoing(slack.room, "hi")
        sent = await adapter.send(message)
        for _ in range(2):
            await adapter.delete(slack.room, sent)
        assert slack.seen(slack.room) == []
        with pytest.raises(MessageGone):
            await adapter.edit(sent, message)

    @pytest.mark.parametrize("threaded", [False, True])
    async def test_a_send_of_unknown_outcome_is_found_by_its_key(self, slack, adapter, threaded):
        place = slack.new_thread() if threaded else slack.room
        slack.page_size = 1
        await adapter.send(outgoing(place, "same text"))
        message = outgoing(place, "same text")
        assert await adapter.find(attempt(message)) is None
        slack.inject("send", "cut")
        with pytest.raises(Uncertain):
            await adapter.send(message)
        await slack.say(ANA, place, "later")
        assert await adapter.find(attempt(message)) == slack.posted[1].id

    async def test_unreadable_history_settles_nothing(self, slack, adapter):
        slack.scopes.remove("channels:history")
        with pytest.raises(Uncertain, match="channels:history"):
            await adapter.find(attempt(outgoing(slack.room, "hi")))

    async def test_reactions_are_named_and_may_be_repeated(self, slack, adapter):
        posted = await slack.say(ANA, slack.room, "hi")
        for emoji in "👀👍👌👀":
            await adapter.react(slack.room, posted, emoji)
        assert slack.reactions == [(posted, emoji) for emoji in "👀👍👌"]

    @pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
    async def test_typing_is_a_threads_status_and_a_refusal_is_quiet(self, slack, adapter):
        thread = slack.new_thread()
        slack.inject("typing", "refuse")
        for place in (thread, thread, slack.room):
            await adapter.typing(place, True)
        assert slack.statuses == {thread: "is thinking…"}
        await adapter.typing(thread, False)
        assert slack.statuses == {thread: ""}

    async def test_a_dm_is_opened_by_the_persons_id(self, slack, adapter):
        assert await adapter.dm(ANA) == slack.dm(ANA)


class TestStreaming(WithSlack):
    @pytest.fixture
    def saying(self, slack):
        first = outgoing(slack.new_thread(), "", asker=ANA)

        def version(text, streaming=True, **options):
            return replace(first, chunk=Chunk(text, text), streaming=streaming, **options)

        return version

    @staticmethod
    def methods(slack):
        return [name.removeprefix("chat.") for name, _ in slack.requests if name.startswith("chat")]

    @staticmethod
    async def ended_as(slack, adapter, last):
        (post,) = slack.posted
        assert (post.text, post.streaming) == (last.chunk.text, False)
        assert await adapter.find(attempt(last)) == post.id

    async def test_only_what_is_new_is_sent(self, slack, adapter, saying):
        sent = await adapter.send(saying("One"))
        for text in ("One two", "One two"):
            await adapter.edit(sent, saying(text))
        await adapter.edit(sent, last := saying("One two three", False, buttons=YES))
        assert self.methods(slack) == ["startStream", "appendStream", "stopStream"]
        assert slack.posted[0].buttons == {"Yes": "/approve 7"}
        await self.ended_as(slack, adapter, last)

    async def test_a_rendered_reply_pings_nobody_at_any_length(self, slack, adapter, saying):
        reply = "The **total** is in [the guide](https://example.com). Tell <!channel> now."

        def upto(end):
            (chunk,) = adapter.limits.dialect(reply[:end], adapter.limits.text, Pings())
            return replace(saying("", end < len(reply)), chunk=chunk)

        sent = await adapter.send(upto(1))
        for end in range(2, len(reply) + 1):
            await adapter.edit(sent, upto(end))
        assert slack.posted[0].pinged == set()
        await self.ended_as(slack, adapter, upto(len(reply)))

    async def test_a_code_block_grows_without_ending_the_stream(self, slack, adapter, saying):
        sent = await adapter.send(saying("```py\nx\n```"))
        await adapter.edit(sent, saying("```py\nx = 1\n```"))
        await adapter.edit(sent, last := saying("```py\nx = 12\n```", False))
        assert self.methods(slack) == ["startStream", "appendStream", "stopStream"]
        await self.ended_as(slack, adapter, last)

    async def test_text_that_changes_ends_the_stream_and_is_edited(self, slack, adapter, saying):
        sent = await adapter.send(saying("One"))
        await adapter.edit(sent, saying("Uno"))
        await adapter.edit(sent, last := saying("Uno dos", False))
        assert self.methods(slack) == ["startStream", "stopStream", "update", "update"]
        await self.ended_as(slack, adapter, last)

    @pytest.mark.parametrize("streaming", [True, False])
    async def test_an_expired_stream_is_edited(self, slack, adapter, saying, streaming):
        sent = await adapter.send(saying("One"))
        slack.posted[0].streaming = False
        await adapter.edit(sent, last := saying("One two", streaming))
        await self.ended_as(slack, adapter, last)

    @pytest.mark.parametrize("streaming", [True, False])
    async def test_an_append_of_unknown_outcome_is_not_doubled(
        self, slack, adapter, saying, streaming
    ):
        sent = await adapter.send(saying("One"))
        slack.inject("edit", "cut")
        with pytest.raises(Uncertain):
            await adapter.edit(sent, saying("One two", streaming))
        await adapter.edit(sent, last := saying("One two", False))
        assert slack.posted[0].versions == ["One", "One two"]
        await self.ended_as(slack, adapter, last)

    async def test_a_stream_goes_on_after_a_429(self, slack, adapter, saying):
        sent = await adapter.send(saying("One"))
        slack.inject("edit", 25)
        with pytest.raises(RateLimited):
            await adapter.edit(sent, saying("One two"))
        await adapter.edit(sent, saying("One two three"))
        assert (slack.posted[0].text, slack.posted[0].streaming) == ("One two three", True)

    async def test_a_stream_is_finished_after_a_restart(self, slack, adapter, saying):
        async with built(slack.config()) as earlier:
            sent = await earlier.send(saying("One"))
        await adapter.edit(sent, last := saying("One two", False))
        await self.ended_as(slack, adapter, last)

    async def test_a_workspace_without_streams_gets_edits(self, slack, adapter, saying):
        slack.streams = False
        sent = await adapter.send(saying("One"))
        await adapter.edit(sent, last := saying("One two", False))
        assert self.methods(slack) == ["startStream", "postMessage", "update"]
        await self.ended_as(slack, adapter, last)

    async def test_a_limited_start_is_posted_plainly_at_once(self, slack, adapter, saying):
        slack.inject("send", 45)
        sent = await adapter.send(saying("One"))
        await adapter.edit(sent, last := saying("One two", False))
        assert self.methods(slack) == ["startStream", "postMessage", "update"]
        await self.ended_as(slack, adapter, last)

    async def test_no_stream_is_tried_at_the_top_level_or_for_nobody(self, slack, adapter, saying):
        await adapter.send(saying("One", place=slack.room))
        await adapter.send(saying("One", asker=None))
        assert self.methods(slack) == ["postMessage", "postMessage"]

    async def test_the_start_of_a_stream_cannot_be_found(self, slack, adapter, saying):
        await adapter.send(saying("One"))
        with pytest.raises(Uncertain):
            await adapter.find(attempt(saying("One")))


class TestFiles(WithSlack):
    PAGE = File("page.html", "text/html", b"<p>" * 100_000)

    @pytest.fixture
    async def attachment(self, slack, adapter, sink):
        async with listening(adapter, sink):
            await slack.say(ANA, slack.dm(ANA), "", files=[self.PAGE])
            await until(lambda: sink.messages)
        return sink.messages[0].attachments[0]

    @pytest.fixture
    def upload(self, slack, tmp_path):
        (path := tmp_path / "stored").write_bytes(b"1,2")
        return Upload("k" * 24, slack.new_thread(), path, "sums.csv", "text/csv", "<!here> & all")

    async def test_a_file_comes_in_pieces_even_if_it_is_html(self, adapter, attachment):
        pieces = [piece async for piece in adapter.download(attachment)]
        assert len(pieces) > 1 and b"".join(pieces) == self.PAGE.data

    async def test_a_sign_in_page_is_not_taken_for_the_file(self, slack, adapter, attachment):
        slack.scopes.remove("files:read")
        with pytest.raises(Refused, match="files:read"):
            await anext(adapter.download(attachment))

    async def test_the_token_goes_to_no_other_server(self, adapter):
        async with Slack() as other:
            for handle in (f"{other.url}/files-pri/F1", ""):
                with pytest.raises(Refused, match="not a file that Slack holds"):
                    await anext(adapter.download(Attachment("doc", "text/plain", 1, handle)))
            assert other.calls == []

    async def test_an_upload_lands_in_its_thread_and_pings_nobody(self, slack, adapter, upload):
        sent = await adapter.upload(upload)
        (post,) = slack.seen(upload.place)
        assert (post.id, post.files) == (sent, [File("sums.csv", "text/csv", b"1,2")])
        assert (post.text, post.pinged) == ("&lt;!here&gt; &amp; all", set())

    @pytest.mark.parametrize(
        ("step", "error", "posts"), [("upload bytes", Unreachable, 0), ("upload", Uncertain, 1)]
    )
    async def test_only_an_uploads_last_step_leaves_doubt(
        self, slack, adapter, upload, step, error, posts
    ):
        slack.inject(step, "cut")
        with pytest.raises(error):
            await adapter.upload(upload)
        assert len(slack.posted) == posts
