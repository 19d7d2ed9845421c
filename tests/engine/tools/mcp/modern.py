"""A server on the SDK, and so on the newest protocol."""

from mcp.server import MCPServer
from mcp.server.mcpserver import Context


def build():
    server = MCPServer("modern")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @server.tool()
    async def learn(context: Context) -> str:
        server.add_tool(lambda: "new", name="learnt")
        await context.notify_tools_changed()
        return "done"

    return server


if __name__ == "__main__":
    build().run()
