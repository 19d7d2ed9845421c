"""The browser chat's adapter on its real transcript, with a socket client standing in for pages."""

import asyncio
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from aiohttp import WSMsgType, web
from aiohttp.test_utils import TestClient, TestServer

from kt_adapters import (
    Attempt,
    Button,
    ChatGone,
    Chunk,
    MessageGone,
    Outgoing,
    Place,
    Refused,
    Upload,
)
from kt_adapters.web import OPERATOR, WebAdapter
from kt_engine.store.migrate import migrate
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_gateway import db
from kt_gateway.db.transcript import StoredChatHistory
from tests.adapters.sink import RecordingSink, listening
from tests.waiting import until

DM = Place(OPERATOR)


class Page:
    def __init__(self, socket, hello):
        self.socket = socket
        self.hello = hello
        self.texts = texts(hello)

    async def say(self, text, id=None, thread=None):
        id = id or secrets.token_hex(16)
        await self.socket.send_json({"type": "say", "id": id, "text": text, "thread": thread})
        return id

    async def next(self, type):
        while (frame := await self.socket.receive_json())["type"] != type:
            pass
        return frame

    async def history(self, thread, before=None):
        await self.socket.send_json({"type": "earlier", "thread": thread, "before": before})
        return await self.next("earlier")

    async def so_far(self):
        """Every frame up to the answer to a question asked now."""
        await self.socket.send_json({"type": "earlier", "before": 0})
        frames = []
        while (frame := await self.socket.receive_json())["type"] != "earlier":
            frames.append(frame)
        return frames


@dataclass
class Chat:
    adapter: WebAdapter
    client: TestClient

    async def open(self):
        socket = await self.client.ws_connect("/chat/socket", max_msg_size=0)
        return Page(socket, await socket.receive_json())


@asynccontextmanager
async def serving(store):
    adapter = WebAdapter(StoredChatHistory(store), {"help": "List the commands"})
    app = web.Application()
    app.add_routes(adapter.routes())
    async with TestClient(TestServer(app)) as client:
        yield Chat(adapter, client)
        await adapter.close()


@pytest.fixture
async def store():
    store = await Store.open(await Sqlite.open(None))
    await migrate(store.database, "kt_gateway", Path(db.__file__).with_name("migrations"))
    yield store
    await store.database.close()


@pytest.fixture
async def chat(store):
    async with serving(store) as chat:
        yield chat


@pytest.fixture
async def sink(chat):
    async with listening(chat.adapter, sink := RecordingSink()):
        yield sink


def reply(text, place=DM, **fields):
    return Outgoing(secrets.token_hex(12), place, Chunk(text, f"plain {text}"), **fields)


def texts(page):
    return [entry["text"] for entry in page["entries"]]


async def ask_aside(chat, page):
    id = await page.say("/btw why?")
    await page.next("ack")
    return await chat.adapter.open_thread(OPERATOR, id, "btw: why?")


async def test_a_message_arrives_as_the_operators_dm_and_shows_in_every_tab(chat, sink):
    page, other = await chat.open(), await chat.open()
    id = await page.say("<b>hi</b>")
    assert (await page.next("ack"))["id"] == id
    [message] = sink.messages
    assert (message.id, message.text, message.author.id) == (id, "<b>hi</b>", OPERATOR)
    assert (message.place, message.private) == (DM, True)
    entry = (await other.next("entry"))["entry"]
    assert (entry["author"], entry["text"], entry["html"]) == ("operator", "<b>hi</b>", False)


async def test_a_message_is_acknowledged_only_once_the_gateway_has_it(chat, sink):
    sink.storing.clear()
    page = await chat.open()
    id = await page.say("hi")
    await page.next("entry")
    assert await page.so_far() == []
    sink.storing.set()
    assert (await page.next("ack"))["id"] == id


async def test_a_resent_message_is_acknowledged_again_and_shown_once(chat, sink):
    page = await chat.open()
    for _ in range(2):
        await page.say("hi", id="a" * 32)
        await page.next("ack")
    assert {message.id for message in sink.messages} == {"a" * 32}
    assert (await chat.open()).texts == ["hi"]


