"""`python -m tests.released.populate FILE.tar.gz` backs up a gateway that has done most things.

Run it for each release that changes the stored format, and never replace an earlier archive.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from kt_engine.models.messages import Usage
from kt_engine.session import inputs
from kt_engine.session.parties import Audience, Principal
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.backup import back_up
from kt_gateway.members import admin_password
from kt_gateway.members.roster import Roster
from kt_gateway.review.editing.drafts import DraftFile, Drafts
from tests.emulators.embeddings import Embeddings
from tests.emulators.mcp_oauth import Tracker
from tests.emulators.models import ChatApi, calls, dead, fails, overflows, says
from tests.emulators.telegram import Telegram
from tests.end_to_end.helpers import request_in
from tests.engine.small_model import summarising
from tests.gateway.connections.helpers import call, connect, settings_for
from tests.gateway.maintenance.helpers import DONE, TOOLS, count, kt, planting, rows
from tests.samples import picture
from tests.visitors import PASSWORD, visiting
from tests.waiting import until
from tests.world import WORKER, World, parrot

HOOK_SECRET = "a-secret-for-the-archive"
CREDENTIALS_KEY = "the-key-to-the-vault-in-the-archive"
TEAM = "name: desk\ncreatures: [{name: writer, output_wiring: [reviewer]}, {name: reviewer}]"
CREW = "name: crew\nroot: {}\ncreatures: [{name: hand}]"
LEAVER = "5005"


def settings(world, **support):
    """Each creature lies in the world's folder, so that no path of the checkout is stored."""
    shutil.copytree(WORKER, world.folder / "base", dirs_exist_ok=True)
    worker = {
        "base_config": "../base",
        "tools": TOOLS,
        "subagents": ["worker"],
        "require_approval": "whoami",
        "compact": {"keep_recent_turns": 1},
    }
    files = {
        "worker/config.yaml": yaml.safe_dump(worker),
        "data/credentials-key": CREDENTIALS_KEY,  # A backup leaves it out.
        "support/config.yaml": yaml.safe_dump({"knowledge": [{"path": "faq"}], **support}),
        "support/faq/refunds.md": "# Refunds\n\nA refund takes five days.\n",
        "desk/terrarium.yaml": TEAM,
        "crew/terrarium.yaml": CREW,
    }
    for name, text in files.items():
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_text(text)
    hook = {
        "creature": "worker",
        "verify": "bearer",
        "secret": HOOK_SECRET,
        "prompt": "Deployed",
        "correlate_by": "production",
        "deliver_to": f"telegram:{world.chat.room.chat}",
    }
    return {
        "account": {"allow": [*world.chat.users, LEAVER]},
        "route": {"awareness": "conversation"},
        "creatures": {name: name for name in ("worker", "support", "desk", "crew")},
        "webhooks": {"deploys": hook},
        "schedules": {"yearly": {"creature": "worker", "every": "365d", "prompt": "Review"}},
        "watch_files": False,
    }


async def deliver_hook(site):
    sender, key = site.script(HOOK_SECRET), {"Idempotency-Key": "deploy-1"}
    return await sender.request("POST", "/hooks/deploys", headers=key, json={})


async def _run(world, *arguments):
    result = await kt(world.folder, *arguments)
    assert result.exit_code == 0, result.output


async def _stored(world, table):
    await until(lambda: count(world, table))
    await world.at_rest()


async def _renamed_creature(world, site):
    await site.start(**settings(world) | {"creatures": {"worker": "worker", "help": "support"}})
    await site.script().send("Is anyone there?", "help")
    await world.stop()
    world.configure(**settings(world))
    await _run(world, "rename", "creature", "help", "support")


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
    await world.at_rest()
    model.script(calls("group_add_node", name="second", like="hand", brief="Help out"))
    await site.script().send("Take on help", "crew")
    await world.at_rest()
    await world.dm(world.ben, "!link")
    await world.dm(world.ben, "!voice off")
    await world.dm(LEAVER, "Forget me")
    await chat.command(LEAVER, chat.dm(LEAVER), "erase", "yes")
    await world.shows(chat.dm(LEAVER), DONE)


async def _members(world, site):
    member = await site.member("reader")
    await (browser := await member.chat()).ask("in the browser", "re browser")
    world.model.script(calls("report", name="a.txt", mime="text/plain", hex=b"A report".hex()))
    await member.upload([("notes.txt", b"Some notes")], "Report on these")
    await browser.hears("re sent")
    await Roster(world.store).invite("newcomer")
    await world.at_rest()


async def _rooms(world, site):
    """One that is paused and has a new id, and one that the creature has left."""
    chat = world.chat
    await site.start(**settings(world) | {"route": {"ambient": {"quiet_seconds": 1}}})
    await world.command(world.owner, group := chat.new_group(), "pause")
    chat.migrate(group)
    await _stored(world, "moved_chats")
    world.model.script(calls("room", action="leave"), says("[SILENT]"))
    await chat.say(world.ben, chat.new_group(), "Leave us to it")
    await _stored(world, "departures")


async def _other_services(world, site):
    """Someone's account on an MCP server, and the vectors of documents and of turns."""
    chat, model = world.chat, world.model
    async with Tracker() as tracker, Embeddings() as embeddings:
        support = {"tools": ["search_memory"], "memory": {"embedding": embeddings.settings}}
        await site.start(**settings_for(world, tracker, **settings(world, **support)))
        await connect(world, world.ben, "ben")
        model.script(call())
        await chat.say(world.ben, group := chat.new_group(), "Who am I there?", mention=True)
        await chat.press(world.ben, await request_in(world, group), "Allow here")
        await world.shows(group, "signed in as ben")
        await _stored(world, "knowledge_vectors")
        model.script(says("Five days [1]."), calls("search_memory", query="refund"))
        for text in ("How long does a refund take?", "What did I ask?"):
            body = {"model": "support", "messages": [{"role": "user", "content": text}]}
            await site.script().act("/v1/chat/completions", {"X-Session-Id": "refunds"}, **body)
        await world.stop()
    model.respond = parrot


async def _review(world, site):
    chat, dm = world.chat, world.chat.dm(world.owner)
    await world.dm(world.owner, "A poor answer")
    await world.at_rest()
    await chat.react(world.owner, chat.seen(dm)[-1].id, "👎")
    await _stored(world, "ratings")
    [(session, position)] = await rows(world, "SELECT session, position FROM ratings")
    await _run(world, "review", "keep", f"{session}:{position}")
    await _run(world, "review", "answer", "support", "Do you ship to Norway?", "In nine days.")
    await site.script().send("Who painted Guernica?", "support")
    await _run(world, "eval", "support", "--replay", "1", "--json")
    drafts = Drafts(world.gateway.services)
    draft, name = await drafts.open("support"), "support/config.yaml"
    edit = DraftFile(text="system_prompt: Be curt.", base=drafts.editable(draft)[name].base)
    await drafts.save("support", draft.revision, {name: edit})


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
    model.respond = lambda _: fails(503)
    await site.script().act("/api/creatures/worker/messages?wait=0", text="delayed")
    await until(lambda: count(world, "delayed_turns"))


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
                await _renamed_creature(world, site)
                await _rooms(world, site)
                await _other_services(world, site)
                await site.start(**settings(world))
                await _finished_work(world, site)
                await _members(world, site)
                await _review(world, site)
                await _compactions(world)
                await _unfinished_work(world, site)
                await admin_password.change(world.store.database, PASSWORD)
            await world.stop()
            async with (data := DataFolder(world.folder / "data")).store() as store:
                await _every_kind_of_input(store)
            back_up(data, archive, world.clock.now())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
