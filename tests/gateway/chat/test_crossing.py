"""What belongs to one chat or one person stays with them."""

import asyncio
import re

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.waiting import until
from tests.world import heard, last_word, relay


@pytest.mark.slow
async def test_files_and_approvals_of_fifty_interleaved_chats_go_to_their_own(world, chat, model):
    users, everyone_asked = [str(3000 + n) for n in range(50)], asyncio.Event()
    account = {"allow": "*", "approvers": users}
    await world.start(account=account, creatures=world.creature(require_approval="work"))

    def respond(request):
        user = re.search(r"I am (\d+)", heard(request))[1]
        if len(model.requests) >= len(users):
            everyone_asked.set()
        if request.calls:
            return calls("work", gate=f"gate-of-{user}")
        own_file = calls("report", name="a.txt", mime="text/plain", hex=user.encode().hex())
        return says(everyone_asked) + own_file

    model.respond = respond
    for user in users:
        await chat.say(user, chat.dm(user), f"I am {user}")
    await until(lambda: sum(bool(post.buttons) for post in chat.posted) == len(users))
    for user in users:
        posts = chat.seen(chat.dm(user))
        assert [file.data for post in posts for file in post.files] == [user.encode()]
        assert re.findall(r"gate-of-(\d+)", "".join(post.text for post in posts)) == [user]


async def test_two_people_of_one_name_are_told_apart(world, chat, model):
    await world.start(route={"respond": "always"})
    model.script(says("Hello."), calls("whoami"))
    model.respond = relay
    for user, answer in [(world.ben, "Hello."), (world.cleo, f"got {world.cleo} ")]:
        sam = {"id": int(user), "is_bot": False, "first_name": "Sam"}
        chat.send(user, chat.room, text="ping me", **{"from": sam})
        await world.shows(chat.room, answer)
    senders = re.findall(r'from "Sam", id (\d+)', heard(model.requests[-1]))
    assert senders == [world.ben, world.cleo]


@pytest.mark.parametrize("allow", [[], "*"])
async def test_a_bystander_cannot_approve_whoever_is_allowed(world, chat, model, allow):
    await world.start(account={"allow": allow}, creatures=world.creature(require_approval="work"))
    world.work.finish()
    model.script(world.work.call)
    await chat.say(world.owner, chat.room, "deploy", mention=True)
    [request] = await until(lambda: [post for post in chat.posted if post.buttons])
    await chat.press(world.ben, request, "Allow once")
    await world.command(world.owner, chat.room, "status")  # which is taken after the press
    assert "no longer" not in await world.ask(world.owner, chat.room, request.buttons["Deny"])
    await world.at_rest()
    assert world.work.runs == 0 and len(model.requests) == 2


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_a_thread_under_another_bots_alert_brings_the_alert(world, chat, model):
    await world.start()
    alert = await chat.say(world.cleo, chat.room, "disk full on db1", bot=True)
    thread = chat.new_thread(alert) if chat.type == "discord" else world.answered_at(alert)
    await world.ask(world.ben, thread, "what is this?", mention=True)
    [request] = model.requests
    assert "disk full on db1" in heard(request) and last_word(request) == "this?"


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_its_own_messages_are_ignored_even_where_bots_are_allowed(world, chat, model):
    route = {"respond": "always", "threads": False}
    await world.start(account={"bots": True, "allow": "*"}, route=route)
    assert await world.ask(world.ben, chat.room, "one") == "re one"
    assert await world.ask(world.cleo, chat.room, "two", bot=True) == "re two"
    await world.settled()
    assert len(model.requests) == 2
