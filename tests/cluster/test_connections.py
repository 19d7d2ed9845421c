"""A link that one node makes, and another serves."""

from tests.cluster.nodes import Node, Nodes
from tests.gateway.connections.conftest import tracker as tracker
from tests.gateway.connections.helpers import Browser, call, link_for, settings_for
from tests.ports import free_port
from tests.waiting import until


async def test_the_turn_goes_on_when_the_callback_reaches_another_node(
    world, chat, model, tracker, cluster
):
    settings, dm, browser = settings_for(world, tracker), chat.dm(world.ben), Browser()
    ports = str(free_port()), str(settings["http"]["port"])
    world.configure(**settings | {"http": settings["http"] | {"port": "${PORT}"}}, cluster=cluster)
    async with Nodes(world.folder, cluster["database"]) as nodes:
        first, second = nodes.all = [Node(world.folder, port) for port in ports]
        first.env["PORT"], second.env["PORT"] = ports
        await first.start(ready=False)
        model.script(call())
        await chat.say(world.ben, dm, "who am I?")
        link = await link_for(world, world.ben)
        back = await browser.sign_in(link.replace(f":{ports[1]}/", f":{ports[0]}/"), "ben")
        await first.kill()
        await second.start()
        assert (await browser.get(back)).status == 200
        await until(lambda: "got signed in as ben" in chat.texts(dm), timeout=90)
