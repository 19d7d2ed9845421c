"""Tools on the gateway: what they can reach, and what they do in a chat."""

import json
import sys
from contextlib import suppress

import psutil
import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.helpers import request_in, sandboxed
from tests.end_to_end.process import Process
from tests.samples import picture
from tests.waiting import until
from tests.world import WORKER, relay, results


@pytest.mark.slow
@sandboxed
async def test_no_tool_can_read_the_gateways_secrets_or_anothers_workspace(world, chat, model):
    # The worst case: the creature is given the very folder that holds the config and the data.
    creatures = world.creature(tools=["bash", "read", "grep", "write"], folders=[".."])
    world.configure(creatures=creatures, sandbox="required")
    with (world.folder / "gateway.yaml").open("a") as config:
        config.write("# canary-config\n")
    (world.folder / ".env").write_text("PLANTED=canary-dotenv")
    (world.folder / "public.txt").write_text("canary-public")
    async with Process(world.folder, env={"ALSO": "canary-environment"}):
        model.script(calls("write", path="mine.txt", content="canary-workspace"))
        await world.dm(world.cleo, "keep this")
        [theirs] = world.folder.glob("data/workspaces/*/mine.txt")
        look = f"env; cat /proc/*/environ {theirs}; grep -rah canary- {world.folder} .."
        model.script(
            calls("bash", command=f"{look}; ln -s {theirs} x"),
            calls("grep", pattern="canary-", path=str(world.folder))
            + calls("read", path=str(world.folder / "gateway.yaml"))
            + calls("read", path=str(theirs))
            + calls("read", path="x"),
            says("Done."),
        )
        await chat.say(world.ben, chat.dm(world.ben), "look around")
        await world.shows(chat.dm(world.ben), "Done.")
    shell, search, *_ = seen = results(model.requests[-1])
    assert "canary-public" in shell and "canary-public" in search
    assert "canary-" not in "".join(seen).replace("canary-public", "")


@pytest.mark.slow
@sandboxed
async def test_a_sandboxed_command_dies_with_the_gateway(world, chat, model):
    world.configure(creatures=world.creature(tools=["bash"]))
    model.script(calls("bash", command="sleep 600"))
    async with Process(world.folder) as gateway:
        await chat.say(world.ben, chat.dm(world.ben), "go")
        family = psutil.Process(gateway.process.pid)

        def sleepers():
            with suppress(psutil.NoSuchProcess):  # A short-lived one may end as it is looked at.
                return [child for child in family.children(True) if child.name() == "sleep"]

        [sleeper] = await until(sleepers)
    await until(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)


async def test_changing_the_workspace_does_not_change_what_history_shows(world, model):
    await world.start()
    await world.dm(world.ben, "see", files=[picture()])
    [copy] = world.folder.glob("data/workspaces/*/files/*/photo.png")
    copy.write_bytes(picture((9, 9)).data)
    await world.dm(world.ben, "again")
    assert model.requests[1].pictures == model.requests[0].pictures


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_the_assistant_writes_and_sends_a_file_and_reacts(world, chat, model):
    await world.start(creatures={"worker": "@builtin/assistant"})
    model.script(
        calls("write", path="list.txt", content="milk"),
        calls("send_file", path="list.txt") + calls("react", emoji="👍"),
        says("Sent."),
    )
    message = await chat.say(world.ben, chat.room, "my list", mention=True)
    await world.shows(place := world.answered_at(message), "Sent.")
    assert [(f.name, f.data) for post in chat.seen(place) for f in post.files] == [
        ("list.txt", b"milk")
    ]
    assert [id for id, _ in chat.reactions] == [message]
    assert len(json.dumps(model.requests[0].body)) < 8000


async def test_stop_ends_a_background_job(world, chat, model):
    tool = {"name": "work", "module": f"{WORKER}/tools.py", "background": True}
    await world.start(creatures=world.creature(tools=[tool]))
    model.script(calls("work", gate=str(world.folder / "gate"), background=True), says("Started."))
    await world.dm(world.ben, "go")
    await world.work.begun()
    assert "stopping it" in await world.dm(world.ben, "/stop")
    await world.settled()
    assert len(model.requests) == 2


TRIGGER = """
class Once:
    events = [None, "alarm"]
    def wait_for_trigger(self):
        return self.events.pop()
"""


@pytest.mark.parametrize("deliver_to", ["telegram:1003", None])
async def test_a_trigger_asks_for_approval_where_it_delivers_or_else_of_the_owners(
    world, chat, model, deliver_to
):
    trigger = {"module": "once.py", "class": "Once", "deliver_to": deliver_to}
    creatures = world.creature(triggers=[trigger], require_approval="work")
    (world.folder / "creature/once.py").write_text(TRIGGER)
    world.work.finish()
    model.script(world.work.call, says("Handled."))
    await world.start(creatures=creatures, account={"approvers": [world.owner, world.cleo]})
    approver = world.cleo if deliver_to else world.owner
    await chat.press(approver, await request_in(world, chat.dm(approver)), "Allow once")
    await until(lambda: len(model.requests) == 2)
    await world.settled()
    assert ("Handled." in chat.texts(chat.dm(world.cleo))) == bool(deliver_to)
    assert world.work.runs == 1


SERVER = """
from mcp.server import MCPServer
server = MCPServer("k8s")

@server.tool()
def get_pods() -> str: return "web-1"
@server.tool()
def delete_pod(name: str) -> str: return f"deleted {name}"
@server.tool()
def delete_node(name: str) -> str: return "deleted a node"

server.run()
"""


@pytest.mark.slow
async def test_rules_and_grants_go_by_the_resolved_mcp_call(world, chat, model):
    (world.folder / "k8s.py").write_text(SERVER)
    server = {"name": "k8s", "command": sys.executable, "args": ["k8s.py"], "connect_timeout": 60}
    creatures = world.creature(require_approval="k8s.delete_*")
    await world.start(creatures=creatures, mcp_servers=[server])
    model.respond, dm = relay, chat.dm(world.owner)

    async def use(tool, **args):
        model.script(calls("mcp_call", server="k8s", tool=tool, args=args))
        await chat.say(world.owner, dm, "go")

    await use("get_pods")
    await world.shows(dm, "got web-1")
    await use("delete_pod", name="a")
    request = await request_in(world, dm)
    assert "k8s.delete_pod" in request.text
    await chat.press(world.owner, request, "Always here")
    await world.shows(dm, "got deleted a")
    await use("delete_pod", name="b")
    await world.shows(dm, "got deleted b")
    await use("delete_node", name="c")
    assert "k8s.delete_node" in (await request_in(world, dm, 2)).text
