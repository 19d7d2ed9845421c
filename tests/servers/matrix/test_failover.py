"""Two real nodes on PostgreSQL and Temporal share one Matrix device."""

from tests.cluster.conftest import (  # noqa: F401
    cluster,
    database_url,
    postgres,
    temporal,
    temporal_server,
)
from tests.cluster.nodes import Node, Nodes
from tests.servers.matrix.platform import PASSWORD
from tests.waiting import until


async def test_another_node_goes_on_as_the_same_device(world, chat, model, cluster):  # noqa: F811
    def devices():
        keys = chat.call(world.ben, "POST", "keys/query", device_keys={chat.bot: []})
        return keys["device_keys"][chat.bot]

    world.configure(cluster=cluster, account={"access_token": None, "password": PASSWORD})
    async with Nodes(world.folder, cluster["database"]) as nodes:
        await nodes.start(Node, Node)
        await until(lambda: chat.connected)
        assert await world.dm(world.ben, "one") == "re one"
        await nodes.settled()
        before = devices()
        await (await nodes.holder("matrix")).kill()
        await chat.say(world.ben, dm := chat.dm(world.ben), "two")
        await until(lambda: chat.seen(dm)[1:], timeout=60)
        await nodes.settled()
        assert chat.texts(dm) == ["re one", "re two"]
        assert devices() == before and len(before) == 1
