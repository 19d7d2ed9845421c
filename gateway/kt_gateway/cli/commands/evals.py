"""The subcommand `eval`, which replays real turns, runs test cases, or writes turns as cases."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kt_gateway.cli import reports
from kt_gateway.cli.common import AsJson, ConfigFile, with_config

commands = typer.Typer()

_CHANGE = {"--with", "--draft", "--llm"}
_SAMPLE = {"--replay", "--marked", "--since"}


@commands.command("eval")
def evaluate(
    creature: Annotated[str, typer.Argument(help="Its name. For cases, a folder will do too.")],
    replay: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="Replay its latest N turns.")
    ] = None,
    marked: Annotated[
        bool, typer.Option("--marked", help="Replay the turns that are kept as test cases.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Replay the turns since 2027-03-01, or 7d.")
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with a replay, or show its report.")
    ] = None,
    folder: Annotated[
        str | None, typer.Option("--with", metavar="FOLDER", help="Try this changed creature.")
    ] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Try its draft from Studio.")] = False,
    llm: Annotated[str | None, typer.Option(metavar="NAME", help="Try this model.")] = None,
    cases: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A file or folder of cases. Default: its evals/."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model that judges by cases' rubrics.")
    ] = None,
    junit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the cases' results as JUnit XML."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Copy the turns that are kept as cases to a new file."),
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="Show every replayed turn that changed, in full.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run a creature's test cases, or replay its real turns. Nothing is posted or remembered.

    It exits 1 if a case fails, or if a replay stops early.
    """
    flags = {
        **{"--replay": replay, "--marked": marked, "--since": since, "--resume": resume},
        **{"--with": folder, "--draft": draft, "--llm": llm, "--all": show_all},
        **{"--cases": cases, "--judge": judge, "--junit": junit, "--export": export},
    }
    given, evals = {flag for flag, value in flags.items() if value}, reports.evals
    if folder and draft:
        raise typer.BadParameter("give either --with or --draft")
    change = evals.change_of(folder, draft, llm)
    if export:
        _allow(given, "--export", set())
        command = partial(evals.export, creature, export, yes)
    elif resume:
        _allow(given, "--resume", {"--all"})
        command = partial(evals.resume, creature, resume, yes, show_all)
    elif given & _SAMPLE:
        _allow(given, max(given & _SAMPLE), {*_SAMPLE, *_CHANGE, "--all"})
        command = partial(evals.replay, creature, change, replay, since, marked, yes, show_all)
    else:
        _allow(given, "--cases", {*_CHANGE, "--judge", "--junit"})
        command = partial(evals.cases, creature, change, cases, judge, junit)
    made, has_failed = with_config(config, partial(evals.with_services, command))
    made.print(as_json)
    raise typer.Exit(int(has_failed))


def _allow(given: set[str], flag: str, others: set[str]) -> None:
    if odd := given - {flag, *others}:
        raise typer.BadParameter(f"{min(odd)} does not go with {flag}")
