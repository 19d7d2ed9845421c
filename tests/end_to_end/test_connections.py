"""People connect a real OAuth-protected MCP server through the real command, and in Chromium."""

import gzip

import pytest

from tests.emulators.discord import Discord
from tests.end_to_end.helpers import request_in
from tests.end_to_end.process import Process
from tests.gateway.connections.conftest import tracker as tracker
from tests.gateway.connections.helpers import Browser, call, link_for, settings_for
from tests.waiting import until
from tests.world import relay


def asks_who(request):
    return relay(request) if request.messages[-1][0] == "tool" else call()


@pytest.mark.slow
@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_two_people_in_a_channel_each_act_as_themselves_across_kills(
    world, chat, model, tracker
):
    world.configure(**settings_for(world, tracker))
    model.respond = asks_who
    people = {world.ben: "ben", world.cleo: "cleo"}
    browsers, threads, links = {user: Browser() for user in people}, {}, {}
    async with Process(world.folder, "--log-level", "debug") as gateway:
        for user in people:
            threads[user] = world.answered_at(await chat.say(user, chat.room, "who?", mention=True))
            await chat.press(user, await request_in(world, threads[user]), "Allow here")
            links[user] = await link_for(world, user)
        await gateway.restart()
        backs = {user: await browsers[user].sign_in(links[user], people[user]) for user in people}
        await gateway.restart()

        for user, other in ((world.ben, world.cleo), (world.cleo, world.ben)):
            assert (await browsers[user].post(links[other])).status == 404
            assert (await browsers[user].get(backs[other])).status == 403
        for user, name in people.items():
            assert (await browsers[user].get(backs[user])).status == 200
            await world.shows(threads[user], f"got signed in as {name}")

        # In Ben's own thread, and with his result in its history, Cleo is still herself.
        await chat.say(world.cleo, threads[world.ben], "and I?", mention=True)
        await world.shows(threads[world.ben], "got signed in as cleo")

        assert (await gateway.run("backup", "backup.tar.gz")).code == 0
        listed = (await gateway.run("connections")).output
        assert all(f"discord:{user}" in listed for user in people)
        key = (world.folder / "data/credentials-key").read_text()
        files = b"".join(file.read_bytes() for file in (world.folder / "data").glob("gateway.db*"))
        backup = gzip.decompress((world.folder / "backup.tar.gz").read_bytes())
        requests = str([request.body for request in model.requests])
        in_rooms = str([post.versions for place in threads.values() for post in chat.seen(place)])
        assert len(tracker.accounts.issued) == 4 and b"signed in as ben" in backup
        for secret in (key, *tracker.accounts.issued):
            assert secret.encode() not in files + backup
            assert secret not in gateway.output + requests + listed
        assert "one-time" not in gateway.output + requests + in_rooms
        assert "Traceback" not in gateway.output


@pytest.mark.browser
async def test_a_browser_goes_from_studio_to_the_server_and_back(world, tracker, browser):
    await world.start(**settings_for(world, tracker, server={"auth": "shared"}))
    page = await browser.new_page()
    await page.goto(world.gateway.sign_in_url)
    await page.get_by_role("link", name="Connections").click()
    await page.get_by_role("button", name="Connect").click()
    await page.get_by_role("button", name="Continue").click()
    await page.get_by_role("link", name="Go to 127.0.0.1").click()
    await page.get_by_label("User").fill("the team")
    await page.get_by_role("button", name="Allow").click()
    await page.get_by_role("heading", name="tracker is connected").wait_for()

    await page.goto(f"{world.gateway.url}/connections")
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Disconnect").click()
    await page.get_by_text("Not connected").wait_for()
    await until(lambda: tracker.accounts.revoked == ["the team"])
