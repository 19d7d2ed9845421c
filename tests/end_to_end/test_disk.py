"""The real command on a disk that is full, and on a database that is damaged."""

import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest

from kt_engine.store.read_only import ReadOnlySqlite
from tests.emulators.discord import Discord
from tests.emulators.models import says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.gateway.webhooks.sending import BEARER, hook, request
from tests.waiting import until

PAGE = 4096
needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")


@contextmanager
def full_disk(gateway):
    """No file of the process can grow beyond the size that the write-ahead log has now."""
    size, pid = (gateway.folder / "data/gateway.db-wal").stat().st_size, gateway.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


async def deliver(gateway, word):
    headers = BEARER | {"Idempotency-Key": word}
    return await request("POST", f"{gateway.url}/hooks/h", json={"word": word}, headers=headers)


async def complaint(gateway):
    answer = await request("GET", f"{gateway.url}/readyz")
    return answer.body["status"] if answer.status == 503 else None


async def lived_in(world):
    """The database of a gateway that has stopped."""
    await world.start(webhooks={"h": hook()})
    await world.dm(world.ben, "one")
    await world.settled()
    await world.stop()
    return world.folder / "data/gateway.db"


@needs_prlimit
@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
@pytest.mark.slow
async def test_a_full_disk_takes_nothing_and_loses_nothing(world, chat, model):
    # Were each delivery of a message counted, `two` would be over the limit.
    world.configure(account={"rate_limit": "2/hour"}, webhooks={"h": hook()})
    dm = chat.dm(world.ben)
    async with Process(world.folder) as gateway:
        await world.dm(world.ben, "one")
        database = ReadOnlySqlite(world.folder / "data/gateway.db")
        await until(lambda: not database.read("SELECT 1 FROM outbox WHERE state = 'pending'"))
        with full_disk(gateway):
            await chat.say(world.ben, dm, "two")
            await until(lambda: "will try again" in gateway.output)
            refusal = await deliver(gateway, "three")
            assert refusal.status == 503 and refusal.headers["Retry-After"]
            assert "full" in await complaint(gateway)
            assert len(model.requests) == 1
        await world.shows(dm, "re two")
        await until(gateway.is_ready)
        taken = await deliver(gateway, "three")
        assert (taken.status, taken.body["duplicate"]) == (202, False)
    assert chat.texts(dm) == ["re one", "re two"]
    assert "gateway.db: the disk is full" in gateway.output
    assert "Traceback" not in gateway.output


@needs_prlimit
@pytest.mark.slow
async def test_a_turn_that_meets_a_full_disk_waits_and_needs_no_traffic_to_go_on(
    world, chat, model
):
    world.configure()
    model.script(world.work.call, says("I will check."))
    async with Process(world.folder) as gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), "deploy")
        await world.work.begun()
        with full_disk(gateway):
            world.work.finish()
            await until(lambda: "will be tried again" in gateway.output)
            assert await complaint(gateway)
        await until(gateway.is_ready)
        await world.shows(dm, "I will check.")
    assert world.work.runs == 1
    assert "Traceback" not in gateway.output


def spoil_header(file):
    with file.open("r+b") as opened:
        opened.write(b"\xff" * 100)


def cut_in_half(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def empty(file):
    file.write_bytes(b"")


def leave_only_the_log(file):
    file.rename(f"{file}-wal")


@pytest.mark.parametrize("damage", [spoil_header, cut_in_half, empty, leave_only_the_log])
@pytest.mark.slow
async def test_a_damaged_file_stops_the_start_and_is_left_as_it_is(world, chat, damage):
    damage(file := await lived_in(world))
    before = {path: path.read_bytes() for path in file.parent.glob("gateway.db*")}
    await chat.say(world.ben, chat.dm(world.ben), "two")

    finished = await Process(world.folder).run("serve")

    assert finished.code == 1 and "Traceback" not in finished.output
    assert str(file) in finished.output and "backup" in finished.output
    assert {path: path.read_bytes() for path in file.parent.glob("gateway.db*")} == before
    assert chat.updates.pending


@pytest.mark.slow
async def test_once_a_damaged_page_is_met_messages_wait_at_their_senders(world, chat):
    file = await lived_in(world)
    with closing(sqlite3.connect(file)) as connection:
        find = "SELECT rootpage FROM sqlite_master WHERE name = 'inbox'"
        [(page,)] = connection.execute(find).fetchall()
    backup = file.read_bytes()
    file.write_bytes(backup[: (page - 1) * PAGE] + b"\xff" * PAGE + backup[page * PAGE :])
    inode = file.stat().st_ino

    gateway = Process(world.folder)
    gateway.is_ready = lambda: True  # It may meet the damage before it is ready, or after.
    async with gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), "two")
        await until(lambda: "will try again" in gateway.output)
        assert (await deliver(gateway, "three")).status == 503
        assert "damaged" in await complaint(gateway)
    assert "gateway.db: the database is damaged" in gateway.output
    assert "Traceback" not in gateway.output
    assert file.stat().st_ino == inode and b"\xff" * PAGE in file.read_bytes()

    for path in file.parent.glob("gateway.db*"):
        path.unlink()
    file.write_bytes(backup)
    await world.start()
    await world.shows(dm, "re two")


async def test_nothing_is_taken_into_a_file_that_has_been_moved_away(world):
    await world.start(webhooks={"h": hook()})
    file = world.folder / "data/gateway.db"
    file.rename(aside := file.with_name("aside"))
    assert (await deliver(world.gateway, "one")).status == 503
    assert "moved" in await complaint(world.gateway)
    assert not file.exists()
    aside.rename(file)
    assert (await deliver(world.gateway, "one")).status == 202
    assert not await complaint(world.gateway)
