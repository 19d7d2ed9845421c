"""What `eval` does and prints."""

import logging
import secrets
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from xml.etree import ElementTree

import typer
from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from kt_engine.config.timing import zone_name
from kt_engine.errors import ConfigError, NotFoundError
from kt_engine.library.evals.cases import CaseResult, load_cases, require_judge, run_case
from kt_engine.library.evals.trial import TurnSummary
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Usage
from kt_engine.util.text import printable, redact
from kt_gateway.app.wiring import build_services
from kt_gateway.cli.common import Report, iso
from kt_gateway.cli.reports.progress import progress_bar
from kt_gateway.config.budgets import dollars
from kt_gateway.config.load import Config
from kt_gateway.core.services import Services
from kt_gateway.db.replays import Change, Replay
from kt_gateway.db.storage import open_store
from kt_gateway.review.case_export import whose_words, write_cases
from kt_gateway.review.comparison import Comparison, ReplayReport
from kt_gateway.review.replays import MOST_TURNS, Replays, Sample
from kt_gateway.review.trials import open_trials
from kt_gateway.schedules.phrases import parse_since

Ending = tuple[Report, bool]
"""What to print, and whether to exit 1."""

_TURNS_SHOWN = 10
_CHARACTERS_SHOWN = 600


def change_of(folder: str | None, draft: bool, llm: str | None) -> Change:
    """The folder is stored in full, since the replay may be resumed from elsewhere."""
    return Change(folder=folder and str(locate(folder, Path.cwd())), draft=draft, llm=llm)


async def with_services(command: Callable[[Services], Awaitable[Ending]], config: Config) -> Ending:
    """The services have no accounts and run no turns. What a creature prints goes to stderr."""
    logging.getLogger("kt_engine.turn.worker").setLevel(logging.ERROR)  # The report tells of these.
    async with open_store(config) as store:
        with redirect_stdout(sys.stderr):
            return await command(build_services(config, store, {}, Models({}), accounts={}))


async def replay(
    creature: str,
    change: Change,
    count: int | None,
    since: str | None,
    marked: bool,
    yes: bool,
    show_all: bool,
    services: Services,
) -> Ending:
    now, zone = services.store.clock.now(), zone_name(services.settings.timezone)
    try:
        start = parse_since(since[:200], now, zone) if since else 0
    except ValueError as error:
        raise ConfigError(f"--since: {error}") from None
    sample = Sample(count or MOST_TURNS, start, marked)
    planned = await Replays(services).plan(creature, change, sample)
    return await resume(creature, planned.id, yes, show_all, services)


async def resume(creature: str, id: str, yes: bool, show_all: bool, services: Services) -> Ending:
    replays, runner = Replays(services), secrets.token_hex(8)
    if (found := await replays.table.get(id)).creature != creature:
        raise NotFoundError(f"replay {id} is of `{found.creature}`, and not of `{creature}`")
    if found.left:
        typer.echo(await replays.estimate(found), err=True)
        if not yes and sys.stdin.isatty():
            typer.confirm("Go ahead?", default=True, abort=True, err=True)
        typer.echo(f"If it is stopped, go on with: {_resume_command(found)}", err=True)
        await replays.hand_to(id, runner)
        try:
            with progress_bar() as bar:
                task = bar.add_task("Replaying", total=found.turns, completed=found.compared)
                await replays.run(id, runner, lambda: bar.advance(task))
        finally:
            await services.store.database.commit(replays.table.release(id, runner, ""))
    report = await replays.report(id)
    lines = _rendered(_replay_parts(report, show_all))
    return Report(lines, _replay_data(report)), bool(report.replay.left)


async def cases(
    creature: str,
    change: Change,
    where: str | None,
    judge: str | None,
    junit: Path | None,
    services: Services,
) -> Ending:
    is_a_path = creature.startswith("@") or Path(creature).exists()
    if is_a_path and creature not in services.config.creatures and not change.draft:
        file = locate(creature, Path.cwd())
        creature, change = file.parent.name, change_of(change.folder or creature, False, change.llm)
    async with open_trials(services, creature, change) as runner:
        assert runner.creature.version, "a loaded creature has one"
        own = runner.creature.version.folder / "evals"
        if not (where or own.exists()):
            raise ConfigError(
                f"`{creature}` has no cases. Put some in {own}, give `--cases FILE`,"
                " or replay its real turns with `--replay 20`"
            )
        loaded, results = load_cases(where or own), []
        for case in loaded:
            require_judge(case, judge)
        if judge:
            runner.models.chain(judge)
        with progress_bar() as bar:
            task = bar.add_task("Running cases", total=len(loaded))
            for case in loaded:
                results.append(await run_case(runner, case, judge))
                bar.advance(task)
    if junit:
        _write_junit(creature, results, junit)
    report = Report([_plain(line) for line in _case_lines(results)], [*map(_case_data, results)])
    return report, any(each.problems for each in results)


async def export(creature: str, file: Path, yes: bool, services: Services) -> Ending:
    services.config.require(creature, services.config.creatures, "creature", "creatures")
    if not (turns := [t async for t in Replays(services).turns(creature, Sample(marked=True))]):
        raise NotFoundError(f"`{creature}` has no turn kept as a test case. Keep some in Review")
    names = [f"  {_plain(name)}" for name in whose_words(turns)]
    warning = f"This copies into {file}, where /erase cannot reach them, the words of:"
    more = "It also copies what they quoted or attached, the bot's answers, and its tools' results."
    typer.echo("\n".join([warning, *names, more]), err=True)
    if not yes and not sys.stdin.isatty():
        raise ConfigError("nothing was written. To agree to that, add `--yes`")
    if not yes:
        typer.confirm("Write the file?", abort=True, err=True)
    write_cases(turns, file)
    line = f"Wrote {file}. Fill in what each case is to `expect`."
    return Report([line], {"file": str(file), "cases": len(turns)}), False


