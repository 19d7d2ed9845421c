import asyncio
import re

import pytest

from kt_adapters import Limits, Place, Rate, RateLimited
from kt_engine.session.outputs import Output
from kt_engine.session.silence import MARKER, without_marker
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_gateway.core.delivery.dispatcher import _OutletWorkers
from kt_gateway.core.delivery.outlet import Pacer
from kt_gateway.db.addresses import address_of
from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, fails, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.samples import picture
from tests.waiting import SkippingClock, tasks_running, until


def made(chat, kind):
    return [call for call in chat.calls if call.kind == kind]


async def test_a_quick_reply_is_one_send_and_no_edit(world, chat, model):
    await world.start()
    model.script(says("All ", "at ", "once."))
    await world.dm(world.ben, "go")
    assert [post.versions for post in chat.posted] == [["All at once."]]


async def test_a_preview_that_is_already_complete_is_not_sent_again(world, chat, model):
    await world.start()
    model.script(says("Short.", hold := asyncio.Event()))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: chat.seen(dm))
    await world.clock.skip_until(lambda: len(made(chat, "typing")) > 3)
    assert not made(chat, "edit")
    hold.set()
    await world.settled()
    assert [post.versions for post in chat.seen(dm)] == [["Short."]]


@pytest.mark.parametrize("text", [MARKER, f"All quiet.\n\n**{MARKER}**", f"All quiet. {MARKER}."])
def test_no_part_of_the_marker_shows_at_any_point(text):
    for size in range(len(text) + 1):
        assert "All quiet.".startswith(without_marker(text[:size], finished=False))
    assert without_marker(text, finished=True) in ("", "All quiet.")


def test_text_that_only_resembles_the_marker_is_kept():
    assert without_marker("a[SIZE] and `b` [S", finished=True) == "a[SIZE] and `b` [S"
    for text in ("[SILENT](https://a.example)", "a [silent] film", "```\nx = [SILENT]\n```"):
        assert without_marker(text, finished=True) == text


async def test_a_silent_turn_leaves_nothing_behind(world, chat, model):
    await world.start()
    model.script(says("[SIL", hold := asyncio.Event(), "ENT]"), world.work.call, says(MARKER))
    await chat.say(world.ben, dm := chat.dm(world.ben), "one")
    await world.clock.skip_until(lambda: len(made(chat, "typing")) > 1)
    hold.set()
    await world.settled()
    assert not chat.seen(dm)
    await chat.say(world.ben, dm, "two")
    await world.clock.skip_until(lambda: chat.seen(dm))
    world.work.finish()
    await world.settled()
    assert not chat.seen(dm)


@pytest.mark.parametrize("ending", [says(MARKER), fails(400), dead()])
async def test_typing_ends_with_the_turn(world, chat, model, ending):
    await world.start()
    model.script(says(hold := asyncio.Event()) + ending)
    model.respond = lambda request: fails(400)
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: made(chat, "typing"))
    assert tasks_running(_OutletWorkers._run)
    hold.set()
    await chat.say(world.ben, dm, "/stop")
    await world.settled()
    await until(lambda: not tasks_running(_OutletWorkers._run))


