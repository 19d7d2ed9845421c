"""What a check is, and how one is run. `init` and `doctor` share this."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from kt_adapters import Finding
from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_engine.util.text import printable
from kt_gateway.config.load import Config


@dataclass(frozen=True, slots=True)
class Installation:
    """What is checked. If the creatures cannot be loaded, it has none."""

    config: Config
    models: Models
    creatures: Mapping[str, Creature]

    def family(self) -> Iterator[Creature]:
        return (kin for creature in self.creatures.values() for kin in creature.family())


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    findings: Callable[[], AsyncIterator[Finding]]


@dataclass(frozen=True, slots=True)
class Result:
    subject: str
    findings: list[Finding]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "fault"]


async def run_check(check: Check, seconds: float) -> Result:
    """Run a check. If it fails or times out, its findings so far are kept."""
    findings = []
    try:
        async with asyncio.timeout(seconds):
            async for finding in check.findings():
                findings.append(finding)
    except TimeoutError:
        fix = "Check the network and the address. If it is only slow, raise `--timeout`"
        findings.append(Finding("fault", f"the check did not end within {seconds:g} s", fix))
    except Exception as error:  # one check must not take the others down
        cause = f"the check broke off ({type(error).__name__}: {error})"
        findings.append(Finding("fault", cause, "Check its address. If that is right, report this"))
    return result_of(check.subject, *findings)


def result_of(subject: str, *findings: Finding) -> Result:
    return Result(subject, [replace(f, cause=_safe(f.cause), fix=_safe(f.fix)) for f in findings])


def lines_of(result: Result) -> Iterator[str]:
    yield result.subject
    for finding in result.findings:
        for label, text in ((finding.level, finding.cause), ("  fix:", finding.fix)):
            for index, line in enumerate(text.splitlines()):
                yield f"  {'' if index else label:<8} {line}"


def _safe(text: str) -> str:
    """Make text fit for a terminal, since some of it comes from servers."""
    return printable(text, keep="\n")
