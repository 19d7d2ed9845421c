"""Test cases: a question for a creature, and what is expected of its answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from kt_engine.config.document import Document
from kt_engine.config.fields import Many, Section
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError, ConfigNotFoundError
from kt_engine.library.evals.judge import Judgement, judge_answer
from kt_engine.library.evals.runner import TrialRunner
from kt_engine.library.evals.trial import RecordedResult, Trial, TurnSummary
from kt_engine.loader.locate import in_package
from kt_engine.models.model import Model
from kt_engine.session.events import Outcome
from kt_engine.session.inputs import Message, Note
from kt_engine.session.parties import Principal, PrincipalId
from kt_engine.util.text import composed, title_of

TESTER = Principal("person", PrincipalId("(trial)"), "Tester")
_SUFFIXES = (".yaml", ".yml", ".json")
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013", "''\"\"---")
"""Models write curly quotes and special hyphens where people type plain ones."""

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Said(Section):
    """An earlier message."""

    user: Words | None = None
    assistant: Words | None = None

    @model_validator(mode="after")
    def _by_one(self) -> Self:
        if bool(self.user) == bool(self.assistant):
            raise ValueError("give either `user` or `assistant`, and begin each with a dash")
        return self


class GivenResult(Section):
    name: Words
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The result is for the calls that have these, among any others.

    They stay as they were written, since `1.10` may be meant as a number or as text.
    """
    result: str
    error: bool = False


class Expectations(Section):
    contains: Many[Words] = ()
    not_contains: Many[Words] = ()
    matches: Many[re.Pattern[str]] = ()
    calls: Many[Words] | None = None
    """Tools that must be called. An empty list means that none may be."""
    cites: bool | Many[Words] | None = Field(default=None, union_mode="left_to_right")
    silent: bool | None = None
    judge: Words | None = None

    @property
    def is_empty(self) -> bool:
        flags = (self.calls, self.silent, None if self.cites == () else self.cites)
        has_texts = self.contains or self.not_contains or self.matches or self.judge
        return not has_texts and all(flag is None for flag in flags)

    def unmet(self, result: TurnSummary) -> Iterator[str]:
        """Yields a sentence for each expectation that is not met. The judge is asked elsewhere."""
        answer, called = _folded(result.answer), [c.name for c in result.calls]
        valid = {call.name for call in result.calls if call.handling != "invalid"}
        cited = _folded("\n".join(f"{source.title}\n{source.url}" for source in result.sources))
        yield from (f"it does not contain {t!r}" for t in self.contains if _folded(t) not in answer)
        yield from (f"it contains {t!r}" for t in self.not_contains if _folded(t) in answer)
        for pattern in self.matches:
            if not pattern.search(result.answer):
                yield f"it does not match /{pattern.pattern}/"
        yield from (f"it did not call `{name}`" for name in self.calls or () if name not in valid)
        if self.calls == () and called:
            yield f"it called `{called[0]}`, and was to call nothing"
        if isinstance(self.cites, tuple):
            yield from (f"it does not cite {t!r}" for t in self.cites if _folded(t) not in cited)
        elif self.cites == (not cited):
            yield "it cites no source" if self.cites else "it cites a source"
        if self.silent == bool(answer):
            yield "it was not silent" if self.silent else "it was silent"


class Case(Section):
    name: str = ""
    history: Many[Said] = ()
    ask: Words
    addressed: bool = True
    """With `false` it is said in a room, and not to the creature."""
    tools: Many[GivenResult] = ()
    expect: Expectations = Field(default_factory=Expectations)

    def __str__(self) -> str:
        return self.name or title_of(self.ask)

    def trial(self) -> Trial:
        notes = [Note(s.user or s.assistant or "", is_own=not s.user) for s in self.history]
        recordings = [
            RecordedResult(t.name, t.arguments, t.result, _OUTCOMES[t.error], is_exact=False)
            for t in self.tools
        ]
        message = Message(self.ask, TESTER, addressed=self.addressed)
        return Trial([message], notes=notes, recordings=recordings)


_OUTCOMES = {False: Outcome.OK, True: Outcome.ERROR}


@dataclass(frozen=True, slots=True)
class CaseResult:
    case: Case
    result: TurnSummary
    problems: tuple[str, ...]
    """The case has passed if there are none."""
    verdict: Judgement | None = None

    @property
    def account(self) -> str:
        """Says what is wrong, and what the creature did."""
        lines = [*self.problems, f"Answer: {self.result.answer or '(none)'}"]
        lines += [f"Called: {c.name} {c.arguments} ({c.handling})" for c in self.result.calls]
        lines += [f"Cited: {source.title} {source.url}".strip() for source in self.result.sources]
        return "\n".join(lines)


def load_cases(where: str | Path) -> list[Case]:
    """Reads a file of cases, or each such file in a folder. It may be `@package/path`."""
    path = in_package(str(where)) if str(where).startswith("@") else Path(where)
    files = [path]
    if path.is_dir():
        files = [
            file
            for file in path.rglob("*")
            if file.suffix.lower() in _SUFFIXES
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
    if not (cases := [case for file in sorted(files) for case in _cases_in(file)]):
        example = "{ask: What is 2 + 2?, expect: {contains: 4}}"
        raise ConfigNotFoundError(f"{path} holds no cases. Write a YAML list of such as {example}")
    return cases


def _cases_in(file: Path) -> Iterator[Case]:
    """Variables are not filled in, since a question may well hold `${...}`."""
    document = Document.as_written(file)
    data = document.data or []
    for number, item in enumerate(data if isinstance(data, list) else [data]):
        keys = (number,) if isinstance(data, list) else ()
        with document.blamed(*keys):
            case = Case.model_validate(item)
        if case.expect.is_empty:
            problem = f"say what is expected, with one of {', '.join(Expectations.model_fields)}"
            raise document.error((*keys, "expect"), problem)
        yield case


def require_judge(case: Case, judge: str | Model | None) -> None:
    if case.expect.judge and not judge:
        raise ConfigError(
            f"the case {str(case)!r} has a rubric. Name a model to judge by it,"
            " with `--judge NAME` or in Python with `judge=`"
        )


async def run_case(runner: TrialRunner, case: Case, judge: str | Model | None = None) -> CaseResult:
    require_judge(case, judge)
    result = await runner.run(trial := case.trial())
    if result.failure:
        return CaseResult(case, result, (f"the turn failed: {result.failure}",))
    unknown = _unknown_tools(case, runner.creature, result)
    checked = CaseResult(case, result, (*unknown, *case.expect.unmet(result)))
    if not (case.expect.judge and judge):
        return checked
    verdict = await judge_answer(runner, judge, case.expect.judge, trial, result)
    problems = checked.problems if verdict.passed else (*checked.problems, str(verdict))
    return replace(checked, problems=problems, verdict=verdict)


def _unknown_tools(case: Case, creature: Creature, result: TurnSummary) -> Iterator[str]:
    """Called after the turn, since an MCP server's tools may appear only during it."""
    known = {name for kin in creature.family() for name in kin.current().tools}
    known |= {call.name for call in result.calls}
    for name in dict.fromkeys(given.name for given in case.tools if given.name not in known):
        yield f"`tools` gives a result for `{name}`, which is no tool. {nearest(name, known)}"


def _folded(text: str) -> str:
    return " ".join(composed(text).translate(_AS_TYPED).casefold().split())
