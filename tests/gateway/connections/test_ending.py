"""Each way in which a connection ends, and what becomes of its tokens."""

import re

import pytest

from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.backup import back_up
from tests.end_to_end.helpers import request_in
from tests.gateway.connections.helpers import LINK, Browser, call, connect, settings_for
from tests.waiting import until

slow = pytest.mark.slow


async def owners(world):
    rows = await world.store.database.query(
        "SELECT owner FROM vault UNION SELECT person FROM consents"
    )
    return {owner for (owner,) in rows}


async def revoked(world, tracker, *names, left=0):
    async def done():
        return tracker.accounts.revoked == list(names) and len(await owners(world)) == left

    await until(done)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["/connections disconnect tracker", pytest.param("/erase yes", marks=slow)]
)
async def test_a_person_ends_their_own_and_no_one_elses(world, chat, model, tracker, command):
    await world.start(**settings_for(world, tracker))
    await connect(world, world.ben, "ben")
    await connect(world, world.cleo, "cleo")
    model.script(call())
    await chat.say(world.ben, chat.room, "who am I?", mention=True)
    await chat.press(world.ben, await request_in(world, chat.room), "Allow here")
    await world.shows(chat.room, "signed in as ben")
    await world.dm(world.ben, command)
    await revoked(world, tracker, "ben", left=1)
    await world.at_rest()
    assert "tracker: connected" in await world.dm(world.cleo, "/connections")
    await chat.say(world.ben, chat.dm(world.ben), "/connections disconnect tracker")
    await world.shows(chat.dm(world.ben), "You have not connected")


@slow
async def test_revoking_waits_out_an_outage_and_a_restart_but_use_ends_at_once(
    world, model, tracker
):
    await world.start(**settings_for(world, tracker))
    await connect(world, world.ben, "ben")
    tracker.is_down = True
    await world.dm(world.ben, "/connections disconnect tracker")
    await until(lambda: ("POST", "/revoke") in tracker.requests)
    assert "not connected" in await world.dm(world.ben, "/connections")
    await world.stop()
    tracker.is_down = False
    await world.start()
    await revoked(world, tracker, "ben")


@slow
@pytest.mark.parametrize("how", ["removed", "blocked"])
async def test_whoever_the_config_shuts_out_is_disconnected(world, tracker, how):
    await world.start(**(settings := settings_for(world, tracker)))
    await connect(world, world.ben, "ben")
    await connect(world, world.cleo, "cleo")
    rules = {"removed": {"allow": world.cleo}, "blocked": {"allow": "*", "block": world.ben}}
    world.configure(account=rules[how], **settings)
    assert await world.gateway.reloader.reload() is None
    await revoked(world, tracker, "ben", left=1)


@slow
async def test_a_link_stops_working_when_its_person_is_shut_out(world, tracker):
    await world.start(**(settings := settings_for(world, tracker)))
    link = LINK.search(await world.dm(world.ben, "/connections connect tracker"))[0]
    world.configure(account={"allow": world.cleo}, **settings)
    assert await world.gateway.reloader.reload() is None
    await revoked(world, tracker)
    assert (await Browser().post(link)).status == 404


@slow
async def test_tokens_that_arrive_after_an_erasure_are_revoked(world, tracker, monkeypatch):
    exchange = tracker.accounts.exchange_authorization_code

    async def erase_first(*arguments):
        await world.dm(world.ben, "/erase yes")
        return await exchange(*arguments)

    monkeypatch.setattr(tracker.accounts, "exchange_authorization_code", erase_first)
    await world.start(**settings_for(world, tracker))
    link = LINK.search(await world.dm(world.ben, "/connections connect tracker"))[0]
    browser = Browser()
    assert (await browser.get(await browser.sign_in(link, "ben"))).status == 404
    await revoked(world, tracker, "ben")


@slow
async def test_unpairing_and_linking_disconnect(world, tracker):
    await world.start(**settings_for(world, tracker, account={"allow": world.cleo}))
    people = world.gateway.services.people
    await world.dm(world.ben, "hello")
    [pairing] = await people.pairings()
    await world.store.database.commit(people.approve(pairing))
    await connect(world, world.ben, "ben")
    await people.revoke(*await people.pairings())
    await revoked(world, tracker, "ben")

    await connect(world, world.cleo, "cleo")
    code = re.search(r"link (\w{8})", await world.dm(world.owner, "/link"))[1]
    await world.dm(world.cleo, f"/link {code} yes")
    await revoked(world, tracker, "ben", "cleo")


@slow
@pytest.mark.sqlite
@pytest.mark.parametrize("has_key", [True, False])
async def test_a_restored_backup_needs_the_key_or_else_asks_again(
    world, model, tracker, kt, has_key
):
    await world.start(**(settings := settings_for(world, tracker)))
    await connect(world, world.ben, "ben")
    await world.stop()
    old, new = DataFolder(world.folder / "data"), DataFolder(world.folder / "new")
    assert old.key_file.stat().st_mode & 0o777 == 0o600
    archive = back_up(old, world.folder, 0).path
    if has_key:
        new.create()
        old.key_file.rename(new.key_file)
    world.configure(data_dir="new", **settings)
    assert (restored := await kt("restore", str(archive))).exit_code == 0, restored.output
    await world.start()
    model.script(call())
    answer = await world.dm(world.ben, "who am I?")
    assert answer == "got signed in as ben" if has_key else LINK.search(answer)


@slow
async def test_the_environment_can_give_the_key_and_a_rename_keeps_consent(
    world, chat, model, tracker, kt, monkeypatch
):
    world.configure(**settings_for(world, tracker))
    monkeypatch.setenv("KT_CREDENTIALS_KEY", "short")
    assert "at least 32" in (await kt("check")).output
    monkeypatch.setenv("KT_CREDENTIALS_KEY", "0123456789abcdef" * 2)
    await world.start()
    await connect(world, world.ben, "ben")
    model.script(call())
    await chat.say(world.ben, chat.room, "who am I?", mention=True)
    await chat.press(world.ben, await request_in(world, chat.room), "Allow here")
    await world.shows(chat.room, "signed in as ben")
    await world.at_rest()
    await world.stop()
    assert not DataFolder(world.folder / "data").key_file.exists()

    config = world.folder / "gateway.yaml"
    config.write_text(config.read_text().replace("  telegram:\n", "  tg:\n    type: telegram\n"))
    assert (renamed := await kt("rename", "account", "telegram", "tg")).exit_code == 0, (
        renamed.output
    )
    await world.start()
    model.script(call())
    assert await world.ask(world.ben, chat.room, "again", mention=True) == "got signed in as ben"