async def test_a_failure_to_store_ends_listen_and_loses_no_message(chat):
    sink, page = RecordingSink(), await chat.open()
    sink.error = OSError("disk full")
    await page.say("one")
    await page.say("two")
    with pytest.raises(OSError, match="disk full"):
        await chat.adapter.listen(sink)
    assert "ack" not in [frame["type"] for frame in await page.so_far()]
    sink.error = None
    async with listening(chat.adapter, sink):
        await until(lambda: len(sink.messages) == 2)
    assert [message.text for message in sink.messages] == ["one", "two"]


async def test_a_message_that_a_crash_cut_off_is_passed_on_with_no_page_open(store):
    sink = RecordingSink()
    sink.storing.clear()
    async with serving(store) as chat, listening(chat.adapter, sink):
        page = await chat.open()
        await page.say("hi")
        await page.next("entry")
    sink.storing.set()
    for _ in range(2):
        async with serving(store) as chat, listening(chat.adapter, sink):
            assert [message.text for message in sink.messages] == ["hi"]


async def test_messages_do_not_pile_up_without_end_while_nothing_listens(chat):
    page = await chat.open()
    ids = [await page.say("hi") for _ in range(101)]
    [error] = await page.so_far()
    assert error["id"] == ids[-1]
    assert "Too many" in error["reason"]


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (b"hello", "JSON"),
        (b"\xff\xfe\xfd", "JSON"),
        pytest.param(b"[" * 100_000, "JSON", id="deep"),
        (b"[]", "an object"),
        (b'{"type": "shout"}', "`say` or `earlier`"),
        (b'{"type": "say", "id": "short", "text": "hi"}', "32"),
        (b'{"type": "say", "id": "%s", "text": 5}' % (b"a" * 32), "`text`"),
        (b'{"type": "earlier", "before": 99999999999999999999}', "position"),
        (b'{"type": "earlier", "thread": 5}', "`thread`"),
        (b'{"type": "earlier", "thread": "\\ud83d"}', "`thread`"),
    ],
)
async def test_a_malformed_frame_is_explained_and_the_socket_lives_on(chat, sink, frame, reason):
    page = await chat.open()
    await page.socket.send_bytes(frame)
    assert reason in (await page.next("error"))["reason"]
    await page.say("hi")
    await page.next("ack")
    assert [message.text for message in sink.messages] == ["hi"]


async def test_blank_and_over_long_messages_are_refused_by_id(chat, sink):
    page = await chat.open()
    longest = "😀" * page.hello["longest"]
    for text, reason in [(" \n", "empty"), (longest + "!", "limit is 50,000")]:
        id = await page.say(text)
        error = await page.next("error")
        assert error["id"] == id
        assert reason in error["reason"]
    await page.say(longest)
    await page.next("ack")
    assert [message.text for message in sink.messages] == [longest]


async def test_characters_that_no_database_takes_are_replaced(chat, sink):
    page = await chat.open()
    await page.say("a\ud83db\0")
    await page.next("ack")
    assert sink.messages[0].text == "a\ufffdb\ufffd"


async def test_a_reply_sent_with_no_page_open_is_there_after_a_restart_once(chat, store):
    message = reply("<p>Ship?</p>", buttons=(Button("Yes", "/approve 1"),))
    attempt = Attempt(message.key, DM, message.chunk.text, False, 0, frozenset())
    assert await chat.adapter.find(attempt) is None
    sent = await chat.adapter.send(message)
    async with serving(store) as later:
        assert await later.adapter.find(attempt) == sent
        assert await later.adapter.send(message) == sent
        [entry] = (await later.open()).hello["entries"]
    assert (entry["author"], entry["text"], entry["html"]) == ("bot", "<p>Ship?</p>", True)
    assert entry["buttons"] == [{"label": "Yes", "command": "/approve 1"}]


async def test_a_plain_reply_is_not_markup(chat):
    await chat.adapter.send(reply("<i>", plain=True))
    [entry] = (await chat.open()).hello["entries"]
    assert (entry["text"], entry["html"]) == ("plain <i>", False)


async def test_there_is_no_other_chat_to_send_to(chat):
    with pytest.raises(ChatGone, match="operator"):
        await chat.adapter.send(reply("hi", Place("someone")))


async def test_a_preview_reaches_late_tabs_and_only_its_end_is_written(chat, store):
    sent = await chat.adapter.send(reply("a", streaming=True))
    await chat.adapter.send(reply("next"))
    await chat.adapter.edit(sent, reply("ab", streaming=True))
    page = await chat.open()
    assert page.texts == ["ab", "next"]
    assert [entry["streaming"] for entry in page.hello["entries"]] == [True, False]
    assert (await StoredChatHistory(store).get(sent)).text == "a"

    await chat.adapter.edit(sent, reply("abc"))
    entry = (await page.next("entry"))["entry"]
    assert (entry["id"], entry["text"], entry["streaming"]) == (sent, "abc", False)
    async with serving(store) as later:
        assert (await later.open()).texts == ["abc", "next"]


