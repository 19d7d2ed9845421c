"""Posts that pile up at one place, and ending what has not been delivered yet."""

import asyncio
import re

import pytest

from kt_adapters import AdapterError
from kt_engine.session.outputs import Output
from kt_engine.store.database import Statement
from kt_gateway.core.delivery import undelivered
from kt_gateway.db.addresses import address_of
from tests.emulators.discord import Discord
from tests.emulators.models import says
from tests.emulators.platform import Hold
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.gateway.running import submit
from tests.waiting import until
from tests.world import heard

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
with_threads = pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
LONG = "\n\n".join(f"part{number} " + "word " * 700 for number in range(30))


def alert(number):
    return f"alert{number}: the disk of a database server is nearly full, and still filling"


def alerts_in(texts):
    return [int(number) for number in re.findall(r"alert(\d+)", "\n".join(texts))]


async def paced(world):
    world.chat.now = world.clock.now
    if world.chat.type == "telegram":
        world.chat.enforce_rate_limits()
    await world.start(account={"pacing": True})


async def delivered(world):
    async def empty():
        return not await world.store.outbox.addresses() or world.clock.skip(1)

    await until(empty, timeout=60)


async def pile_up(world, texts, **options):
    """The texts wait behind a post whose send is held. Returns the hold."""
    world.chat.inject("send", hold := Hold())
    await submit(world, world.chat.room, text="first")
    await hold.reached.wait()
    for text in texts:
        await submit(world, world.chat.room, text=text, **options)
    return hold


@pytest.mark.slow
async def test_a_flood_mutes_no_one_and_loses_nothing(world, chat):
    await paced(world)
    for number in range(600):
        await submit(world, chat.room, text=alert(number), thread=True)
    # No time is skipped, so these answers are within what the posts left of the minute's rate.
    await chat.say(world.ben, chat.room, "there", mention=True)
    await world.shows(chat.room, "re there")
    await chat.command(world.ben, chat.room, "stop")
    await world.shows(chat.room, "Nothing is running")
    await delivered(world)
    assert alerts_in(chat.texts(chat.room)) == list(range(600))
    assert len(chat.posted) < 40


async def test_a_flood_in_one_topic_leaves_room_for_a_reply_in_another(world, chat):
    await paced(world)
    for number in range(30):
        await submit(world, chat.room, text=alert(number) + " word" * 700)
    await until(lambda: len(chat.posted) >= 14)
    assert await world.ask(world.ben, chat.new_thread(), "there", mention=True) == "re there"
    assert len(chat.seen(chat.room)) == 14


async def test_a_reply_overtakes_between_the_parts_of_a_post(world, chat):
    await world.start()
    chat.inject("send", None, hold := Hold())
    await submit(world, chat.room, text=LONG)
    await hold.reached.wait()
    await chat.say(world.ben, chat.room, "there", mention=True)
    address = address_of("telegram", chat.room)

    async def reply_waits():
        return await world.store.outbox.waiting(address) == 2

    await until(reply_waits)
    await world.command(world.owner, chat.dm(world.owner), "status")
    hold.release.set()
    await world.at_rest()
    assert chat.texts(chat.room)[2] == "re there"
    assert re.findall(r"part\d+", " ".join(chat.texts(chat.room))) == re.findall(r"part\d+", LONG)


@pytest.mark.slow
@everywhere
async def test_a_digest_that_a_crash_cut_off_is_not_repeated_unmarked(world, chat):
    await world.start()
    first = await pile_up(world, map(alert, range(15)))
    chat.inject("send", second := Hold())
    first.release.set()
    await second.reached.wait()
    for number in range(15, 30):
        await submit(world, chat.room, text=alert(number))
    await world.start()
    second.release.set()
    await delivered(world)
    unmarked = [text for text in chat.texts(chat.room) if "(possible repeat)" not in text]
    assert alerts_in(unmarked) == list(range(30))
    assert len(chat.posted) == (4 if chat.type == "telegram" else 3)


