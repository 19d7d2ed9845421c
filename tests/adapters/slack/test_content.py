"""All that a Slack message holds reaches the gateway, as text, a file or a note."""

import pytest

from kt_adapters import Author
from tests.adapters.sink import listening
from tests.adapters.slack.helpers import ANA, BEN, WithSlack
from tests.emulators.platform import File
from tests.emulators.slack.workspace import BOT
from tests.waiting import until

PLAN = File("plan.pdf", "application/pdf", b"%PDF")
VIA_APP = {"bot_id": "B0RELAY", "app_id": "A0RELAY", "bot_profile": {"name": "Relay"}}


def section(*elements):
    parts = [{"type": "text", "text": each} if isinstance(each, str) else each for each in elements]
    return {"type": "rich_text_section", "elements": parts}


def rich(*sections):
    return {"type": "rich_text", "elements": list(sections)}


def raw(text):
    return {"type": "raw_text", "text": text}


def plain(text):
    return {"type": "plain_text", "text": text}


def share(author, text, **fields):
    return {"is_share": True, "author_name": author, "text": text, "ts": "1700000000.1", **fields}


TABLE = {
    "type": "table",
    "rows": [
        [raw("Name"), raw("Paid"), raw("Owes")],
        [rich(section("Ana ", "<A|B>")), {"type": "raw_number", "value": 70}, raw("")],
        [raw("Ben"), None, raw("70")],
    ],
}
ROWS = "| Name | Paid | Owes |\n| Ana <A\\|B> | 70 |  |\n| Ben |  | 70 |"
WRITTEN = "written 2023-11-14 22:13 UTC"


class TestContent(WithSlack):
    @pytest.fixture
    async def hear(self, slack, adapter, sink):
        async def hear(user=ANA, **body):
            before = len(sink.messages)
            await slack.write(slack.dm(ANA), user=user, **body)
            await until(lambda: not slack.events.unacked)
            return next(iter(sink.messages[before:]), None)

        async with listening(adapter, sink):
            yield hear

    async def test_a_pasted_table_keeps_its_cells(self, hear):
        pasted = {"id": 1, "fallback": "[no preview available]", "blocks": [TABLE]}
        message = await hear(text="who owes?", attachments=[pasted])
        assert message.text == f"who owes?\n{ROWS}"

    async def test_rich_text_is_read_once_and_only_adds_what_text_lacks(self, hear):
        blocks = [rich(section("ask ", {"type": "user", "user_id": BEN}, " now"))]
        assert (await hear(text=f"_ask_ <@{BEN}> now", blocks=blocks)).text == (
            "_ask_ @Ben (U0BEN) now"
        )
        assert (await hear(text="Reminder", blocks=blocks)).text == (
            "Reminder\nask @Ben (U0BEN) now"
        )

    @pytest.mark.parametrize(
        ("block", "text"),
        [
            (
                rich(
                    {"type": "rich_text_list", "style": "ordered", "elements": [section("a")] * 2}
                ),
                "1. a\n2. a",
            ),
            (rich(section("a") | {"type": "rich_text_quote"}), "> a"),
            (rich(section("a < b") | {"type": "rich_text_preformatted"}), "```\na < b\n```"),
            (
                rich(
                    section(
                        {"type": "emoji", "name": "tada"},
                        {"type": "channel", "channel_id": "C1"},
                        {"type": "link", "url": "https://a.example", "text": "a"},
                        {"type": "scent", "name": "pine"},
                    )
                ),
                ':tada:#C1[a](https://a.example)[Scent: {"name": "pine"}]',
            ),
            (
                {"type": "image", "alt_text": "CPU", "image_url": "https://a.example/c.png"},
                '[Image: {"alt_text": "CPU", "image_url": "https://a.example/c.png"}]',
            ),
            (
                {"type": "actions", "elements": [{"type": "button", "text": plain("Ack")}]},
                '[Button: "Ack"]',
            ),
            (
                {"type": "hologram", "block_id": "b", "layers": [plain("deep")]},
                '[Hologram: {"layers": [{"text": "deep"}]}]',
            ),
        ],
    )
    async def test_a_block_is_text_or_a_note(self, hear, block, text):
        assert (await hear(text="", blocks=[block])).text == text

    async def test_every_share_is_read_whole_with_its_date(self, hear):
        first = share("Ben", "sums", message_blocks=[{"message": {"blocks": [TABLE]}}])
        second = share("Cho", "", attachments=[{"title": "Disk full"}])
        message = await hear(text="see", attachments=[first, second])
        assert message.quote.text == f"[Forwarded from Ben, {WRITTEN}]\nsums\n{ROWS}"
        assert message.text == f"see\n[Forwarded from Cho, {WRITTEN}]\n> Disk full"

    async def test_a_link_preview_is_read_and_addresses_nobody(self, slack, hear):
        preview = {"from_url": "https://a.example", "title": "Bug", "text": f"<@{slack.bot_id}>"}
        message = await hear(text="see", attachments=[preview])
        assert message.text == "see\n[Link preview]\n> Bug\n> @kt (U0KT)"
        assert not message.addressed

    async def test_an_unknown_subtype_field_or_attachment_is_a_note(self, hear):
        assert (await hear(subtype="poll", text="Lunch?", options=["yes"])).text == (
            '[Poll: {"options": ["yes"]}]\nLunch?'
        )
        assert (await hear(text="", scent="pine")).text == '[Message: {"scent": "pine"}]'
        assert (await hear(attachments=[{"scent": "pine"}])).text == (
            '[Attachment: {"scent": "pine"}]'
        )

    async def test_a_slack_connect_file_is_looked_up(self, slack, adapter, hear):
        [file] = (await hear(text="", files=[slack.connect_file(PLAN)])).attachments
        assert (file.name, file.mime, file.size) == ("plan.pdf", "application/pdf", 4)
        assert [piece async for piece in adapter.download(file)] == [PLAN.data]

    async def test_a_file_that_cannot_be_had_is_a_note(self, slack, hear):
        slack.inject("files.info", "access_denied")
        files = [slack.connect_file(PLAN), {"id": "F1", "mode": "tombstone"}]
        message = await hear(text="", files=files)
        assert (message.attachments, message.text.count("[A file that")) == ((), 2)

    async def test_a_person_who_posts_through_an_app_is_a_person(self, hear):
        assert (await hear(text="hi", **VIA_APP)).author == Author(ANA, "Ana")

    async def test_a_bot_is_not_taken_for_a_person(self, slack, hear):
        slack.workspace.bot_users.add(BEN)
        assert (await hear(BEN, text="hi", **VIA_APP)).author == Author(BEN, "Relay", is_bot=True)
        assert (await hear(text="hi", subtype="bot_message", **VIA_APP)).author.is_bot
        slack.inject("users.info", "internal_error")
        assert (await hear(text="hi", **VIA_APP)).author.is_bot
        assert await hear(text="hi", bot_id=BOT) is None