def _resume_command(replay: Replay) -> str:
    return f"kt-gateway eval {replay.creature} --resume {replay.id}"


def _replay_parts(report: ReplayReport, show_all: bool) -> Iterator[RenderableType]:
    replay, total = report.replay, len(report.comparisons)
    yield _text(f"Replay {replay.id}: {replay.creature} with {replay.change}")
    if replay.left:
        why = f": {replay.problem}" if replay.problem else ""
        yield _text(f"It stopped after {total} of {replay.turns} turns{why}")
    if not total:
        return
    counts = ", ".join(f"{name} in {count}" for name, count in report.counts.items())
    yield _text(f"{len(report.changed)} of {total} turns changed: {counts}.")
    figures = Table("", *(Column(n, justify="right") for n in ("Old", "New")), box=box.SIMPLE_HEAD)
    for figure in report.figures:
        figures.add_row(figure.name, figure.shown(figure.old), figure.shown(figure.new))
    yield figures
    yield from map(_text, report.caveats)
    shown = report.changed if show_all else report.changed[:_TURNS_SHOWN]
    for comparison in shown:
        yield from _comparison_parts(comparison, sys.maxsize if show_all else _CHARACTERS_SHOWN)
    if rest := len(report.changed) - len(shown):
        yield _text(f"\n{rest} more changed. To see them: {_resume_command(replay)} --all")


def _comparison_parts(comparison: Comparison, longest: int) -> Iterator[RenderableType]:
    def cut(text: str) -> str:
        text = redact(text)  # This comes first, since half a secret would not be known for one.
        return text if len(text) <= longest else f"{text[:longest]}… (--all shows the rest)"

    def side(result: TurnSummary) -> Text:
        lines = [cut(result.answer) or "(no answer)"]
        lines += [f"Failed: {cut(result.failure)}"] if result.failure else []
        for call in result.calls:
            how = "" if result is comparison.old else f" ({call.handling})"
            lines.append(f"Called{how}: {call.name} {cut(call.arguments)}")
        lines += [f"Cited: {source.title}" for source in result.sources]
        return _text("\n".join([*lines, f"[{_cost(result.usage)}, {result.seconds:.1f} s]"]))

    yield _text(f"\n{comparison.asker}, {iso(comparison.at)}: {cut(comparison.question)}")
    old, new = "Old", f"New: differs in {', '.join(comparison.changes)}"
    table = Table(*(Column(n, ratio=1, overflow="fold") for n in (old, new)), expand=True)
    table.box = box.ROUNDED
    table.add_row(side(comparison.old), side(comparison.new))
    yield table


def _replay_data(report: ReplayReport) -> object:
    replay = report.replay
    return to_jsonable_python(
        {
            **{key: getattr(replay, key) for key in ("id", "creature", "change", "state")},
            **{"problem": replay.problem, "turns": replay.turns, "compared": replay.compared},
            "changed": report.counts,
            "totals": [{"name": f.name, "old": f.old, "new": f.new} for f in report.figures],
            "comparisons": [
                each.model_dump() | {"at": iso(each.at), "changes": each.changes}
                for each in report.comparisons
            ],
        }
    )


def _case_lines(results: Sequence[CaseResult]) -> Iterator[str]:
    usage = Usage()
    for each in results:
        yield f"{'FAIL' if each.problems else 'pass'}  {each.case}"
        details = each.account if each.problems else str(each.verdict or "")
        yield from (f"      {line}" for line in details.splitlines())
        usage += each.result.usage + (each.verdict.usage if each.verdict else Usage())
    failed = sum(bool(each.problems) for each in results)
    yield f"\n{len(results) - failed} passed, {failed} failed. It took {_cost(usage)}."


def _case_data(each: CaseResult) -> object:
    facts = {"name": str(each.case), "passed": not each.problems, "problems": each.problems}
    return to_jsonable_python(facts | {"result": each.result, "judged": each.verdict})


def _write_junit(creature: str, results: Sequence[CaseResult], file: Path) -> None:
    def add(parent: ElementTree.Element, tag: str, text: str = "", **named: object) -> None:
        attributes = {key: _for_xml(str(value)) for key, value in named.items()}
        ElementTree.SubElement(parent, tag, attributes).text = _for_xml(text)

    root, failed = ElementTree.Element("testsuites"), sum(bool(r.problems) for r in results)
    add(root, "testsuite", name=creature, tests=len(results), failures=failed, errors=0)
    for each in results:
        seconds = f"{each.result.seconds:.3f}"
        add(root[0], "testcase", classname=creature, name=each.case, time=seconds)
        if each.problems:
            add(root[0][-1], "failure", each.account, message=each.problems[0])
        elif each.verdict:
            add(root[0][-1], "system-out", str(each.verdict))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None


def _for_xml(text: str) -> str:
    return _plain(text).replace("\ufffe", "").replace("\uffff", "")  # XML allows neither.


def _cost(usage: Usage) -> str:
    return f"{usage.total_tokens:,} tokens" + (f", {dollars(usage.usd)}" if usage.usd else "")


def _rendered(parts: Iterator[RenderableType]) -> list[str]:
    console = Console(color_system=None)
    with console.capture() as capture:
        for part in parts:
            console.print(part, soft_wrap=isinstance(part, Text))
    return [line.rstrip() for line in capture.get().splitlines()]


def _text(text: str) -> Text:
    return Text(_plain(text))


def _plain(text: str) -> str:
    return printable(text, keep="\n")