async def test_a_deleted_message_leaves_every_tab_and_cannot_be_edited(chat):
    sent = await chat.adapter.send(reply("a", streaming=True))
    page = await chat.open()
    for _ in range(2):
        await chat.adapter.delete(DM, sent)
    assert (await page.next("removed"))["id"] == sent
    assert (await chat.open()).texts == []
    with pytest.raises(MessageGone):
        await chat.adapter.edit(sent, reply("ab", streaming=True))


async def test_a_long_history_comes_in_pages(chat):
    for number in range(70):
        await chat.adapter.send(reply(str(number)))
    page = await chat.open()
    assert (page.texts, page.hello["more"]) == ([str(n) for n in range(20, 70)], True)
    await page.socket.send_json({"type": "earlier", "before": page.hello["entries"][0]["position"]})
    earlier = await page.next("earlier")
    assert [entry["text"] for entry in earlier["entries"]] == [str(n) for n in range(20)]
    assert not earlier["more"]


async def test_typing_shows_in_a_tab_that_opens_meanwhile(chat):
    await chat.adapter.typing(DM, True)
    page = await chat.open()
    assert page.hello["typing"] > 0
    await chat.adapter.typing(DM, False)
    assert (await page.next("typing"))["seconds"] == 0
    assert (await chat.open()).hello["typing"] == 0


async def test_a_stalled_tab_holds_up_nobody_and_skips_what_it_missed(chat):
    stalled, reading = await chat.open(), await chat.open()
    sent = await chat.adapter.send(reply("", streaming=True))
    await reading.next("entry")
    for _ in range(400):  # far more than the sockets' buffers hold
        await chat.adapter.edit(sent, reply("x" * 100_000, streaming=True))
        await reading.next("entry")
    await chat.adapter.edit(sent, reply("done"))
    assert (await reading.next("entry"))["entry"]["text"] == "done"
    previews = 0
    while (await stalled.next("entry"))["entry"]["text"] != "done":
        previews += 1
    assert previews < 400


async def test_a_tab_that_falls_far_behind_is_dropped(chat):
    page = await chat.open()
    await asyncio.gather(*(chat.adapter.send(reply("x")) for _ in range(600)))
    assert (await page.socket.receive()).type is WSMsgType.CLOSED


async def test_closing_ends_sockets_and_keeps_no_new_one(chat):
    page = await chat.open()
    await chat.adapter.close()
    late = await chat.client.ws_connect("/chat/socket")
    for socket in (page.socket, late):
        assert (await socket.receive()).type is WSMsgType.CLOSED


async def test_a_file_is_kept_as_it_was_sent_and_is_only_ever_an_attachment(chat, tmp_path):
    path = tmp_path / "page.html"
    path.write_bytes(content := b"<h1>\xff\0")
    upload = Upload("f" * 24, DM, path, 'é "x"\r\n.html', "text/html", "A <page>")
    sent = await chat.adapter.upload(upload)
    path.write_bytes(b"something else")
    assert await chat.adapter.upload(upload) == sent

    [entry] = (await chat.open()).hello["entries"]
    assert (entry["text"], entry["html"], entry["file"]["size"]) == ("A <page>", False, 6)
    response = await chat.client.get(f"/chat/files/{sent}")
    assert await response.read() == content
    assert response.content_type == "application/octet-stream"
    assert response.content_disposition.type == "attachment"
    assert response.content_disposition.filename == upload.name


async def test_a_file_that_has_gone_is_refused(chat, tmp_path):
    with pytest.raises(Refused, match=r"cannot read a\.txt"):
        await chat.adapter.upload(Upload("f" * 24, DM, tmp_path / "gone", "a.txt", "text/plain"))


async def test_only_sent_files_and_the_pages_own_can_be_fetched(chat):
    text = await chat.adapter.send(reply("no file"))
    for path in (f"files/{text}", "files/..%2Fadapter.py", f"files/{text}/0"):
        assert (await chat.client.get(f"/chat/{path}")).status == 404
    assert (await chat.client.get("/chat-static/..%2Fadapter.py")).status == 404
    assert (await chat.client.get("/chat-static/chat.js")).content_type == "text/javascript"


