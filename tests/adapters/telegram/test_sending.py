"""What the gateway sends to Telegram, and what each failure is taken to mean."""

import asyncio
from dataclasses import replace

import pytest

from kt_adapters import (
    AdapterError,
    Button,
    ChatGone,
    ChatMoved,
    Chunk,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    Outgoing,
    Pings,
    Place,
    RateLimited,
    Refused,
    Setup,
    Span,
    Uncertain,
    Unreachable,
    Upload,
)
from kt_adapters.telegram import SPEC
from tests.emulators.platform import File, Hold
from tests.emulators.telegram import Refusal, Telegram
from tests.waiting import until

ANA = "1001"
DM = Place(ANA)


@pytest.fixture
async def telegram():
    async with Telegram() as emulator:
        yield emulator
    assert emulator.violations == []


@pytest.fixture
async def adapter(telegram, request):
    settings = telegram.config() | getattr(request, "param", {})
    adapter = SPEC.build(Setup(SPEC.settings(**settings)))
    yield adapter
    await adapter.close()


def message(text="hello", place=DM, spans=(), **details):
    return Outgoing("key", place, Chunk(text, f"plain {text}", spans), **details)


async def test_text_arrives_unchanged_with_its_formatting_beside_it(telegram, adapter):
    text = "😀 max_retry_count & 3 < 5 *+ guide x=1"
    spans = (Span("link", 30, 5, "https://example.com/a_b"), Span("pre", 36, 3, "python"))
    id_ = await adapter.send(message(text, spans=spans))
    [post] = telegram.seen(DM)
    assert (post.id, post.text) == (id_, text)
    assert post.entities == [
        {"type": "text_link", "offset": 30, "length": 5, "url": "https://example.com/a_b"},
        {"type": "pre", "offset": 36, "length": 3, "language": "python"},
    ]


@pytest.mark.slow
async def test_telegram_takes_all_that_the_dialect_makes(telegram, adapter):
    markdown = "**a😀** _b_ ~~c~~ `d` [e](https://example.com)\n\n> f\n\n```py\ng\n```\n\n" * 300
    for chunk in adapter.limits.dialect(markdown, adapter.limits.text, Pings()):
        await adapter.send(Outgoing("key", DM, chunk))
    assert "".join(telegram.texts(DM)).count("😀") == 300


async def test_a_plain_message_has_no_formatting(telegram, adapter):
    await adapter.send(message(spans=(Span("bold", 0, 5),), plain=True))
    assert [(post.text, post.entities) for post in telegram.posted] == [("plain hello", [])]


async def test_half_a_surrogate_pair_does_not_stop_a_reply(telegram, adapter):
    await adapter.send(message("cut \ud83d"))
    assert telegram.texts(DM) == ["cut ?"]


async def test_a_reply_is_sent_though_its_question_is_gone(telegram, adapter):
    question = await telegram.say(ANA, DM, "hello?")
    await adapter.send(message(reply_to=question))
    telegram.delete(question)
    await adapter.send(message(reply_to=question))
    assert [post.reply_to for post in telegram.posted] == [question, None]


async def test_a_hundred_chats_are_sent_to_at_once(telegram, adapter):
    holds = [Hold() for _ in range(100)]
    telegram.inject("send", *holds)
    places = [telegram.dm(str(5000 + n)) for n in range(100)]
    sends = asyncio.gather(*(adapter.send(message(place.chat, place)) for place in places))
    await until(lambda: len(telegram.posted) == 100)
    for hold in holds:
        hold.release.set()
    assert await sends == [telegram.seen(place)[0].id for place in places]


@pytest.mark.parametrize(
    ("fault", "kind", "posted"),
    [
        ("refuse", Refused, 0),
        ("markup", MarkupRefused, 0),
        (7, RateLimited, 0),
        (Refusal(401, "Unauthorized"), NeedsOperator, 0),
        (Refusal(400, "Bad Request: TOPIC_CLOSED"), Refused, 0),
        (Refusal(502, "Bad Gateway"), Uncertain, 0),
        ("cut", Uncertain, 1),
    ],
)
async def test_a_failed_send_is_classified_and_tried_once(telegram, adapter, fault, kind, posted):
    telegram.inject("send", None, fault)
    await adapter.send(message("so that the connection is a reused one", telegram.room))
    with pytest.raises(AdapterError) as caught:
        await adapter.send(message())
    assert type(caught.value) is kind
    assert (len(telegram.calls), len(telegram.seen(DM))) == (2, posted)


async def test_a_send_that_never_connected_is_known_not_to_have_left(telegram, adapter):
    await telegram.go_down()
    with pytest.raises(Unreachable, match="cannot connect"):
        await adapter.send(message())
    await telegram.come_back()
    await adapter.send(message())
    assert telegram.texts(DM) == ["hello"]


@pytest.mark.parametrize("adapter", [{"request_timeout": 1}], indirect=True)
async def test_a_send_that_gets_no_answer_may_have_been_posted(telegram, adapter):
    telegram.inject("send", Hold())
    with pytest.raises(Uncertain):
        await adapter.send(message())
    assert telegram.texts(DM) == ["hello"]


