"""Whose credentials a turn uses, and how a person is asked for them."""

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.helpers import nobody_answers, request_in
from tests.gateway.connections.helpers import LINK, Browser, call, connect, link_for, settings_for
from tests.gateway.running import result, submit
from tests.gateway.schedules.helpers import TOOLS, add, schedules, use
from tests.waiting import until
from tests.world import heard, results

slow = pytest.mark.slow


async def logged(world):
    return str(await world.store.database.query("SELECT body FROM events"))


@pytest.mark.slow
async def test_a_first_use_waits_for_the_link_and_then_goes_on(world, chat, model, tracker):
    await world.start(**settings_for(world, tracker))
    assert tracker.requests == []
    model.script(call() + call("echo_token") + calls("mcp_list", server="tracker"))
    dm, browser = chat.dm(world.ben), Browser()
    await chat.say(world.ben, dm, "who am I?")
    link = await link_for(world, world.ben)
    for _ in range(2):  # A preview fetches it first.
        page = await browser.get(link)
        assert page.status == 200 and f"(id {world.ben} on telegram)" in page.text
    assert (await browser.post(link, origin="http://127.0.0.1:9")).status == 403
    await browser.connect(link, "ben")
    await world.shows(dm, "got ")
    who, echo, listed = results(model.requests[-1])
    assert (who, echo) == ("signed in as ben", "you sent [redacted]")
    assert "whoami (read-only)" in listed
    assert len(LINK.findall("".join(chat.texts(dm)))) == 1
    assert (await browser.get(link)).status == (await browser.post(link)).status == 404

    offer = next(post for post in chat.seen(dm) if link in post.text)
    await chat.say(world.ben, dm, f"was {link} it?", reply_to=offer.id)
    await world.shows(dm, "re it?")
    assert "open this link" in heard(model.requests[-1])
    for secret in (link.rpartition("/")[2], *tracker.accounts.issued):
        assert secret not in await logged(world) + str([each.body for each in model.requests])


@slow
@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_room_needs_the_askers_own_consent_once_and_never_sees_the_link(
    world, chat, model, tracker
):
    await world.start(**settings_for(world, tracker, route={"threads": False}))
    model.script(call() + call())
    await chat.say(world.ben, chat.room, "who am I?", mention=True)
    question = await request_in(world, chat.room)
    assert "Everyone here will see" in question.text and tracker.requests == []
    await chat.press(world.owner, question, "Allow here")
    await world.shows(chat.room, "for someone else")
    await chat.press(world.ben, question, "Allow here")
    link = await link_for(world, world.ben)
    await chat.press(world.ben, question, "Allow here")  # A second press does not end the new wait.
    await until(lambda: "".join(chat.texts(chat.room)).count("for someone else") == 2)
    await chat.say(world.cleo, chat.room, "use it for me", mention=True)
    await Browser().connect(link, "ben")
    await world.shows(chat.room, "re me")
    assert results(model.requests[1]) == ["signed in as ben"] * 2
    assert "use it for me" not in heard(model.requests[1])
    assert not any("one-time" in text for post in chat.seen(chat.room) for text in post.versions)

    assert await use(world, world.ben, "mcp_connect", chat.room, name="tracker") == (
        "tracker: connected"
    )
    model.script(call())
    await chat.say(world.cleo, chat.room, "and I?", mention=True)
    await chat.press(world.cleo, await request_in(world, chat.room, 3), "Not now")
    await world.shows(chat.room, "did not agree")


@slow
async def test_words_answer_for_consent_and_end_the_wait_for_a_link(world, chat, model, tracker):
    await world.start(**settings_for(world, tracker))
    model.script(call() + call())
    await chat.say(world.ben, chat.room, "who am I?", mention=True)
    await chat.say(world.ben, chat.room, "Yes!", reply_to=(await request_in(world, chat.room)).id)
    await request_in(world, chat.room, 2)
    await chat.say(world.ben, chat.room, "never mind", mention=True)
    await world.shows(chat.room, "got ")
    refusal = "Nothing was done, since the user did not connect tracker. They said: never mind"
    assert results(model.requests[-1]) == [refusal] * 2


@slow
async def test_a_link_expires_and_a_refusal_at_the_server_ends_the_wait(
    world, chat, model, tracker
):
    await world.start(**settings_for(world, tracker))
    dm, browser = chat.dm(world.ben), Browser()
    model.script(call(), says("Too late."), call())
    await chat.say(world.ben, dm, "one")
    link = await link_for(world, world.ben)
    await nobody_answers(world)
    await world.shows(dm, "Too late.")
    assert "did not connect tracker in time" in results(model.requests[-1])[0]
    assert (await browser.post(link)).status == 404

    await chat.say(world.ben, dm, "two")
    link, tracker.is_down = await link_for(world, world.ben, 2), True
    assert "HTTP 503" in (await browser.post(link)).text
    tracker.is_down = False  # That did not use the link up.
    assert "access_denied" in (await browser.get(await browser.sign_in(link, None))).text
    await world.shows(dm, "did not connect tracker. Do not ask again")