@with_threads
async def test_alerts_that_would_each_open_a_thread_are_combined(world, chat):
    await world.start()
    (await pile_up(world, map(alert, range(15)), thread=True)).release.set()
    await world.at_rest()
    assert len(chat.posted) == 2 and alerts_in(chat.texts(chat.room)) == list(range(15))


@with_threads
async def test_posts_for_open_threads_are_combined_each_in_its_own(world, chat):
    await world.start()
    threads = {}
    for name in "ab":
        await submit(world, chat.room, text=f"open {name}", session_name=name, shares_thread=True)
        threads[name] = world.answered_at((await world.shows(chat.room, f"open {name}")).id)
    hold = await pile_up(world, [])
    for number in range(30):
        name = "ab"[number % 2]
        await submit(world, chat.room, text=alert(number), session_name=name, shares_thread=True)
    hold.release.set()
    await world.at_rest()
    assert [alerts_in([text]) for text in chat.texts(threads["a"])] == [list(range(0, 30, 2))]
    assert [alerts_in([text]) for text in chat.texts(threads["b"])] == [list(range(1, 30, 2))]


async def test_a_post_that_stands_alone_keeps_its_place_among_its_sources(world, chat):
    await world.start()
    texts = [alert(number) + " word" * 900 * (number == 12) for number in range(25)]
    (await pile_up(world, texts)).release.set()
    await world.at_rest()
    assert alerts_in(chat.texts(chat.room)) == list(range(25)) and len(chat.posted) == 5


async def test_an_open_code_block_does_not_take_in_the_next_post(world, chat):
    await world.start()
    (await pile_up(world, ["```\ncut off", *(f"**b{n}**" for n in range(12))])).release.set()
    await world.at_rest()
    assert "b11" in chat.posted[1].text and "**" not in chat.posted[1].text


async def test_repeats_are_counted(world, chat):
    await world.start()
    hold, address = await pile_up(world, ["Disk is full"] * 40), address_of("telegram", chat.room)
    notices = [world.store.outbox.post(address, Output("It ran out of time."))] * 150
    await world.store.database.commit(*notices)
    hold.release.set()
    await world.at_rest()
    _, alerts, notice = chat.texts(chat.room)
    assert alerts.count("Disk is full") == 1 and "(40 times)" in alerts
    assert notice.count("ran out") == 1 and "(150 times)" in notice


async def test_the_chat_hears_of_the_latest_posts_of_a_digest(world, chat, model):
    await world.start()
    (await pile_up(world, map(alert, range(15)))).release.set()
    await world.at_rest()
    await world.ask(world.ben, chat.room, "why", mention=True)
    assert alerts_in([heard(model.requests[-1])]) == list(range(5, 15))


async def test_a_post_that_must_wait_is_not_tried_again_at_once(world, chat, monkeypatch):
    await world.start()
    tries = []

    async def down(message):
        tries.append(message)
        raise AdapterError("the link is down")

    monkeypatch.setattr(world.accounts["telegram"].adapter, "send", down)
    monkeypatch.setattr("kt_gateway.core.delivery.worker.backoff", lambda *_: 3600)
    await submit(world, chat.room, text="Disk is full")
    await until(lambda: tries)
    for _ in range(20):
        await world.store.database.commit(Statement("SELECT 1"))
    assert len(tries) == 1


async def refused_digest(world):
    hold = await pile_up(world, map(alert, range(12)))
    world.chat.inject("send", "refuse")
    hold.release.set()
    await world.at_rest()
    return await world.store.outbox.undelivered()


