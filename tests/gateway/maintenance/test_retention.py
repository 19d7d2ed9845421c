import json

import aiohttp
import pytest

from kt_engine.errors import ConfigError
from kt_engine.session.inputs import Note
from kt_gateway.config.load import load_config
from kt_gateway.maintenance.retention import apply_retention, prune_leftovers
from tests.emulators.models import calls
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.gateway.maintenance.helpers import count, kt, rows
from tests.waiting import until

DAY = 86400
TOKEN = "a-token-for-the-test"


async def after(world, days):
    """One whole sweep, that much later."""
    await world.settled()
    world.clock.skip(days * DAY)
    await apply_retention(world.store, world.gateway.services.config)
    await prune_leftovers(world.store, world.gateway.services.settings)


async def openings(world):
    listed = json.loads((await kt(world.folder, "sessions", "--json")).output)
    return {session["opening"] for session in listed}


async def post(world, path, **body):
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http,
        http.post(world.gateway.url + path, json=body) as response,
    ):
        assert response.ok, await response.text()


async def test_by_default_only_one_off_runs_go(world, chat, model):
    hook = {"verify": "bearer", "secret": TOKEN, "prompt": "{{ body.text }}"}
    hooks = {"once": hook, "named": hook | {"session": "one"}}
    await world.start(http={"port": 0, "token": TOKEN}, webhooks=hooks)
    await world.dm(world.ben, "chat", files=[File("a.txt", "text/plain", b"a")])
    model.script(calls("report", name="made", mime="text/plain", hex="00"))
    for text, more in [("stateless", {}), ("for a user", {"user": "u/once/1"})]:
        messages = [{"role": "user", "content": text}]
        await post(world, "/v1/chat/completions", model="worker", messages=messages, **more)
    for name in hooks:
        await post(world, f"/hooks/{name}", text=name)
    await until(lambda: len(model.requests) == 6)

    await after(world, 89)
    assert await count(world, "sessions") == 5 and list(world.folder.glob("data/workspaces/*/made"))
    await after(world, 3650)
    assert {text.split()[0] for text in await openings(world)} == {"chat", "for", "named"}
    await until(lambda: not list(world.folder.glob("data/workspaces/*/made")))
    assert len(list(world.folder.glob("data/*/*/files/*/a.txt"))) == 2


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_run_that_someone_has_answered_is_a_conversation(world, chat):
    hook = {"verify": "bearer", "secret": TOKEN, "prompt": "{{ body.text }}"}
    await world.start(webhooks={"alert": hook | {"deliver_to": f"{chat.type}:{chat.room.chat}"}})
    await until(lambda: chat.connected)
    for text in ("ignored", "answered"):
        await post(world, "/hooks/alert", text=text)
        alert = await world.shows(chat.room, f"re {text}")
    await until(lambda: rows(world, "SELECT 1 FROM run_threads LIMIT 1 OFFSET 1"))
    await world.ask(world.ben, world.answered_at(alert.id), "why")
    await after(world, 91)
    assert await openings(world) == {"answered"}


async def test_old_sessions_go_but_none_at_work_or_with_a_live_fork(world, chat, model):
    await world.start(
        retention={"sessions": "30d"},
        approvals={"wait_minutes": 10**6},
        creatures=world.creature(require_approval=["whoami"]),
    )
    await world.dm(world.ben, "forked")
    await world.dm(world.cleo, "idle")
    for (session,) in await rows(world, "SELECT id FROM sessions"):  # too long for one commit
        notes = [world.store.inbox.put(session, Note("filler")) for _ in range(600)]
        await world.store.database.commit(*notes)
        world.gateway.services.engine.runner.wake(session)
    await world.settled()
    model.script(calls("whoami"))
    await world.dm(world.owner, "waiting")
    await until(lambda: count(world, "waits"))
    world.clock.skip(20 * DAY)
    await world.dm(world.ben, "/btw aside")

    async def is_gone():
        world.clock.skip(3600)
        return await count(world, "sessions") == 3

    world.clock.skip(11 * DAY)
    await until(is_gone)  # the gateway's own sweep
    await apply_retention(world.store, world.gateway.services.config)
    assert await openings(world) == {"forked", "waiting"}
    assert "re forked" in await world.dm(world.ben, "/search forked")
    assert await world.dm(world.cleo, "back") == "re back"


@pytest.mark.sqlite
async def test_old_files_go_and_status_shows_the_disk_in_use(world, model):
    await world.start(retention={"media": "30d", "workspaces": "60d"})
    await world.dm(world.ben, "keep", files=[File("a.txt", "text/plain", b"a " * 1500)])
    (outside := world.folder / "outside").mkdir()
    (outside / "kept").write_text("x" * 10**6)
    [workspace] = world.folder.glob("data/workspaces/*")
    (workspace / "link").symlink_to(outside)
    assert "workspaces 3.0 kB, media 3.0 kB" in (await kt(world.folder, "status")).output
    for days, expected in [(29, (3000, 3000)), (2, (3000, 0)), (30, (0, 0))]:
        await after(world, days)
        disk = json.loads((await kt(world.folder, "status", "--json")).output)["disk"]
        assert (disk["workspaces"], disk["media"]) == expected and disk["database"] > 0
    assert (outside / "kept").exists()
    assert await world.dm(world.ben, "still there") == "re there"


@pytest.mark.slow
async def test_what_only_grows_is_pruned_once_nothing_needs_it(world, chat):
    hook = {"verify": "bearer", "secret": TOKEN, "prompt": "p", "dedupe_for": "200d"}
    await world.start(webhooks={"slow": hook})
    await world.dm(world.cleo, "first")
    await world.settled()
    await kt(world.folder, "sessions", "delete", *(await rows(world, "SELECT id FROM sessions"))[0])
    await world.start(webhooks={"slow": hook}, creatures=world.creature(system_prompt="Anew."))
    chat.inject("send", "refuse")
    await world.dm(world.ben, "second")
    await world.settled()
    began = world.clock.now()

    async def left():
        old = [f"input_keys WHERE accepted_at < {began}", f"sent_parts WHERE marked_at < {began}"]
        return [
            bool(await count(world, table)) for table in (*old, "outbox WHERE state = 'failed'")
        ]

    assert await count(world, "contexts") == 2
    for days, expected in [
        (89, [True, True, True]),
        (100, [True, False, False]),
        (220, [False, False, False]),
    ]:
        await after(world, days)
        assert await left() == expected
    assert await count(world, "contexts") == 1
    assert await world.dm(world.ben, "third") == "re third"


@pytest.mark.parametrize("value", [30, 86400, "0d", "5m", "never", "soon"])
def test_a_lifetime_that_may_be_a_slip_is_refused(world, value):
    world.configure(retention={"sessions": value})
    with pytest.raises(ConfigError, match=r"retention.sessions.*such as 30d"):
        load_config(world.folder / "gateway.yaml")


def test_a_default_can_be_turned_off(world):
    world.configure(retention={"runs": " Forever", "undelivered": "off"})
    kept = load_config(world.folder / "gateway.yaml").settings.retention
    assert kept.runs is kept.undelivered is None
