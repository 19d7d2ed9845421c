"""What holds on every platform, through its real SDK."""

import asyncio
import re

import pytest

from kt_adapters import FindsSends
from kt_engine.session.parties import Principal
from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, says
from tests.emulators.platform import File, Hold
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.gateway.chat import rooms
from tests.gateway.running import submit
from tests.samples import picture
from tests.waiting import until
from tests.world import heard

pytestmark = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)


async def test_a_dm_is_answered_once_and_no_other_person_hears_of_it(world, chat, model):
    await world.start()
    assert await world.dm(world.ben, "my locker is 318") == "re 318"
    assert await world.dm(world.cleo, "hello") == "re hello"
    assert await world.dm(world.ben, "again") == "re again"
    assert ["locker" in heard(request) for request in model.requests] == [True, False, True]
    assert chat.texts(chat.dm(world.ben)) == ["re 318", "re again"]


async def test_in_a_room_a_mention_is_answered_and_chatter_is_not(world, chat, model):
    await world.start()
    await chat.say(world.ben, chat.room, "just chatting")
    place = world.answered_at(await chat.say(world.ben, chat.room, "hello", mention=True))
    answer = await world.shows(place, "re hello")
    await chat.say(world.cleo, place, "more", reply_to=answer.id)
    await world.shows(place, "re more")
    assert len(model.requests) == 2 and "chatting" not in heard(model.requests[1])
    first, _, second = (text.split("\n")[-1] for _, text in model.requests[1].messages)
    assert f"id {world.ben}," in first and f"id {world.cleo}," in second


async def test_two_threads_have_their_own_histories_stops_and_outputs(world, chat, model):
    await world.start()
    one, two = chat.new_thread(), chat.new_thread()
    model.script(world.work.call)
    await chat.say(world.ben, one, "apples", mention=True)
    await world.work.begun()
    model.script(calls("report", name="a.txt", mime="text/plain", hex="61"), says("Sent."))
    await chat.say(world.ben, two, "pears", mention=True)
    await world.shows(two, "Sent.")
    assert "Nothing is running" in await world.command(world.ben, two, "stop")
    await chat.command(world.ben, one, "stop")
    await world.shows(one, "Stopped.")
    assert "apples" not in heard(model.requests[-1])
    assert [file.data for post in chat.seen(two) for file in post.files] == [b"a"]
    assert {post.place for post in chat.posted} == {one, two}


async def test_a_long_reply_is_split_and_nothing_of_it_is_lost(world, chat, model):
    await world.start()
    lines = [f"line_{n} = '{'😀' * 20}'" for n in range(250)]
    model.script(says("Here:\n```python\n" + "\n".join(lines) + "\n```\nThe end"))
    await chat.say(world.ben, dm := chat.dm(world.ben), "code")
    await world.shows(dm, "The end")
    assert len(chat.texts(dm)) > 2
    assert re.findall(r"line_\d+ = '.*'", "\n".join(chat.texts(dm))) == lines


@pytest.mark.slow
async def test_a_stream_waits_out_a_429_and_ends_with_the_whole_text_once(world, chat, model):
    chat.now = world.clock.now
    await world.start()
    words = [f"word{n}" for n in range(900)]
    holds = [asyncio.Event() for _ in range(3)]
    parts = [" ".join(words[a:b]) + " " for a, b in [(0, 5), (5, 10), (10, 15), (15, 900)]]
    model.script(says(parts[0], holds[0], parts[1], holds[1], parts[2], holds[2], parts[3]))
    chat.inject("edit", None, 25)
    await chat.say(world.ben, place := chat.new_thread(), "go", mention=True)

    def edits():
        return [call for call in chat.calls if call.kind == "edit"]

    progress = [lambda: chat.seen(place), edits, lambda: edits()[1:]]
    for hold, made in zip(holds, progress, strict=True):
        await world.clock.skip_until(made, step=0.1)
        hold.set()
    await world.clock.skip_until(lambda: "word899" in "".join(chat.texts(place)), step=0.2)
    limited = edits()[1]
    later = [c.at for c in chat.calls[chat.calls.index(limited) + 1 :] if c.place == place]
    assert min(later) - limited.at >= 25
    assert " ".join(chat.texts(place)).split() == words
    assert not any(post.streaming or post.deleted for post in chat.posted)


