"""The client that the MCP conformance suite runs, once for each scenario.

It is a whole gateway. A person on Telegram asks for the server's first tool, and opens each link
that they are sent. The suite judges by what its servers see.
"""

import asyncio
import json
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from kt_engine.tools.mcp.oauth import discover
from kt_engine.tools.mcp.settings import ServerSettings
from tests.emulators.models import ChatApi, calls, says
from tests.emulators.telegram import Telegram
from tests.gateway.connections.helpers import LINK, Browser, call, settings_for
from tests.waiting import until
from tests.world import World, results

METADATA_URL = "https://conformance-test.local/client-metadata.json"


def respond(request):
    match results(request):
        case []:
            return calls("mcp_list", server="tracker")
        case [listed] if tool := re.match(r"([\w-]+)(:|$)", listed):
            return call(tool[1])
    return says(f"Finished: {results(request)[-1]}")


async def oauth_for(url):
    """What the operator would put under `oauth`."""
    match os.environ["MCP_CONFORMANCE_SCENARIO"]:
        case "auth/basic-cimd":
            return {"metadata_url": METADATA_URL}
        case "auth/2025-03-26-oauth-metadata-backcompat":  # Its metadata names another issuer.
            return {"check_issuer": False}
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if "client_id" not in given:
        return {}
    issuer = (await discover(ServerSettings(name="tracker", url=url))).issuer
    return {"issuer": issuer, **{key: given[key] for key in ("client_id", "client_secret")}}


async def converse(world, url):
    server = {"name": "tracker", "url": url, "auth": "per_person", "oauth": await oauth_for(url)}
    settings = settings_for(world, SimpleNamespace(config=lambda: server))
    world.model.respond, dm, opened = respond, world.chat.dm(world.ben), set()
    await world.start(**settings)
    await world.chat.say(world.ben, dm, "Use the tracker.")

    async def has_finished():
        said = "\n".join(world.chat.texts(dm))
        for link in set(LINK.findall(said)) - opened:
            opened.add(link)
            await Browser().connect(link, "ben")
        return "Finished" in said and said

    print(await until(has_finished, timeout=240))


async def main(url):
    with TemporaryDirectory() as folder:
        os.environ["KT_HOME"] = folder
        async with Telegram() as chat, ChatApi() as model:
            world = World(Path(folder), chat, model)
            try:
                await converse(world, url)
            finally:
                await world.stop()


asyncio.run(main(sys.argv[-1]))
