"""Every node finds the same problems, and the owner is told of each once."""

from tests.cluster.nodes import Node, Nodes
from tests.emulators.models import fails
from tests.gateway.core.test_outages import Provider
from tests.waiting import until


async def test_two_nodes_tell_of_an_outage_and_a_refused_config_once(world, chat, cluster):
    owners = chat.dm(world.owner)
    world.configure(cluster=cluster)
    async with Nodes(world.folder, cluster["database"]) as nodes:
        await nodes.start(Node, Node)
        provider = Provider(world, fails(401))
        await chat.say(world.ben, chat.dm(world.ben), "one")
        await until(lambda: "is failing" in str(chat.texts(owners)), timeout=60)
        world.configure(cluster=cluster, budgets={"totl": {}})
        await until(lambda: all("not reloaded" in node.output for node in nodes.all))
        await world.shows(owners, "totl")
        provider.mend()
        world.configure(cluster=cluster)
        await until(lambda: all("Reloaded" in node.output for node in nodes.all))
        await until(lambda: "re one" in chat.texts(chat.dm(world.ben)), timeout=60)
        await nodes.settled()
        assert not await nodes.query("SELECT 1 FROM refused_configs")
    for words in ("is failing", "totl"):
        assert sum(words in text for text in chat.texts(owners)) == 1
