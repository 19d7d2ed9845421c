"""`kt-gateway connections`."""

from functools import partial
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, listing_group, report

commands = typer.Typer()
connections = listing_group(commands, "connections", "List, make and end sign-ins to MCP servers.")

Server = Annotated[str, typer.Argument(help="Its name under `mcp_servers`.")]


@connections.command("list")
def list_connections(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List who has signed in to which server."""
    report(config, reports.connections.listing, as_json)


@connections.command()
def connect(server: Server, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Print a link to sign in with: for everyone if the server is shared, or else for you."""
    report(config, partial(reports.connections.connect, server), as_json)


@connections.command()
def disconnect(
    server: Server,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="End theirs. The list has the ids.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """End a sign-in that you made, or a person's, and revoke its tokens."""
    report(config, partial(reports.connections.disconnect, server, person))