async def test_a_side_thread_is_kept_apart_and_goes_on_after_a_restart(chat, sink, store):
    page = await chat.open()
    side = await ask_aside(chat, page)
    root = (await page.next("entry"))["entry"]
    assert (side, root["has_thread"]) == (Place(OPERATOR, root["id"]), True)
    await chat.adapter.send(reply("because", side))
    assert (await page.next("entry"))["entry"]["thread"] == side.thread

    async with serving(store) as later, listening(later.adapter, sink):
        assert await later.adapter.open_thread(OPERATOR, root["id"], "again") == side
        page = await later.open()
        await page.say("and then?", thread=side.thread)
        await page.next("ack")
        thread = await page.history(side.thread)
        [root] = (await later.open()).hello["entries"]
    assert [message.place for message in sink.messages] == [DM, side]
    assert texts(thread) == ["because", "and then?"]
    assert root["thread_end"] == thread["entries"][-1]["position"]


async def test_a_thread_that_was_never_opened_is_refused(chat, sink):
    page = await chat.open()
    unopened = await page.say("no thread under this")
    await page.next("ack")
    for thread in (unopened, "f" * 32):
        id = await page.say("hi", thread=thread)
        assert (await page.next("error"))["id"] == id
        await page.socket.send_json({"type": "earlier", "thread": thread})
        assert "no such side thread" in (await page.next("error"))["reason"]
        with pytest.raises(ChatGone, match="no thread"):
            await chat.adapter.send(reply("hi", Place(OPERATOR, thread)))
    assert [message.id for message in sink.messages] == [unopened]


async def test_a_thread_opens_only_under_a_message_of_the_main_chat(chat, sink):
    side = await ask_aside(chat, await chat.open())
    inner = await chat.adapter.send(reply("because", side))
    for where, under in [(OPERATOR, inner), (OPERATOR, "f" * 32), ("someone", side.thread)]:
        with pytest.raises(Refused, match="main browser chat"):
            await chat.adapter.open_thread(where, under, "title")


async def test_a_thread_and_the_main_chat_are_paged_each_by_itself(chat, sink):
    side = await ask_aside(chat, await chat.open())
    for number in range(60):
        await chat.adapter.send(reply(f"main {number}"))
        await chat.adapter.send(reply(f"side {number}", side))
    page = await chat.open()
    for thread, start, name in [(None, ["/btw why?"], "main"), (side.thread, [], "side")]:
        last = await page.history(thread)
        first = await page.history(thread, last["entries"][0]["position"])
        assert texts(first) + texts(last) == start + [f"{name} {n}" for n in range(60)]
        assert (first["more"], last["more"]) == (False, True)


async def test_typing_previews_and_files_stay_in_their_thread(chat, sink, tmp_path):
    page = await chat.open()
    one, two = await ask_aside(chat, page), await ask_aside(chat, page)
    for place, active in [(one, True), (two, True), (two, False)]:
        await chat.adapter.typing(place, active)
    typing = {f["thread"]: f["seconds"] > 0 for f in await page.so_far() if f["type"] == "typing"}
    assert typing == {one.thread: True, two.thread: False}
    sent = await chat.adapter.send(reply("a", one, streaming=True))
    await chat.adapter.edit(sent, reply("ab", one, streaming=True))
    (path := tmp_path / "a.txt").touch()
    await chat.adapter.upload(Upload("f" * 24, two, path, "a.txt", "text/plain", "A file"))

    late = await chat.open()
    pages = [await late.history(place.thread) for place in (DM, one, two)]
    assert [texts(page) for page in pages] == [["/btw why?"] * 2, ["ab"], ["A file"]]
    assert [page["typing"] > 0 for page in pages] == [False, True, False]


async def test_a_side_message_that_a_crash_cut_off_is_passed_on_in_its_thread(store):
    sink = RecordingSink()
    async with serving(store) as chat, listening(chat.adapter, sink):
        side = await ask_aside(chat, await chat.open())
        sink.storing.clear()
        page = await chat.open()
        await page.say("and then?", thread=side.thread)
        await page.next("entry")
    sink.storing.set()
    async with serving(store) as chat, listening(chat.adapter, sink):
        assert [message.place for message in sink.messages] == [DM, side]