@slow
@pytest.mark.parametrize("handshake", [False, True])
async def test_tokens_are_refreshed_and_a_lapsed_one_brings_a_new_link(
    world, chat, model, tracker, handshake
):
    tracker.handshake = handshake
    await world.start(**settings_for(world, tracker))
    await connect(world, world.ben, "ben")
    tracker.accounts.access.clear()
    arguments = {"server": "tracker", "tool": "whoami"}
    model.script(call())
    assert await world.dm(world.ben, "who?") == "got signed in as ben"
    assert len(tracker.accounts.issued) == 4
    assert (("DELETE", "/mcp") in tracker.requests) == handshake

    tracker.accounts.access.clear()
    tracker.accounts.refresh.clear()
    model.script(calls("mcp_call", **arguments))
    await chat.say(world.ben, chat.dm(world.ben), "and now?")
    link = await link_for(world, world.ben, 2)
    assert "lapsed" in await world.dm(world.ben, "/connections")
    await Browser().connect(link, "benjamin")
    await world.shows(chat.dm(world.ben), "got signed in as benjamin")


@slow
@pytest.mark.parametrize("chat", [Telegram, Discord], indirect=True)
async def test_a_dm_that_cannot_be_sent_is_reported_in_the_room(world, chat, model, tracker):
    await world.start(**settings_for(world, tracker, route={"threads": False}))
    await chat.block(world.ben)
    await chat.command(world.ben, chat.room, "connections", "connect tracker")
    told = await world.shows(chat.room, "a direct message")
    assert "connections connect tracker" in told.text
    assert "one-time" not in "".join(chat.texts(chat.room))


async def test_without_a_public_url_the_person_is_told_what_is_missing(world, chat, model, tracker):
    await world.start(**settings_for(world, tracker, http={"port": 0}))
    model.script(call())
    assert "must set http.public_url" in await world.dm(world.ben, "who am I?")
    await world.shows(chat.dm(world.ben), "got tracker cannot be connected")
    assert "http.public_url" in await world.dm(world.ben, "/connections connect tracker")


@slow
async def test_helpers_and_side_threads_act_as_the_asker_and_a_run_as_no_one(
    world, chat, model, tracker
):
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
    creatures = world.creature(subagents=[helper])
    await world.start(**settings_for(world, tracker, creatures=creatures))
    await connect(world, world.owner, "ana")
    await connect(world, world.ben, "ben")
    dm = chat.dm(world.ben)
    model.script(calls("helper", task="ask"), call())
    await chat.say(world.ben, dm, "delegate")
    await world.shows(dm, "got got signed in as ben")

    model.respond, relay = lambda request: by_role(request, relay), model.respond
    await chat.say(world.ben, dm, "in the background")
    await until(lambda: "has ended" in (said := heard(model.requests[-1])) and "as ben" in said)
    await world.at_rest()
    model.respond = relay

    model.script(call() + call("echo_token"))
    await chat.command(world.ben, dm, "btw", "who am I?")
    await until(lambda: any("got tracker.echo_token was not run" in p.text for p in chat.posted))
    assert results(model.requests[-1])[-2] == "signed in as ben"

    model.script(call())
    run = await result(world, await submit(world, prompt="who am I?"))
    assert "this turn is for no such person" in run.reply


def by_role(request, otherwise):
    role, text = request.messages[-1]
    if role == "user" and text.startswith("in the background"):
        return calls("helper", task="look it up", background=True)
    return call() if role == "user" and text.startswith("look it up") else otherwise(request)


@slow
async def test_a_schedule_acts_as_its_maker_who_agrees_in_private(world, chat, model, tracker):
    await world.start(**settings_for(world, tracker, creatures=world.creature(tools=TOOLS)))
    id, dm = (
        await add(world, world.ben, "every 48h", chat.room, prompt="report"),
        chat.dm(world.ben),
    )
    await world.dm(world.ben, "hello")
    model.script(call())
    await schedules(world).run_now(id)
    question = await request_in(world, dm)
    assert f"telegram:{chat.room.chat}" in question.text
    await nobody_answers(world)
    await world.shows(chat.room, "in time")
    await chat.press(world.ben, question, "Allow here")  # They were asleep.
    await world.shows(dm, "allowed there")

    model.script(call())
    await schedules(world).run_now(id)
    await Browser().connect(await link_for(world, world.ben), "ben")
    await world.shows(chat.room, "got signed in as ben")