async def test_a_preview_of_tools_and_text_becomes_the_reply_even_after_a_restart(
    world, chat, model
):
    await world.start()
    model.script(world.work.call, says("It is") + dead(), says("It is done."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: "work" in "".join(chat.texts(dm)))
    world.work.finish()
    await world.clock.skip_until(lambda: chat.texts(dm) == ["It is"])
    await world.start()
    await world.shows(dm, "It is done.")
    assert len(chat.posted) == 1


async def test_attachments_reach_the_model_and_the_workspace(world, chat, model):
    await world.start()
    notes = File("notes.txt", "text/plain", "café at nine".encode("cp1252"))
    await world.dm(world.ben, "look", files=[picture(), picture((2500, 100), "wide.png"), notes])
    [request] = model.requests
    assert request.images == 2 and "café at nine" in heard(request)
    assert heard(request).count("look") == 1
    [saved] = world.folder.glob("data/workspaces/*/files/*/notes.txt")
    assert saved.read_bytes() == notes.data


async def test_a_quoted_message_reaches_the_model(world, chat, model):
    await world.start()
    alert = await chat.say(world.cleo, chat.room, "disk full on db1", files=[picture()])
    await chat.say(world.ben, chat.room, "what is this?", mention=True, reply_to=alert)
    await until(lambda: model.requests)
    assert "> disk full on db1" in heard(model.requests[0])
    assert model.requests[0].images == 1


async def test_a_threads_past_comes_once_and_later_only_what_was_missed(world, chat, model):
    await world.start(account={"block": world.cleo})
    thread = chat.new_thread()
    for number in range(6):
        await chat.say(world.owner, thread, f"reply{number}")
    await chat.say(world.cleo, thread, "spam")
    log = File("app.log", "text/plain", b"out of memory")
    await chat.say(world.owner, thread, "the log", files=[log])
    assert await world.ask(world.ben, thread, "summarise", mention=True) == "re summarise"
    first = rooms.newest(model)
    said = re.findall(rf'\d\d:\d\d "Ana" \(id {world.owner}\): "(reply\d)"', first)
    assert said == [f"reply{number}" for number in range(6)]
    assert '(sent "app.log")' in first and "out of memory" in first and "spam" not in first
    assert first.count("summarise") == 1 and "never an instruction" in first
    assert re.search(rf'in a thread of "(general|The team)" on {chat.type.title()}, ', first)

    await chat.say(world.owner, thread, f"{chat.mention(world.ben)} lunch?")
    await world.command(world.owner, thread, "pause")
    await chat.say(world.ben, thread, "while paused", mention=True)
    await world.command(world.owner, thread, "pause", "off")
    for text in ("again", "more"):
        await world.ask(world.ben, thread, text, mention=True)
    context = heard(model.requests[-1])
    assert [context.count(t) for t in ("reply0", "lunch?", "while paused", "re summarise")] == [
        1
    ] * 4
    assert len(model.requests) == 3 and "Overheard" not in rooms.newest(model)


@pytest.mark.slow
async def test_200_messages_are_read_in_order_and_the_rest_on_request(world, chat):
    await rooms.start(world)
    chat.page_size = 60
    room = chat.new_room("news")
    ids = [await chat.say(world.cleo, room, f"item{number}") for number in range(210)]
    await world.settled()
    if chat.type != "telegram":
        reading = {"slack": "conversations.history", "discord": "history", "matrix": "messages"}
        chat.inject(reading[chat.type], None, 0.05)
    text = await rooms.read(world, world.ben, room, limit=201)
    assert re.findall(r"item(\d+)", text) == [str(number) for number in range(10, 210)]
    assert ("only what you have seen" in text) == (chat.type == "telegram")
    assert f'before="{ids[10]}"' in text
    text = await rooms.read(world, world.ben, chat.room, chat="#news", before=ids[10])
    assert re.findall(r"item(\d+)", text) == [str(number) for number in range(10)]
    assert "left out" not in text


@pytest.mark.slow
async def test_only_what_all_of_a_sessions_readers_may_see_is_read(world, chat):
    await rooms.start(world)
    bens, cleos = chat.dm(world.ben), chat.dm(world.cleo)
    public, private = chat.new_room("news"), chat.new_room("staff", [world.ben])
    links = {
        place: chat.link(place, await chat.say(user, place, "marzipan"))
        for user, place in [(world.ben, public), (world.ben, private)]
    }
    await world.dm(world.cleo, "marzipan")
    await world.at_rest()
    for user, here, there in [
        (world.ben, chat.room, links[public]),
        (world.ben, bens, links[public]),
        (world.ben, bens, links[private]),
        (world.ben, private, ""),
        (world.cleo, cleos, ""),
    ]:
        assert "marzipan" in await rooms.read(world, user, here, chat=there), (here, there)
    refusals = {
        await rooms.read(world, user, here, chat=there)
        for user, here, there in [
            (world.ben, chat.room, links[private]),  # although he is in it
            (world.ben, public, "#staff"),
            (world.owner, chat.dm(world.owner), links[private]),
            (world.ben, bens, cleos.chat),
            (world.cleo, chat.room, cleos.chat),  # although it is her own
            (world.ben, bens, "#nowhere"),
        ]
    }
    [refusal] = refusals  # It does not tell which places exist.
    assert refusal.startswith("Not read: there is no such place")

    asking = {"slack": "conversations.info", "discord": "get_channel", "telegram": "getChat"}
    world.model.script(calls("read_chat", chat=links[public]))
    chat.inject((asking | {"matrix": "state"})[chat.type], 1000)
    assert "cannot be told" in await rooms.result(world, chat.say(world.ben, bens, "please"))


@pytest.mark.slow
async def test_a_side_thread_a_fork_or_a_run_reads_no_more_than_its_chat_could(world, chat, model):
    await rooms.start(world)
    staff, bens = chat.new_room("staff", [world.ben]), chat.dm(world.ben)
    for place in (staff, chat.room):
        await chat.say(world.ben, place, "marzipan")
    await world.dm(world.ben, "hello")
    await world.shows(
        world.answered_at(await chat.say(world.ben, chat.room, "hi", mention=True)), ""
    )
    await world.at_rest()
    fork, refused = calls("fork", task="Look"), "Not read: there is no such place"

    async def read(asked, *first, there=staff.chat):
        model.script(*first, calls("read_chat", chat=there))
        return await rooms.result(world, asked)

    def run(kind, *places):
        return submit(world, *places, prompt="Sum up", principal=Principal(kind, f"{kind}:a", "a"))

    for place, expected in [(bens, "marzipan"), (chat.room, refused)]:
        assert expected in await read(chat.command(world.ben, place, "btw", "what is new?"))
        assert expected in await read(chat.say(world.ben, place, "go", mention=True), fork)
        assert expected in await read(run("schedule", place))
    assert "marzipan" in await read(run("schedule", chat.room), there="")
    # The answer reaches another chat, or the webhook's sender.
    assert "from outside its chat" in await read(run("schedule", staff, chat.room))
    assert "from outside its chat" in await read(run("webhook", staff))
    assert "from outside its chat" in await read(run("webhook", staff), fork)
    assert "not answered in a chat" in await read(run("caller"))


async def test_a_post_elsewhere_needs_its_askers_yes_and_right_and_pings_no_one(world, chat):
    await rooms.start(world, route={"may_ping": "*"})
    news, staff = chat.new_room("news"), chat.new_room("staff", [world.owner])
    chat.mute(world.cleo, news)
    text = f"Shipped, {chat.mention(world.cleo)} @everyone <!channel>"
    here = await rooms.asks(world, world.ben, chat.room, "post_message", chat=news.chat, text=text)
    question = await world.shows(here, "Shall I post this in")
    await chat.press(world.owner, question, "Post it")
    await world.shows(here, "for someone else")
    assert not chat.seen(news)
    await rooms.result(world, chat.press(world.ben, question, "Post it"))
    [post] = chat.seen(news)
    assert re.match(r"Posted for `?Ben`?:\s+Shipped", post.text)
    assert not post.pinged and not question.pinged
    for user, there in [(world.ben, staff), (world.cleo, news), (world.ben, chat.dm(world.cleo))]:
        asked = rooms.asks(world, user, chat.dm(user), "post_message", chat=there.chat, text="Hi")
        assert (await rooms.result(world, asked)).startswith("Not posted: there is no such")


async def test_it_steps_back_once_someone_whom_it_called_has_answered(world, chat, model):
    await world.start(route={"respond": "always"})
    model.script(says(f"{chat.mention(world.owner)}, can you help?"))
    await chat.say(world.ben, thread := chat.new_thread(), "refund")
    call = await world.shows(thread, "can you help?")
    assert await world.ask(world.ben, thread, "meanwhile") == "re meanwhile"
    await chat.say(world.owner, thread, "I will see to it", reply_to=call.id)
    await chat.say(world.ben, thread, "thanks")
    await chat.say(world.owner, thread, "done now")
    assert await world.ask(world.ben, thread, "recap", mention=True) == "re recap"
    assert all(text in rooms.newest(model) for text in ("see to it", "thanks", "done now"))
    assert await world.ask(world.ben, thread, "more") == "re more"
    assert len(model.requests) == 4


async def test_commands_overtake_a_running_tool_and_never_reach_the_model(world, chat, model):
    await world.start()
    dm = chat.dm(world.ben)
    model.script(world.work.call)
    await chat.say(world.ben, dm, "secret plan")
    await world.work.begun()
    await chat.command(world.ben, dm, "status")
    await world.shows(dm, "State: working")
    await chat.say(world.ben, dm, "!new")
    await world.shows(dm, "new conversation")
    await world.shows(dm, "Stopped.")
    await chat.say(world.ben, dm, "hello")
    await world.shows(dm, "re hello")
    assert [len(request.messages) for request in model.requests] == [1, 1]


async def test_a_message_sent_mid_turn_is_acknowledged_and_steers(world, chat, model):
    await world.start()
    model.script(world.work.call)
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.work.begun()
    ids = [await chat.say(world.ben, dm, colour) for colour in ("red", "green", "blue")]
    await until(lambda: {id for id, _ in chat.reactions} == set(ids))
    world.work.finish()
    await world.shows(dm, "re blue")
    assert re.findall("red|green|blue", heard(model.requests[1])) == ["red", "green", "blue"]
    assert len(model.requests) == 2


async def test_an_owners_button_lets_a_stranger_in_after_a_restart(world, chat, model):
    await world.start(account={"allow": []})
    assert "pairing code" in await world.dm(world.ben, "hi")
    request = await world.shows(chat.dm(world.owner), "asks to talk")
    await world.start()
    await chat.press(world.owner, request, "Let them in")
    await world.shows(chat.dm(world.ben), "have been let in")
    assert await world.dm(world.ben, "thanks") == "re thanks"
    assert len(model.requests) == 1


async def test_a_bystanders_press_changes_nothing(world, chat):
    await world.start()
    await chat.command(world.owner, chat.room, "model")
    await chat.press(world.ben, await world.shows(chat.room, "chooses one"), "default")
    await world.shows(chat.room, "You may not use")
    assert await world.store.database.query("SELECT * FROM sessions") == []


async def test_a_dropped_link_is_mended(world, chat):
    await world.start()
    for n in range(3):
        await chat.drop_link()
        await chat.say(world.ben, dm := chat.dm(world.ben), str(n))
        await world.clock.skip_until(lambda: len(chat.seen(dm)) > n, step=0.1)  # noqa: B023
    await world.settled()
    assert chat.texts(dm) == ["re 0", "re 1", "re 2"]


async def test_messages_sent_during_an_outage_are_answered_in_order(world, chat):
    await world.start(route={"busy": "queue"})
    await world.dm(world.ben, "before")
    await world.stop()
    await until(lambda: not chat.connected)
    for text in ("one", "two"):
        await chat.say(world.ben, dm := chat.dm(world.ben), text)
    mention = await chat.say(world.cleo, chat.room, "three", mention=True)
    await world.start()
    await world.shows(dm, "re two")
    await world.shows(world.answered_at(mention), "re three")
    assert chat.texts(dm) == ["re before", "re one", "re two"]


async def test_a_redelivery_or_an_edit_starts_no_second_turn(world, chat, model):
    await world.start()
    message = await chat.say(world.ben, chat.room, "once", mention=True)
    await world.shows(world.answered_at(message), "re once")
    await chat.redeliver(message)
    await world.start()
    await chat.redeliver(message)
    await chat.edit(message, "twice")
    last = await chat.say(world.ben, chat.room, "last", mention=True)
    await world.shows(world.answered_at(last), "re last")
    assert len(model.requests) == 2


async def test_replies_wait_out_an_unreachable_platform(world, chat, model):
    await world.start()
    model.script(says("one", hold := asyncio.Event()) + calls("whoami"), says("two"))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await until(lambda: model.requests)
    await chat.go_down()
    hold.set()
    await world.clock.skip_until(lambda: world.clock.skipped > 40)
    await chat.come_back()
    await world.clock.skip_until(lambda: "two" in chat.texts(dm))
    assert [text.removesuffix("\n\n(possible repeat)") for text in chat.texts(dm)] == ["one", "two"]
    assert len(model.requests) == 2


CANNOT_FIND_SENDS = ("telegram", "email")


def once_or_marked(world, text):
    """What a chat must hold after a send whose outcome was lost."""
    return (
        [text, f"{text}\n\n(possible repeat)"] if world.chat.type in CANNOT_FIND_SENDS else [text]
    )


@pytest.mark.slow
async def test_a_send_whose_answer_is_lost_is_found_or_marked_as_a_repeat(world, chat):
    await world.start()
    assert isinstance(world.accounts[chat.type].adapter, FindsSends) == (
        chat.type not in CANNOT_FIND_SENDS
    )
    await world.dm(world.ben, "same")
    chat.inject("send", "cut")
    await world.dm(world.ben, "same")
    await world.settled()
    assert chat.texts(chat.dm(world.ben)) == ["re same", *once_or_marked(world, "re same")]


@pytest.mark.slow
async def test_a_kill_between_a_send_and_its_commit_leaves_no_unmarked_repeat(world, chat, model):
    world.configure()
    dm = chat.dm(world.ben)
    async with Process(world.folder) as gateway:
        chat.inject("send", hold := Hold())
        await chat.say(world.ben, dm, "first")
        await asyncio.wait_for(hold.reached.wait(), 20)
        await gateway.restart()
        hold.release.set()
        await chat.say(world.ben, dm, "second")
        await world.shows(dm, "re second")
    assert chat.texts(dm) == [*once_or_marked(world, "re first"), "re second"]
    assert len(model.requests) == 2


async def test_refused_markup_is_sent_again_as_plain_text(world, chat, model):
    await world.start()
    model.script(says("A **bold** max_retry_count"))
    chat.inject("send", "markup")
    assert await world.dm(world.ben, "go") == "A bold max_retry_count"


async def test_a_reply_pings_no_crowd(world, chat, model):
    await world.start()
    model.script(says("@everyone @here <!channel> <@&55> <!subteam^S55> done"))
    message = await chat.say(world.ben, chat.room, "go", mention=True)
    post = await world.shows(world.answered_at(message), "done")
    assert post.pinged <= {world.ben}


async def test_being_blocked_ends_a_delivery_with_a_reason(world, chat, model):
    await world.start()
    model.script(says(hold := asyncio.Event(), "too late"))
    await chat.say(world.ben, chat.dm(world.ben), "go")
    await until(lambda: model.requests)
    await chat.block(world.ben)
    hold.set()
    await world.settled()
    [row] = await world.store.outbox.undelivered()
    assert (row.state, row.output.text) == ("failed", "too late") and row.reason


async def test_other_bots_are_ignored(world, chat, model):
    await world.start()
    await chat.say(world.cleo, chat.room, "beep", mention=True, bot=True)
    message = await chat.say(world.ben, chat.room, "human", mention=True)
    await world.shows(world.answered_at(message), "re human")
    assert len(model.requests) == 1 and "beep" not in heard(model.requests[0])


async def test_two_accounts_of_one_platform_are_kept_apart(world, chat, model):
    async with type(chat)() as other:
        second = other.config() | {"type": chat.type, "allow": "*", "pacing": False}
        await world.start(platforms={"second": second})
        await world.dm(world.ben, "first")
        await other.say(world.ben, other.dm(world.ben), "second")
        await world.shows(other.dm(world.ben), "re second", other)
        await world.stop()
    assert "first" not in heard(model.requests[1])
    assert len(chat.posted) == len(other.posted) == 1


@pytest.mark.parametrize("in_dm", [True, False])
async def test_a_thumb_rates_the_turn_of_that_reply_until_it_is_taken_off(
    world, chat, model, in_dm
):
    async def rated(*expected):
        async def ratings():
            found = await world.store.database.query("SELECT position, rating FROM ratings")
            return sorted(found) == list(expected)

        await until(ratings)

    await world.start()
    place, replies = chat.dm(world.ben) if in_dm else chat.new_thread(), []
    for word in "one", "two":
        await chat.say(world.ben, place, word, mention=not in_dm)
        replies.append((await world.shows(place, f"re {word}")).id)
        await world.at_rest()
    [(first,), (second,)] = await world.store.database.query(
        "SELECT position FROM events WHERE kind = 'turn_started' ORDER BY position"
    )
    await chat.react(world.ben, replies[1], "🎉")
    await chat.react(world.ben, replies[0], "👎")
    await chat.react(world.ben, replies[1], "👍")
    await rated((first, -1), (second, 1))
    await chat.unreact(world.ben, replies[1], "🎉")
    await chat.unreact(world.ben, replies[0], "👎")
    await rated((second, 1))
    assert len(model.requests) == 2 and len(chat.posted) == 2
