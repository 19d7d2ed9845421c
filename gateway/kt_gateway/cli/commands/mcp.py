"""The subcommand that offers the creatures to an MCP client."""

import typer

from kt_gateway.cli.common import ConfigFile, plain_errors

commands = typer.Typer()


@commands.command()
def mcp(config: ConfigFile = None) -> None:
    """Offer each creature as a tool, over MCP on standard input and output."""
    import asyncio

    from kt_gateway.app.logs import configure_logs
    from kt_gateway.cli.mcp_stdio import serve
    from kt_gateway.config.load import load_config

    configure_logs("info", as_json=False)
    with plain_errors():
        asyncio.run(serve(load_config(config)))
