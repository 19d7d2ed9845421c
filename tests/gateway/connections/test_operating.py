"""Connections from Studio, the API and the command line."""

import json
import re

import pytest

from kt_gateway.members.roster import Roster
from tests.end_to_end.process import Process
from tests.gateway.connections.helpers import LINK, Browser, call, connect, settings_for
from tests.visitors import PAGE, visiting
from tests.waiting import until

slow = pytest.mark.slow


@pytest.fixture
async def site(world):
    async with visiting(world) as site:
        yield site


async def press(visitor, verb):
    page = await visitor.get("/connections", PAGE)
    return await visitor.post("/" + re.search(rf'data-path="(\S+/{verb})"', page.text)[1])


async def test_a_server_that_wants_a_sign_in_names_the_fix(world, model, tracker):
    await world.start(**settings_for(world, tracker, server={"auth": None}))
    model.script(call())
    answer = await world.dm(world.ben, "who am I?")
    assert "auth: per_person" in answer and "down" not in answer


@slow
async def test_the_operator_signs_in_once_for_everyone(world, model, tracker, kt):
    server = {"auth": "shared", "expose": "direct"}
    await world.start(**settings_for(world, tracker, server=server))
    model.script(call())
    assert "kt-gateway connections connect tracker" in await world.dm(world.ben, "who?")
    assert "Did you mean `tracker`" in (await kt("connections", "connect", "traker")).output
    link = LINK.search((await kt("connections", "connect", "tracker")).output)[0]
    assert "everyone" in (await Browser().get(link)).text
    await Browser().connect(link, "the team")
    for user in (world.ben, world.cleo):
        model.script(call())
        assert await world.dm(user, "who?") == "got signed in as the team"
    assert "tracker__whoami" in str(model.requests[-1].body["tools"])
    assert (await kt("connections")).output == "tracker: shared\n"
    assert "You have not connected" in await world.dm(world.ben, "/connections disconnect tracker")

    assert (await kt("connections", "disconnect", "tracker")).output == "It is disconnected.\n"
    assert tracker.accounts.revoked[0] == "the team"
    model.script(call())
    assert "not signed in" in await world.dm(world.ben, "who?")


@slow
async def test_a_member_connects_in_their_own_browser_and_removal_revokes(
    world, model, tracker, site
):
    await site.start(**settings_for(world, tracker, http={}))  # There is no `public_url`.
    dana, eli, operator = await site.member("dana"), await site.member("eli"), await site.operator()
    model.script(call())
    assert "under Connections in Studio" in (await dana.send("who am I?")).text

    model.script(call())
    socket = await dana.chat()
    link = LINK.search(str(await socket.ask("who am I?", "open this link")))[0]
    for stranger in (Browser(), Browser(Cookie=eli.headers["Cookie"])):
        assert (await stranger.post(link)).status == 403
    await Browser(Cookie=dana.headers["Cookie"]).connect(link, "dana")
    await socket.hears("got signed in as dana")
    model.script(call())
    assert "got signed in as dana" in (await dana.send("and by the API?")).text
    model.script(call())
    assert "no such person" in (await site.script().send("and the token's holder?")).text

    link = json.loads((await press(eli, "connect")).text)["location"]
    await Browser(Cookie=eli.headers["Cookie"]).connect(link, "eli")
    everyone = (await operator.get("/connections", PAGE)).text
    assert "web:dana" in everyone and "web:eli" in everyone
    own = (await dana.get("/connections", PAGE)).text
    assert "Connected" in own and "web:eli" not in own
    assert (await eli.post("/" + re.search(r'"(\S+/disconnect)"', own)[1])).status == 404
    assert (await press(eli, "disconnect")).status == 200
    await until(lambda: tracker.accounts.revoked == ["eli"])
    await Roster(world.store).remove("dana")
    await until(lambda: tracker.accounts.revoked == ["eli", "dana"])


@slow
@pytest.mark.parametrize("tracker", [{"registers": False}], indirect=True)
async def test_doctor_says_how_to_register_an_app_which_then_works(world, model, tracker, kt):
    world.configure(**(settings := settings_for(world, tracker)))
    said = (await kt("doctor")).output
    issuer, back = re.search(r"issuer: ([^`]+)", said)[1], re.search(r"URI (\S+)\.", said)[1]
    tracker.register("our-app", "our-apps-secret", back)
    app = {"client_id": "our-app", "client_secret": "our-apps-secret", "issuer": issuer}
    await world.start(**settings | {"mcp_servers": [tracker.config(oauth=app)]})
    await connect(world, world.ben, "ben")
    model.script(call())
    assert await world.dm(world.ben, "who?") == "got signed in as ben"
    await world.dm(world.ben, "/connections disconnect tracker")
    await until(lambda: tracker.accounts.revoked == ["ben"])


@slow
@pytest.mark.sqlite
async def test_the_terminal_acts_as_the_operator(world, model, tracker, kt):
    await world.start(**settings_for(world, tracker))
    terminal = Process(world.folder)

    async def ask(tool):
        model.script(call(tool))
        return (await terminal.run("run", "worker", "-p", "go")).output

    assert "kt-gateway connections connect tracker" in await ask("whoami")
    link = LINK.search((await kt("connections", "connect", "tracker")).output)[0]
    await Browser().connect(link, "ana")
    assert "got signed in as ana" in await ask("whoami")
    assert "no answer came" in await ask("file") and not tracker.filed
