"""`python -m tests.released.populate FILE.tar.gz` backs up a gateway that has done most things.

Run it for each release that changes the stored format, and never replace an earlier archive.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from kt_engine.models.messages import Usage
from kt_engine.session import inputs
from kt_engine.session.parties import Audience, Principal
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.backup import back_up
from tests.emulators.models import ChatApi, calls, dead, fails, overflows, says
from tests.emulators.telegram import Telegram
from tests.engine.small_model import summarising
from tests.gateway.maintenance.helpers import TOOLS, planting
from tests.samples import picture
from tests.visitors import visiting
from tests.waiting import until
from tests.world import World, parrot

HOOK_SECRET = "a-secret-for-the-archive"
TEAM = "name: desk\ncreatures: [{name: writer, output_wiring: [reviewer]}, {name: reviewer}]"


def settings(world):
    (world.folder / "terrarium.yaml").write_text(TEAM)
    creatures = world.creature(
        tools=TOOLS,
        subagents=["worker"],
        require_approval="whoami",
        compact={"keep_recent_turns": 1},
    )
    hook = {"creature": "worker", "verify": "bearer", "secret": HOOK_SECRET, "prompt": "Deployed"}
    return {
        "route": {"awareness": "conversation"},
        "creatures": creatures | {"desk": "terrarium.yaml"},
        "webhooks": {"deploys": hook | {"deliver_to": f"telegram:{world.chat.room.chat}"}},
        "schedules": {"yearly": {"creature": "worker", "every": "365d", "prompt": "Review"}},
    }


async def deliver_hook(site):
    sender, key = site.script(HOOK_SECRET), {"Idempotency-Key": "deploy-1"}
    return await sender.request("POST", "/hooks/deploys", headers=key, json={})


async def _finished_work(world, site):
    chat, model = world.chat, world.model
    model.script(planting() + calls("worker", task="Look around"))
    await world.dm(world.ben, "My locker is 318", files=[picture()])
    await world.dm(world.ben, "A mistake")
    await world.dm(world.ben, "!undo")
    await world.dm(world.ben, "!btw an aside")
    await world.at_rest()
    await world.dm(world.ben, "!merge")
    await world.dm("4004", "A stranger asks to be paired")
    await deliver_hook(site)
    await world.shows(chat.room, "Deployed")
    await site.script().send("A haiku", "desk")
    member = await site.member("reader")
    await (await member.chat()).ask("in the browser", "re browser")
    await world.at_rest()


async def _compactions(world):
    """One that works, and then one that does not."""
    for summary in (says("They counted to three."), fails(400)):
        world.model.respond = lambda r, summary=summary: summary if summarising(r) else parrot(r)
        for word in ("one", "two", "three"):
            await world.dm(world.cleo, f"{'and so on ' * 300}{word}")
        world.model.script(overflows())
        await world.dm(world.cleo, "four")
        await world.at_rest()


async def _unfinished_work(world, site):
    chat, model = world.chat, world.model
    model.script(calls("whoami"))
    await chat.say(world.ben, chat.room, "Overheard")
    await world.ask(world.owner, chat.room, "Who am I?", mention=True)
    await chat.press(world.owner, chat.seen(chat.room)[-1], "Always here")
    await until(lambda: model.requests[-1].messages[-1][0] == "tool")
    await world.at_rest()
    model.script(calls("whoami"))
    await world.dm(world.owner, "Ask me again")
    model.script(dead(), dead())
    await chat.say(world.cleo, chat.dm(world.cleo), "cut off")
    await until(lambda: model.active)
    asked = len(model.requests)
    await site.start(**settings(world))
    await until(lambda: len(model.requests) > asked)
    chat.inject("send", 3600)
    await chat.say(world.ben, chat.dm(world.ben), "undelivered")
    await until(lambda: not chat.faults["send"])


async def _every_kind_of_input(store):
    """They wait in a session that is no gateway's to run."""
    sender = Principal("caller", "script", "A script")
    waiting = (
        inputs.Message("Hello", sender),
        inputs.Note("A note"),
        inputs.Stop(),
        inputs.Answer("ticket", "Yes", sender),
        inputs.Rewind(0),
        inputs.Compact(sender),
        inputs.Summary("child", "A summary", Usage(1, 2), "", {}),
    )
    await store.database.commit(
        store.sessions.create("parked", "worker", "library", Audience("service", "script")),
        *(store.inbox.put("parked", item) for item in waiting),
    )


async def main(archive):
    with tempfile.TemporaryDirectory(prefix="kt-", dir="/tmp") as folder:
        async with Telegram() as chat, ChatApi() as model:
            world = World(Path(folder), chat, model)
            async with visiting(world) as site:
                await site.start(**settings(world))
                await _finished_work(world, site)
                await _compactions(world)
                await _unfinished_work(world, site)
                await _every_kind_of_input(world.store)
            await world.stop()
            back_up(DataFolder(world.folder / "data"), archive, world.clock.now())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
