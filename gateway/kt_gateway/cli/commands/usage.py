"""`kt-gateway usage`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from kt_gateway.cli.common import AsJson, ConfigFile, Report, report

if TYPE_CHECKING:
    from kt_engine.store.store import Store
    from kt_gateway.config.load import Config

commands = typer.Typer()


@commands.command()
def usage(
    day: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The day to show, as YYYY-MM-DD. Default: today."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many of each kind.")] = 20,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what was spent today and this month, and by whom."""
    from dataclasses import asdict

    from kt_gateway.core.budgets.report import spenders
    from kt_gateway.core.budgets.wording import summary

    async def listing(config: "Config", store: "Store") -> Report:
        found = await spenders(config.settings, store, day.date() if day else None, top)
        data = [
            {
                "scope": s.budget_key.scope,
                "name": s.name,
                **asdict(s.spent),
                "caps": [*map(asdict, s.caps)],
            }
            for s in found
        ]
        return Report([f"{s.name}: {summary(s.spent, s.caps)}" for s in found], data)

    report(config, listing, as_json)
