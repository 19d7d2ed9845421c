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

    @server.resource("notes://today", description="What is planned.")
    def today() -> str:
        return "milk"

    @server.resource("notes://day/{day}")
    def day(day: str) -> str:
        return f"nothing on {day}"

    @server.prompt(description="Reviews a text.")
    def review(text: str, tone: str = "kind") -> str:
        return f"Be {tone} about {text}."

    return server


if __name__ == "__main__":
    build().run()
