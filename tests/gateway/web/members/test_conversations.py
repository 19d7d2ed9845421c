"""The conversations of a browser chat: which messages are theirs, and who can reach them."""

import io
import re
import secrets
from pathlib import Path

from PIL import Image

from kt_engine.store.database import Statement
from kt_gateway import db
from tests.emulators.models import dead
from tests.waiting import until


def texts(hello):
    return [re.sub("<.*?>", "", entry["text"]) for entry in hello["entries"]]


def titles(hello):
    return {each["title"]: each["id"] for each in hello["state"]["conversations"]}


async def control(chat, text):
    """Sends a command as the page's own controls do."""
    frame = {"type": "say", "id": secrets.token_hex(16), "text": text, "visible": False}
    await chat.raw.send_json(frame)
    await chat.hears(frame["id"])


async def test_each_creature_of_a_chat_has_its_own_conversation_to_leave_and_resume(site):
    await site.start(route={"creature": ["worker", "other"]})
    chat = await (ana := await site.member("ana")).chat()
    for creature, word in (("worker", "one"), ("other", "two")):
        await chat.ask(f"{creature}, {word}", f"re {word}")
    for _ in range(2):
        await control(chat, "/new")
    hello = (await ana.chat()).hello
    assert texts(hello) == []
    await control(chat, f"/resume {titles(hello)['other, two']}")
    asked, answer = texts((await ana.chat()).hello)
    assert (asked, "re two" in answer) == ("other, two", True)


async def test_what_a_left_conversation_still_says_stays_in_it_and_is_deleted_with_it(site, model):
    await site.start()
    chat = await (ana := await site.member("ana")).chat()
    model.script(dead())
    await chat.say("Think")
    await until(lambda: model.active)
    await control(chat, "/new")
    late = (await chat.hears("Stopped"))["entry"]
    hello = (await ana.chat()).hello
    assert (texts(hello), titles(hello)) == ([], {"Think": late["conversation"]})
    store = site.world.store
    await store.database.commit(store.sessions.delete(late["conversation"]))
    assert await store.database.query("SELECT COUNT(*) FROM browser_messages") == [(0,)]


async def test_a_conversation_and_its_images_are_one_members_alone(site):
    await site.start()
    ana, ben = await site.member("ana"), await site.member("ben")
    Image.new("RGB", (3, 2)).save(picture := io.BytesIO(), "PNG")
    hers, his = await ana.chat(), await ben.chat()
    await ana.upload([("a.png", picture.getvalue())], "marzipan")
    await hers.hears("<p>re ")
    session = titles((await ana.chat()).hello)["marzipan"]
    page = (await ana.get(f"/sessions/{session}")).text
    image = re.search(r'src="\.\.(/sessions/[^"]+)"', page)[1].replace("&amp;", "&")
    assert [(await each.get(image)).status for each in (ana, ben)] == [200, 404]
    assert (await ana.get(f"{image}1")).status == 404
    assert "Continue in chat" in page
    assert "Continue" not in (await (await site.operator()).get(f"/sessions/{session}")).text
    await his.ask(f"/resume {session}", "no such conversation")
    assert "marzipan" not in str((await ben.chat()).hello)


async def test_the_upgrade_sorts_stored_messages_into_their_conversations(site):
    await site.start()
    chat = await (await site.operator()).chat()
    await chat.ask("one", "re one")
    await chat.ask("/btw why", "re why")
    await control(chat, "/new")
    await chat.ask("two", "re two")
    database, sql = site.world.store.database, "SELECT id, session FROM browser_messages"
    before = dict(await database.query(sql))
    [script] = Path(db.__file__).with_name("migrations").glob("*_browser_conversations.sql")
    updates = re.findall(r"UPDATE.*?;", script.read_text(), re.DOTALL)
    await database.commit(*map(Statement, ["UPDATE browser_messages SET session = NULL", *updates]))
    assert len(set(before.values())) == 2
    assert dict(await database.query(sql)) == before
