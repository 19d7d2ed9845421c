"""A SAMPLE MCP server. It reaches no real system: its two services and their incident are made up.

It lets you try the whole path from an alert to an approval. For real use, put the servers of your
own monitoring and deployment tools in its place, in config.yaml.
The incident is back whenever the gateway is restarted or reloaded.
"""

from dataclasses import dataclass

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)
SAMPLE = "(Sample data, from no real system.)"


@dataclass(frozen=True)
class Release:
    version: str
    change: str
    error_percent: float
    log: str


RELEASES = {  # the running one last
    "checkout": [
        Release("v41", "Reword the receipt", 0.1, "INFO POST /orders 201 84ms"),
        Release(
            "v42",
            "Cut the database pool from 50 to 5",
            18.4,
            "ERROR POST /orders 500 timed out waiting for a database connection (5 of 5 in use)",
        ),
    ],
    "payments": [Release("v17", "Update the card library", 0.0, "INFO POST /charges 200 131ms")],
}

server = MCPServer("sample-ops", log_level="WARNING")


def releases_of(service: str) -> list[Release]:
    if service not in RELEASES:
        raise ToolError(f"There is no service {service!r}. There are: {', '.join(RELEASES)}.")
    return RELEASES[service]


@server.tool(annotations=READS)
def get_health(service: str) -> str:
    """Give a service's running version, and the share of its requests that fail."""
    running = releases_of(service)[-1]
    return f"{service} {running.version}: {running.error_percent}% of requests fail. {SAMPLE}"


@server.tool(annotations=READS)
def get_logs(service: str) -> str:
    """Give a service's commonest recent log line."""
    return f"{releases_of(service)[-1].log}\n{SAMPLE}"


@server.tool(annotations=READS)
def get_deploys(service: str) -> str:
    """List a service's deploys, the latest first."""
    lines = [f"{release.version}: {release.change}" for release in reversed(releases_of(service))]
    return "\n".join([*lines, SAMPLE])


@server.tool()
def roll_back(service: str, to_version: str, reason: str) -> str:
    """Go back to an earlier version. `reason` is the evidence, in a sentence for the approver."""
    releases = releases_of(service)
    earlier = [release.version for release in releases[:-1]]
    if to_version not in earlier:
        raise ToolError(f"{service} has no earlier version {to_version!r}. See get_deploys.")
    del releases[earlier.index(to_version) + 1 :]
    return f"{service} now runs {to_version}. {SAMPLE}"


@server.tool()
def restart(service: str, reason: str) -> str:
    """Restart a service. `reason` is the evidence, in a sentence for the approver."""
    return f"{service} was restarted, on {releases_of(service)[-1].version}. {SAMPLE}"


if __name__ == "__main__":
    server.run()
