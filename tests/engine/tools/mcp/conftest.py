import json
import sys
from contextlib import suppress

import psutil
import pytest

from kt_engine.tools.mcp.server import Server
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.mcp.toolset import McpTools
from tests.engine.tools.calling import context_in
from tests.samples import TOY
from tests.waiting import SkippingClock, until


class Rig:
    """Servers that run in one folder, and the tools of the latest toolset."""

    def __init__(self, folder):
        self.folder = folder
        self.clock = SkippingClock()
        self.context = context_in(folder / "workspace")
        self.toolsets = []

    def server(self, name="toy", **settings):
        if not {"url", "command"} & set(settings):
            settings |= {"command": sys.executable, "args": ["-S", TOY]}
        return Server(ServerSettings(name=name, **settings), self.folder, clock=self.clock)

    async def start(self, *servers, **settings):
        servers = servers or [self.server(**settings)]
        self.toolsets.append(McpTools(servers))
        await self.toolsets[-1].start()
        return servers[0]

    async def stop(self):
        for toolset in self.toolsets:
            await toolset.stop()

    @property
    def tools(self):
        return {tool.name: tool for tool in self.toolsets[-1].tools()}

    async def run(self, tool, /, **arguments):
        return await self.tools[tool].run(arguments, self.context)

    async def call(self, tool, /, **args):
        return await self.run("mcp_call", server="toy", tool=tool, args=args)

    async def about(self):
        return json.loads((await self.call("about")).output)

    def offer(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps(tools))

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []

    def processes(self):
        """All that run in the folder, whoever their parent is by now."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self.folder):
                    found.append(process)
        return found


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(tmp_path.resolve())
    yield rig
    await rig.stop()
    await until(lambda: not rig.processes())