async def test_a_flood_is_told_how_long_to_wait(telegram, adapter):
    telegram.enforce_rate_limits()
    telegram.now = lambda: 1000.0
    for _ in range(adapter.limits.per_room.calls):
        await adapter.send(message(place=telegram.room))
    with pytest.raises(RateLimited) as caught:
        await adapter.send(message(place=telegram.room))
    assert caught.value.retry_after == 60
    telegram.now = lambda: 1060.0
    await adapter.send(message(place=telegram.room))


async def test_a_blocked_chat_an_unknown_one_and_a_deleted_topic_are_gone(telegram, adapter):
    topic = telegram.new_thread()
    telegram.delete_thread(topic)
    await telegram.block(ANA)
    for place in (DM, Place("999"), topic):
        with pytest.raises(ChatGone):
            await adapter.send(message(place=place))
    assert telegram.posted == []


async def test_a_topic_that_is_no_number_is_gone_too(telegram, adapter):
    with pytest.raises(ChatGone, match="support"):
        await adapter.send(message(place=Place(telegram.room.chat, "support")))


async def test_a_send_to_an_upgraded_group_learns_its_new_id(telegram, adapter):
    group = telegram.new_group()
    supergroup = telegram.migrate(group)
    with pytest.raises(ChatMoved) as caught:
        await adapter.send(message(place=group))
    assert caught.value.to == supergroup.chat


async def test_an_edit_replaces_text_and_buttons_and_may_be_repeated(telegram, adapter):
    buttons = tuple(Button(f"Choice {n}", f"/model {n}") for n in range(9))
    id_ = await adapter.send(message("Which?", buttons=buttons))
    [post] = telegram.posted
    assert post.buttons == {button.label: button.command for button in buttons}
    for _ in range(2):
        await adapter.edit(id_, message("Chosen."))
    assert (post.versions, post.buttons) == (["Which?", "Chosen."], {})


async def test_a_deleted_message_can_be_deleted_again_but_not_edited(telegram, adapter):
    id_ = await adapter.send(message())
    for _ in range(2):
        await adapter.delete(DM, id_)
    assert telegram.seen(DM) == []
    with pytest.raises(MessageGone):
        await adapter.edit(id_, message("more"))


async def test_typing_shows_in_its_topic_and_ends_by_itself(telegram, adapter):
    topic = telegram.new_thread()
    await adapter.typing(topic, True)
    await adapter.typing(topic, False)
    assert [(call.kind, call.place) for call in telegram.calls] == [("typing", topic)]


async def test_only_telegrams_own_reactions_are_sent(telegram, adapter):
    id_ = await telegram.say(ANA, DM, "thanks")
    await adapter.react(DM, id_, "❤\N{VARIATION SELECTOR-16}")
    with pytest.raises(Refused, match="no 🧀 reaction"):
        await adapter.react(DM, id_, "🧀")
    assert telegram.reactions == [(id_, "❤")]


@pytest.mark.parametrize(
    ("file", "as_photo"),
    [
        (File("chart.png", "image/png", b"\x89PNG a chart"), True),
        (File("broken.png", "image/png", b"no picture"), False),
        (File("huge.png", "image/png", b"\x89PNG" + bytes(11 * 2**20)), False),
        (File("Übersicht 1.csv", "text/csv", b"a,b"), False),
    ],
    ids=["photo", "refused photo", "huge photo", "document"],
)
async def test_a_file_goes_to_its_topic(telegram, adapter, tmp_path, file, as_photo):
    topic, path = telegram.new_thread(), tmp_path / "stored"
    path.write_bytes(file.data)
    id_ = await adapter.upload(Upload("key", topic, path, file.name, file.mime, "Here"))
    [post] = telegram.seen(topic)
    assert (post.id, post.text, post.as_photo) == (id_, "Here", as_photo)
    assert post.files == [file]


async def test_a_long_caption_is_shortened_and_a_lost_file_refused(telegram, adapter, tmp_path):
    upload = Upload("key", DM, tmp_path / "a.txt", "a\n.txt", "text/plain", "😀" * 600)
    upload.path.write_text("a")
    await adapter.upload(upload)
    assert telegram.texts(DM) == ["😀" * 511 + "…"]
    with pytest.raises(Refused, match="cannot read"):
        await adapter.upload(replace(upload, path=tmp_path / "missing"))


@pytest.mark.parametrize(
    ("bad", "kind"),
    [
        (message(" \n"), Refused),
        (message("😀" * 2049), Refused),
        (message(buttons=(Button("Go", "é" * 33),)), Refused),
        (message("hi", spans=(Span("bold", 1, 2),)), MarkupRefused),
        (message("😀", spans=(Span("bold", 0, 1),)), MarkupRefused),
        (message("hi", spans=(Span("link", 0, 2, "nowhere"),)), MarkupRefused),
        (message("a" * 101, spans=tuple(Span("bold", n, 1) for n in range(101))), MarkupRefused),
    ],
)
async def test_plain_text_is_suggested_only_where_it_would_help(telegram, adapter, bad, kind):
    with pytest.raises(Refused) as caught:
        await adapter.send(bad)
    assert type(caught.value) is kind
    assert telegram.violations.pop()
