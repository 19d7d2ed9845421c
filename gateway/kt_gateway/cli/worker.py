"""`kt-gateway worker`."""

from typing import Annotated

import typer

from kt_gateway.cli.common import ConfigFile, plain_errors
from kt_gateway.cli.daemon import Level

commands = typer.Typer()


@commands.command()
def worker(
    config: ConfigFile = None,
    log_level: Annotated[Level, typer.Option(case_sensitive=False)] = Level.INFO,
    log_json: Annotated[bool, typer.Option("--log-json", help="Log lines of JSON.")] = False,
) -> None:
    """Take a cluster's turns, with no port and no platform's link."""
    import asyncio

    from kt_gateway.config.load import load_config
    from kt_gateway.logs import configure_logs
    from kt_gateway.serve import work

    configure_logs(log_level, as_json=log_json)
    with plain_errors():
        asyncio.run(work(load_config(config)))