async def test_a_deleted_preview_does_not_take_the_reply_with_it(world, chat, model):
    await world.start()
    model.script(says("Half", hold := asyncio.Event(), " and half."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    [preview] = await world.clock.skip_until(lambda: chat.seen(dm))
    chat.delete(preview.id)
    hold.set()
    await world.shows(dm, "Half and half.")


async def test_a_start_sends_nothing_that_was_sent_refused_or_is_stale(world, chat):
    await world.start()
    await world.dm(world.ben, "sent")
    chat.inject("send", "refuse")
    await world.dm(world.ben, "refused")
    await world.settled()
    # This store wakes no one, so the rows stay for the next start.
    outbox, dm = Store(world.store.database, world.clock).outbox, chat.dm(world.ben)
    await world.store.database.commit(
        outbox.post(address_of("telegram", dm), Output("stale")),
        outbox.post(address_of("removed", dm), Output("homeless")),
    )
    await world.stop()
    before = chat.texts(dm)
    world.clock.skip(6 * 86400)
    await world.start()
    await world.settled()
    rows = await world.store.outbox.undelivered()
    assert [(row.output.text, row.state) for row in rows] == [
        ("re refused", "failed"),
        ("stale", "expired"),
        ("homeless", "failed"),
    ]
    assert all(row.reason for row in rows) and chat.texts(dm) == before


async def test_sends_that_are_never_confirmed_end_in_a_record_not_a_run_of_copies(world, chat):
    await world.start()
    chat.inject("send", *["cut"] * 3)
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: len(chat.seen(dm)) == 4)
    assert chat.texts(dm)[:3] == ["re go", *["re go\n\n(possible repeat)"] * 2]
    assert "may not have reached you" in chat.texts(dm)[3]
    await world.settled()
    [row] = await world.store.outbox.undelivered()
    assert row.state == "failed" and "may have arrived" in row.reason


@pytest.mark.slow
@pytest.mark.parametrize(("crashes", "shown"), [(3, "re go\n\n(possible repeat)"), (10, "outbox")])
async def test_a_send_that_crashes_cut_off_is_made_again_but_not_for_ever(
    world, chat, crashes, shown
):
    await world.start()
    chat.inject("send", "hang")
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await until(lambda: made(chat, "send"))
    await world.store.database.commit(Statement("UPDATE sent_parts SET tries = ?", [crashes]))
    await world.start()
    await world.shows(dm, shown)
    await world.settled()
    assert len(chat.seen(dm)) == 1


async def test_a_send_that_never_left_is_not_marked_and_delivered_parts_are_not_resent(
    world, chat, model
):
    await world.start()
    model.script(says("a " * 2000 + "\n\n" + "b " * 2000))
    chat.inject("send", None, 30)
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await until(lambda: len(made(chat, "send")) == 2)
    await world.start()
    await world.shows(dm, "b b")
    assert [set(text.split()) for text in chat.texts(dm)] == [{"a"}, {"b"}]


@pytest.mark.slow
async def test_pacing_keeps_within_the_platforms_rates(world, chat, model):
    chat.now = world.clock.now
    chat.enforce_rate_limits()
    await world.start(account={"pacing": True, "allow": "*"})
    model.script(says("\n\n".join(["word " * 800] * 25)))
    await chat.say(world.ben, chat.room, "go", mention=True)
    await until(lambda: model.requests)
    for user in range(4000, 4040):
        await chat.say(str(user), chat.dm(user), "hi")
    await world.clock.skip_until(lambda: len(chat.posted) == 65, step=0.05)
    assert len(made(chat, "send")) == 65
    assert made(chat, "send")[-1].at - made(chat, "send")[0].at >= 60


async def test_a_tools_files_are_sent_or_said_to_be_too_large(world, chat, model, monkeypatch):
    await world.start()
    adapter = world.accounts["telegram"].adapter
    monkeypatch.setattr(adapter, "limits", type(adapter.limits)(text=4096, upload=2**10))
    image = calls("report", name="a.png", mime="image/png", hex=picture().data.hex())
    model.script(image, calls("report", name="b.bin", mime="x/y", hex="00" * 2000), says("Done."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.shows(dm, "Done.")
    photo, notice, _ = chat.seen(dm)
    assert photo.files[0].data == picture().data and re.search(r"b\.bin.*limit", notice.text)


async def test_each_sent_message_is_stored_with_its_session(world, chat):
    await world.start()
    await world.dm(world.ben, "go")
    await world.settled()
    sql = "SELECT message FROM sent_parts JOIN bindings USING (session)"
    assert await world.store.database.query(sql) == [(chat.posted[0].id,)]


@pytest.mark.slow
async def test_a_stop_that_races_the_last_commit_strands_no_reply(world, chat, model):
    await world.start(account={"allow": "*"})
    for user in map(str, range(5000, 5040)):
        model.script(says(hold := asyncio.Event(), "answer"))
        await chat.say(user, dm := chat.dm(user), "go")
        await until(lambda: model.active)
        await chat.say(user, dm, "/stop")
        await asyncio.sleep(int(user) % 10 / 2000)
        hold.set()
        await until(lambda: re.search("answer|Stopped", "".join(chat.texts(dm))))
        await until(lambda: not model.active)


async def test_previews_that_are_never_confirmed_do_not_use_up_the_replys_tries(world, chat, model):
    await world.start()
    chat.inject("send", "cut")
    model.script(world.work.call, says("Done."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: made(chat, "send"))
    typed = len(made(chat, "typing"))
    await world.clock.skip_until(lambda: len(made(chat, "typing")) > typed + 5)
    assert len(made(chat, "send")) == 1
    world.work.finish()
    await world.shows(dm, "Done.")


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_preview_that_cannot_be_finished_is_replaced(world, chat, model):
    await world.start()
    model.script(says("Pay", hold := asyncio.Event(), " only after checking."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: chat.seen(dm))
    chat.inject("edit", "refuse")
    hold.set()
    await world.shows(dm, "checking")
    assert chat.texts(dm) == ["Pay only after checking."]


async def test_replacing_the_first_part_of_a_preview_keeps_the_parts_in_order(world, chat, model):
    await world.start()
    model.script(says("a " * 2000 + "\n\n" + "b " * 2000, hold := asyncio.Event(), "end"))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: len(chat.seen(dm)) == 2)
    chat.delete(chat.seen(dm)[0].id)
    hold.set()
    await world.shows(dm, "end")
    await world.settled()  # that may have been a last preview
    assert [text[0] for text in chat.texts(dm)] == ["a", "b"]


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_a_ping_comes_in_a_new_message_since_an_edit_notifies_no_one(world, chat, model):
    await world.start(route={"may_ping": "role:77"})
    model.script(says("Calling", hold := asyncio.Event(), " <@&77>"))
    await chat.say(world.ben, thread := chat.new_thread(), "help", mention=True)
    await world.clock.skip_until(lambda: chat.seen(thread))
    hold.set()
    await world.settled()
    assert ["role:77" in post.pinged for post in chat.posted if post.place == thread] == [
        False,
        True,
    ]
    assert [post.versions for post in chat.seen(thread)] == [["Calling <@&77>"]]
    assert "<@&77>" in model.requests[0].messages[0][1]


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_a_429_on_looking_for_a_send_is_waited_out_by_that_thread_alone(
    world, chat, monkeypatch
):
    await world.start()
    adapter, asked = world.accounts["discord"].adapter, []
    find = adapter.find

    async def limited(attempt):
        asked.append(world.clock.now())
        if len(asked) == 1:
            raise RateLimited(250)
        return await find(attempt)

    monkeypatch.setattr(adapter, "find", limited)
    chat.inject("send", "cut")
    await world.ask(world.ben, chat.new_thread(), "one", mention=True)
    await world.clock.skip_until(lambda: asked)
    assert await world.ask(world.ben, chat.new_thread(), "two", mention=True) == "re two"
    await world.clock.skip_until(lambda: asked[1:], step=20)
    assert asked[1] - asked[0] >= 250


class StillClock(SkippingClock):
    def now(self):
        return 1000 + self.skipped


@pytest.mark.parametrize(("pacing", "signs"), [(True, 21), (False, 50)])
def test_a_thousand_turns_at_work_leave_room_for_replies(pacing, signs):
    pacer = Pacer(Limits(text=100, overall=Rate(30, 1)), clock := StillClock(), enabled=pacing)
    chats = [Place(str(number)) for number in range(1000)]
    assert sum(map(pacer.allow_typing, chats)) == signs
    assert not pacer.allow_preview(chats[-1], private=True)
    clock.skip(1)
    assert pacer.allow_preview(chats[-1], private=True)