async def test_a_refused_digest_fails_each_run_and_is_retried_whole(world, chat):
    await world.start()
    rows = await refused_digest(world)
    assert [row.state for row in rows] == ["failed"] * 12
    failed = await world.store.database.query("SELECT 1 FROM runs WHERE status = 'failed'")
    assert len(failed) == 12
    assert await undelivered.discard(world.store, [rows[0].id]) == 1
    assert await undelivered.retry(world.store, [rows[5].id]) == 11
    await world.at_rest()
    assert alerts_in(chat.texts(chat.room)) == list(range(1, 12))
    assert not await world.store.outbox.undelivered()


async def test_what_is_discarded_while_in_hand_is_not_sent(world, chat):
    await world.start()
    chat.inject("send", hold := Hold())
    await submit(world, chat.room, text=LONG)
    await hold.reached.wait()
    await submit(world, chat.room, text="kept")
    long, _ = await world.store.outbox.undelivered()
    await undelivered.discard(world.store, [long.id])
    hold.release.set()
    await world.at_rest()
    assert [text.split()[0] for text in chat.texts(chat.room)] == ["part0", "kept"]
    errors = await world.store.database.query("SELECT error FROM runs WHERE status = 'failed'")
    assert errors == [("not delivered: discarded",)]


@pytest.mark.slow
async def test_the_command_line_discards_from_a_running_gateway(world, chat):
    world.configure()
    async with Process(world.folder) as gateway:
        chat.inject("send", 3600)
        await chat.say(world.ben, chat.room, "waits", mention=True)
        await until(lambda: any(call.kind == "send" for call in chat.calls))
        chat.inject("send", "refuse")
        await world.dm(world.ben, "fails")
        assert (await gateway.run("outbox", "discard", "99")).code == 2
        assert (await gateway.run("outbox", "discard")).code == 2
        for option in (f"--to=telegram:{chat.room.chat}", "--state=failed"):
            assert "1 discarded" in (await gateway.run("outbox", "discard", option)).output


@pytest.mark.parametrize("stopper", ["ben", "owner"])
async def test_stop_ends_the_rest_of_a_long_reply(world, chat, model, stopper):
    await paced(world)
    model.script(says(LONG))
    await chat.say(world.ben, chat.room, "go", mention=True)
    await until(lambda: len(chat.posted) == 20)
    await chat.command(getattr(world, stopper), chat.room, "stop")
    await world.command(world.owner, chat.dm(world.owner), "status")

    async def is_cut():
        return all(
            row.output.text != LONG.strip() for row in await world.store.outbox.undelivered()
        )

    await until(is_cut)
    await delivered(world)
    *parts, notice = chat.texts(chat.room)
    assert len(parts) <= 20 and "dropped the rest" in notice


async def test_no_one_else_can_stop_a_long_reply(world, chat, model):
    await world.start()
    model.script(says(LONG))
    chat.inject("send", None, hold := Hold())
    await chat.say(world.ben, chat.room, "go", mention=True)
    await hold.reached.wait()
    await chat.command(world.cleo, chat.room, "stop")

    async def is_answered():
        return len(await world.store.outbox.undelivered()) == 2

    await until(is_answered)
    hold.release.set()
    await world.at_rest()
    *_, last, refusal = chat.texts(chat.room)
    assert "part29" in last and "Only whoever asked" in refusal


async def test_a_reply_that_is_cut_leaves_no_unfinished_preview(world, chat, model):
    await world.start()
    model.script(says("a " * 2000 + "\n\n" + "b " * 500, more := asyncio.Event(), "\n\n" + LONG))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: len(chat.seen(dm)) == 2)
    chat.inject("edit", 600)
    more.set()

    async def waiting(count):
        return len(await world.store.outbox.undelivered()) == count

    await until(lambda: waiting(1))
    await chat.command(world.ben, dm, "stop")
    await until(lambda: waiting(2))
    await world.store.database.commit()  # The worker hears of a commit after it can be read.
    world.clock.skip(600)
    await delivered(world)
    kept, notice = chat.texts(dm)
    assert set(kept.split()) == {"a"} and "dropped the rest" in notice
