"""What only Matrix has, on a real Synapse."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from functools import partial

import nio
import pytest
import yaml

from kt_adapters import PageRequest, Place
from kt_gateway.app.accounts import open_accounts
from kt_gateway.config.load import load_config
from tests.emulators.models import calls, says
from tests.emulators.platform import File, Hold
from tests.end_to_end.process import Process
from tests.gateway.chat import rooms
from tests.gateway.running import submit
from tests.servers.matrix.platform import PASSWORD
from tests.servers.matrix.synapse import NAME
from tests.waiting import until
from tests.world import heard


async def answered(chat, room, *, past=("invite",)):
    """Waits until the bot has joined or left, and says which."""

    async def membership():
        await asyncio.sleep(0.05)
        where = f"rooms/{room}/state/m.room.member/{chat.bot}"
        found = chat.call(chat.creators[room], "GET", where)["membership"]
        return found not in past and found

    return await until(membership)


async def left(chat, room):
    await answered(chat, room, past=("invite", "join"))


def joins(chat):
    return [call.kind for call in chat.calls].count("join")


async def test_only_allowed_peoples_invitations_are_taken(world, chat, model):
    await world.start(account={"allow": world.ben, "dms": "off"})
    assert await answered(chat, chat.create(world.cleo, [chat.bot], name="spam")) == "leave"
    assert await answered(chat, chat.create(world.cleo, [chat.bot], is_direct=True)) == "leave"
    await world.stop()
    room = Place(chat.create(world.ben, [], name="plans"))
    await chat.say(world.ben, room, "earlier", mention=True)
    chat.call(world.ben, "POST", f"rooms/{room.chat}/invite", user_id=chat.bot)
    asked = await chat.say(world.ben, room, "later", mention=True)
    await world.start()
    await world.shows(Place(room.chat, asked), "re later")
    assert len(model.requests) == 1


async def test_a_stranger_can_open_a_dm_to_pair_but_no_other_room(world, chat):
    await world.start(account={"allow": []})
    posing = chat.create(world.ben, [world.cleo, chat.bot], is_direct=True)
    chat.dms[world.ben] = chat.create(world.ben, [chat.bot], is_direct=True)
    assert await answered(chat, chat.dms[world.ben]) == "join"
    assert "pairing code" in await world.dm(world.ben, "hi")
    await left(chat, posing)


async def test_a_join_that_fails_is_tried_again_across_a_restart(world, chat, monkeypatch):
    monkeypatch.setattr("kt_adapters.matrix.invitations.FIRST_PAUSE", 0.05)
    await world.start()
    chat.weather = lambda kind, place: "fail" if kind == "join" else None
    chat.dms[world.ben] = chat.create(world.ben, [chat.bot], is_direct=True)
    await chat.say(world.ben, dm := chat.dm(world.ben), "first")
    await until(lambda: joins(chat) > 2)
    await world.stop()
    chat.weather = lambda kind, place: None
    await world.start()
    await world.shows(dm, "re first")
    await world.settled()
    assert chat.texts(dm) == ["re first"]


async def test_a_join_that_hangs_holds_up_no_other_room(world, chat):
    await world.start()
    chat.inject("join", hold := Hold())
    chat.create(world.cleo, [chat.bot], name="far away")
    await until(hold.reached.is_set)
    chat.dms[world.ben] = chat.create(world.ben, [chat.bot], is_direct=True)
    assert await world.dm(world.ben, "hello") == "re hello"
    hold.release.set()


async def test_an_invitation_is_not_tried_for_ever(world, chat, monkeypatch, caplog):
    monkeypatch.setattr("kt_adapters.matrix.invitations.RETRY_FOR", 0)
    await world.start()
    chat.inject("join", "fail")
    room = chat.create(world.ben, [chat.bot], name="far away")
    await until(lambda: f"Gave up on the invitation to chat:{room}" in caplog.text)
    await world.settled()
    await world.start()
    await world.settled()
    assert joins(chat) == 1


@pytest.mark.parametrize("fault", ["state", "leave", "restart"])
async def test_a_strangers_room_is_left_after_a_fault_that_follows_the_join(world, chat, fault):
    await world.start(account={"allow": []})
    chat.inject("join", hold := Hold())
    posing = chat.create(world.ben, [world.cleo, chat.bot], is_direct=True)
    await until(hold.reached.is_set)
    if fault == "restart":
        await world.start()
    else:
        chat.inject(fault, "fail")
    hold.release.set()
    await left(chat, posing)
    assert joins(chat) == 2


async def test_a_report_for_a_person_opens_one_encrypted_dm(world, chat):
    await world.start()
    for word in ("one", "two"):
        await submit(world, Place(world.ben), prompt=word)
        await until(lambda: f"re {word}" in [post.text for post in chat.posted])  # noqa: B023
    assert chat.texts(chat.dm(world.ben)) == ["re one", "re two"]
    assert "re one" not in str(chat.ciphertexts)


async def test_server_names_the_homeserver_of_whoever_writes(world, chat, model):
    await world.start(account={"allow": "server:elsewhere.test"})
    await chat.say(world.ben, chat.room, "one", mention=True)
    await world.settled()
    await world.start(account={"allow": f"server:{NAME}"})
    asked = await chat.say(world.ben, chat.room, "two", mention=True)
    await world.shows(world.answered_at(asked), "re two")
    assert len(model.requests) == 1


async def test_a_dm_that_gains_a_member_shows_them_nothing_of_its_past(world, chat, model):
    await rooms.start(world)
    await world.dm(world.ben, "my locker is 318")
    model.script(says(hold := asyncio.Event(), "318, as you said"))
    secret = await chat.say(world.ben, dm := chat.dm(world.ben), "which is locker 318?")
    await until(lambda: model.requests[1:])
    room = Place(chat.dms.pop(world.ben))
    chat.call(world.ben, "POST", f"rooms/{room.chat}/invite", user_id=world.cleo)
    chat.enter(room.chat, world.cleo)
    hold.set()
    await world.at_rest()
    await chat.say(world.cleo, room, "what is this?", mention=True, reply_to=secret)
    await until(lambda: model.requests[2:])
    await rooms.read(world, world.cleo, room)
    assert not any("locker" in heard(request) for request in model.requests[2:])
    assert chat.texts(dm) == ["re 318"] and not chat.seen(room)


async def test_a_gap_is_backfilled_in_order(world, chat, model):
    await world.start(route={"busy": "queue"}, turns={"max_queued": 50})
    await world.dm(world.ben, "before")
    await world.stop()
    for number in range(15):
        await chat.say(world.ben, dm := chat.dm(world.ben), str(number))
    await world.start()
    await world.shows(dm, "re 14")
    assert chat.texts(dm)[1:] == [f"re {number}" for number in range(15)]


@pytest.mark.parametrize("key_comes", [True, False])
async def test_a_message_waits_for_its_key_across_a_restart(world, chat, monkeypatch, key_comes):
    await world.start()
    ben, held = chat.people[world.ben], []
    send = ben._send

    async def holding_keys(kind, *arguments, **options):
        call = partial(send, kind, *arguments, **options)
        return held.append(call) if kind is nio.ShareGroupSessionResponse else await call()

    monkeypatch.setattr(ben, "_send", holding_keys)
    monkeypatch.setattr("kt_adapters.matrix.listener.KEY_WAIT", 60 if key_comes else 1)
    await chat.say(world.ben, dm := chat.dm(world.ben), "patience")
    await world.settled()
    await world.start()
    if key_comes:
        assert not chat.seen(dm)
        await held[0]()
    await world.shows(dm, "re patience" if key_comes else "could not read that message")


async def test_a_transaction_id_posts_once_when_the_first_try_is_not_found(world, chat):
    await world.start()
    chat.inject("send", "cut")
    chat.inject("messages", {"dir": "f", "limit": 1})
    await world.dm(world.ben, "once")
    await world.settled()
    assert chat.texts(chat.dm(world.ben)) == ["re once"]
    assert [call.place for call in chat.calls if call.kind == "send"].count(chat.dm(world.ben)) == 2


async def test_a_reaction_approves_and_the_homeserver_learns_nothing(world, chat, model):
    await world.start(creatures=world.creature(require_approval=["report"]))
    model.script(calls("report", name="plan.txt", mime="text/plain", hex="61"), says("Sent."))
    await chat.say(world.owner, dm := chat.dm(world.owner), "go")
    request = await world.shows(dm, "May I run")
    await until(lambda: (request.id, request.buttons["Deny"]) in chat.reactions)
    await chat.press(world.owner, request, "Allow once")
    await world.shows(dm, "Sent.")
    await world.at_rest()
    assert [f for post in chat.seen(dm) for f in post.files] == [
        File("plan.txt", "text/plain", b"a")
    ]
    assert not any(word in str(chat.ciphertexts) for word in ("/approve", "plan.txt", "Sent."))


async def test_the_longest_edit_fits_an_event(world, chat, model):
    await world.start()
    model.script(says("語 ", hold := asyncio.Event(), "語" * 3460))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.clock.skip_until(lambda: chat.seen(dm))
    hold.set()
    await world.shows(dm, "語" * 3460)
    assert [call.kind for call in chat.calls].count("edit") == len(chat.posted) == 1


async def test_a_malformed_message_stops_nothing(world, chat):
    await world.start()
    dm = chat.dm(world.ben)
    await chat.send(world.ben, dm, {"msgtype": "m.text", "body": "x", "formatted_body": 5})
    await chat.send(world.ben, dm, {"m.relates_to": "nothing"}, "m.reaction")
    await world.shows(dm, "could not read that message")
    assert await world.dm(world.ben, "hello") == "re hello"


async def test_init_with_a_password_leads_to_one_device_that_a_restore_keeps(world, chat, tmp_path):
    def devices():
        return len(chat.call(chat.bot, "GET", "devices")["devices"])

    gateway = Process(tmp_path, env={"MATRIX_PASSWORD": PASSWORD})
    keys = ["--set", f"homeserver={chat.url}", "--set", f"user={chat.bot}", "--owner", world.ben]
    done = await gateway.run(
        "init", "--no-input", "--provider", "echo", "--port", "0", "--platform", "matrix", *keys
    )
    assert done.code == 0 and f"can log in as {chat.bot}" in done.output, done.output
    assert devices() == 1 and PASSWORD not in (tmp_path / "gateway.yaml").read_text()
    config = yaml.safe_load((tmp_path / "gateway.yaml").read_text())
    await world.start(account={"access_token": None, "password": PASSWORD})
    assert config["platforms"]["matrix"]["owners"] == [world.ben]
    await world.dm(world.ben, "hello")
    await world.stop()

    assert (await gateway.run("backup", "saved.tar.gz")).code == 0
    shutil.rmtree(tmp_path / "data")
    await chat.say(world.ben, chat.dm(world.ben), "meanwhile")
    assert (await gateway.run("restore", "saved.tar.gz")).code == 0
    await world.start()
    await world.shows(chat.dm(world.ben), "re meanwhile")
    assert devices() == 2


async def test_a_wrong_login_is_named_by_doctor_and_stops_the_account(world, chat):
    async def fault(**account):
        await world.start(account=account)
        assert world.accounts["matrix"].health.state == "stopped"
        [found] = [f async for f in world.accounts["matrix"].adapter.check() if f.level == "fault"]
        return f"{world.accounts['matrix'].health.detail} | {found.cause}"

    assert (await fault(access_token="wrong")).count("Invalid access token") == 2
    assert (await fault(access_token=None, password="wrong")).count("Invalid username or") == 2
    assert (await fault(user=world.ben)).count(f"a login of {chat.bot}") == 2
    taken = await fault(user=world.ben, access_token=chat.tokens[world.ben])
    assert "does not hold" in taken and "another program's device" in taken


async def test_a_room_is_encrypted_from_before_a_sync_says_so(world, chat, model):
    await world.start()
    room = chat.new_room("open")
    model.script(says(hold := asyncio.Event(), "in confidence"))
    asked = await chat.say(world.ben, room, "go", mention=True)
    await until(lambda: model.requests and chat.connected)
    chat.syncs_pass.clear()
    where = f"rooms/{room.chat}/state/m.room.encryption"
    chat.call(chat.creators[room.chat], "PUT", where, algorithm="m.megolm.v1.aes-sha2")
    hold.set()
    await until(lambda: chat.seen(Place(room.chat, asked)))
    chat.syncs_pass.set()
    assert "in confidence" not in str(chat.ciphertexts)


async def test_a_dm_stays_private_if_it_gains_a_member_before_it_is_read(world, chat, model):
    await world.start()
    await world.dm(world.ben, "hello")
    await world.stop()
    await chat.say(world.ben, dm := chat.dm(world.ben), "my locker is 318", mention=True)
    room = Place(chat.dms.pop(world.ben))
    chat.call(world.ben, "PUT", f"rooms/{room.chat}/state/m.room.name", name="plans")
    chat.call(world.ben, "POST", f"rooms/{room.chat}/invite", user_id=world.cleo)
    await world.start()
    await until(lambda: model.requests[1:])
    await world.at_rest()
    assert [post.text for post in chat.posted] == chat.texts(dm) == ["re hello"]


async def test_someone_who_is_only_invited_is_shown_nothing_of_the_past(world, chat, model):
    await rooms.start(world)
    await world.dm(world.ben, "my locker is 318")
    room = Place(chat.dms.pop(world.ben))
    chat.call(world.ben, "POST", f"rooms/{room.chat}/invite", user_id=world.cleo)
    model.script(calls("read_chat"))
    read = await rooms.result(world, chat.say(world.ben, room, "sum up", mention=True))
    assert "locker" not in read


async def test_a_copy_of_anothers_ciphertext_is_not_decrypted(world, chat, model, monkeypatch):
    monkeypatch.setattr("kt_adapters.matrix.listener.KEY_WAIT", 0)
    await world.start()
    secret = await chat.say(world.ben, chat.room, "my locker is 318", mention=True)
    await world.shows(world.answered_at(secret), "re 318")
    await world.start()
    sealed = chat.call(world.cleo, "GET", f"rooms/{chat.room.chat}/event/{secret}")["content"]
    chat.call(world.cleo, "PUT", f"rooms/{chat.room.chat}/send/m.room.encrypted/copy", **sealed)
    asked = await chat.say(world.cleo, chat.room, "and?", mention=True)
    await world.shows(world.answered_at(asked), "re and?")
    await world.at_rest()
    assert len(model.requests) == 2


async def test_a_device_that_had_no_key_to_claim_gets_the_next_reply(world, chat, model):
    await world.start()
    person = await chat.new_device(world.ben)
    claim = {"one_time_keys": {world.ben: {person.device_id: "signed_curve25519"}}}
    while chat.call(world.cleo, "POST", "keys/claim", **claim)["one_time_keys"].get(world.ben):
        pass
    await world.dm(world.ben, "one")
    await person.catch_up()
    person.olm.uploaded_key_count = 0
    await person.keys_upload()
    await world.dm(world.ben, "two")
    bodies = [event["content"].get("body") for _, event in await person.catch_up()]
    await person.close()
    assert "re two" in bodies


async def test_all_that_follows_an_invitation_is_answered(world, chat):
    await world.start(route={"busy": "queue"}, turns={"max_queued": 50})
    await world.stop()
    chat.dms[world.ben] = chat.create(world.ben, [chat.bot], is_direct=True)
    for number in range(12):
        await chat.say(world.ben, dm := chat.dm(world.ben), str(number))
    await world.start()
    await world.shows(dm, "re 11")
    assert chat.texts(dm) == [f"re {number}" for number in range(12)]


async def test_a_node_that_does_not_hold_the_account_reads_and_downloads(world, chat):
    async def latest():
        return (await other.history(PageRequest(dm, 2))).messages[:2]

    await world.start(account={"access_token": None, "password": PASSWORD})
    config = load_config(world.folder / "gateway.yaml")
    accounts = await open_accounts(config, {}, world.store.database, world.accounts["web"].adapter)
    other = accounts["matrix"].adapter
    async with AsyncExitStack() as stack:
        stack.push_async_callback(other.close)
        dm = chat.dm(world.ben)
        for word in ("one", "two"):
            chat.people[world.ben].invalidate_outbound_session(chat.dms[world.ben])
            await world.dm(world.ben, word, files=[File("a.txt", "text/plain", word.encode())])
            answer, asked = await latest()
            assert (asked.text, answer.text) == (word, f"re {word}")
            assert [data async for data in other.download(asked.attachments[0])] == [word.encode()]
        assert await other.dm(world.ben) == dm
        chat.call(world.ben, "PUT", f"rooms/{chat.dms[world.ben]}/state/m.room.name", name="plans")
        assert [link.place for link in await other.locate("plans", "", [])] == [
            Place(chat.dms[world.ben])
        ]
