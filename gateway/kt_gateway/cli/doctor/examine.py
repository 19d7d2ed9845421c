"""`kt-gateway doctor`: every check at once, reported in order."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict
from pathlib import Path

import typer

from kt_adapters import Finding
from kt_engine.errors import ConfigError
from kt_engine.library.building import skipped_by
from kt_engine.models.catalog import Models
from kt_gateway.app.checking import check
from kt_gateway.cli.doctor.checks import Installation, Result, lines_of, result_of, run_check
from kt_gateway.cli.doctor.machine import cluster_checks, data_checks, port_checks
from kt_gateway.cli.doctor.media import media_checks
from kt_gateway.cli.doctor.models import model_checks
from kt_gateway.cli.doctor.services import account_checks, mcp_checks, sandbox_checks
from kt_gateway.config.load import load_config

_CONFIG = "config"
_MEND = "Mend that, and run this again: what depends on it has not been checked"


async def doctor(file: Path | None, seconds: float, *, as_json: bool) -> int:
    """Print the findings, and return the exit code."""
    results = []
    async for result in _examine(file, seconds):
        results.append(result)
        if not as_json:
            typer.echo("\n".join(lines_of(result)))
    failed = [result.subject for result in results if result.faults]
    findings = [{"subject": r.subject, **asdict(f)} for r in results for f in r.findings]
    if as_json:
        typer.echo(json.dumps({"ok": not failed, "findings": findings}, indent=2))
    else:
        typer.echo(f"\nFaults in: {', '.join(failed)}." if failed else "\nNo faults.")
    return 2 if _CONFIG in failed else int(bool(failed))


async def _examine(file: Path | None, seconds: float) -> AsyncIterator[Result]:
    try:
        config = load_config(file)
    except ConfigError as error:
        yield result_of(_CONFIG, Finding("fault", str(error), _MEND))
        return
    models = Models(config.models)
    try:
        installation = Installation(config, models, check(config, models))
    except ConfigError as error:
        installation = Installation(config, models, {})
        yield result_of(_CONFIG, Finding("fault", str(error), _MEND))
    else:
        yield result_of(_CONFIG, *_remarks(installation))
    local = (data_checks, cluster_checks, port_checks)
    kinds = (*local, account_checks, model_checks, media_checks, mcp_checks, sandbox_checks)
    checks = [each for checks_of in kinds for each in checks_of(installation)]
    for task in [asyncio.create_task(run_check(each, seconds)) for each in checks]:
        yield await task


def _remarks(installation: Installation) -> Iterator[Finding]:
    config = installation.config
    if config.document.path.is_file():
        yield Finding("ok", f"{config.document.path} is valid")
    else:
        yield Finding("ok", "there is no gateway.yaml here, so the environment alone counts")
    for warning in (*config.warnings, *skipped_by(*installation.creatures.values())):
        yield Finding("warning", warning)
    secrets = config.folder / ".env"
    if secrets.is_file() and secrets.stat().st_mode & 0o004:
        yield Finding("warning", f"every user may read {secrets}", f"chmod 600 {secrets}")
