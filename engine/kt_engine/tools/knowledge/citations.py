"""Turns the numbers that an answer cites into a list of sources, with links."""

import re
from collections.abc import Mapping

from kt_engine.session.inputs import Citation
from kt_engine.session.silence import MARKER, chose_silence

_CODE_OR_CITATION = re.compile(
    r"(?P<fence>```|^~~~).*?(?:(?P=fence)|\Z)|`[^`\n]*`"
    r"|(?P<definition>^ {0,3}\[\d+\]: *<?https?:[^\n]*)"
    r"|\[\^?(?P<numbers>\d{1,6}(?:(?:, ?|[-\u2013])\d{1,6})*)\]"
    r"(?P<link>\((?:https?:|/)[^()\s]*\))?",
    re.S | re.M,
)
_MAY_BE_REMOVED = re.compile(
    r"(?<=\d\])\((?:https?:|/|\w*\Z)|^ {0,3}\[\d*(?:\]:|\]?\Z)", re.MULTILINE
)
_JSON = re.compile(r'\s*[\[{][\s\[{]*"')


def with_sources(answer: str, known: Mapping[int, Citation]) -> str:
    """Only what was retrieved becomes a link. One that the model gave a number loses its target."""
    if _JSON.match(answer):  # It is for a program.
        return answer
    text, cited = read_citations(answer, known)
    numbers: dict[str, list[int]] = {}
    for citation in cited:
        numbers.setdefault(_link(citation), []).append(citation.number)
    lines = [f"- [{', '.join(map(str, each))}] {link}" for link, each in numbers.items()]
    if lines and chose_silence(text):  # The list must not bury a marker that ended the answer.
        lines += ["", MARKER]
    return "\n".join([_closed(text.rstrip()), "", "Sources:", *lines]) if lines else text


def before_targets(unfinished: str) -> str:
    """As much of an answer as `with_sources` is sure to keep."""
    found = _MAY_BE_REMOVED.search(unfinished)
    return unfinished[: found.start()].rstrip() if found else unfinished


def _closed(text: str) -> str:
    """An answer that was cut short may end within a block of code, which would swallow the list."""
    for match in _CODE_OR_CITATION.finditer(text):
        if (fence := match["fence"]) and match[0].count(fence) == 1:
            return f"{text}\n{fence}"
    return text


def read_citations(answer: str, known: Mapping[int, Citation]) -> tuple[str, list[Citation]]:
    """Returns the answer without the targets that the model gave to numbers, and what it cites."""
    cited: set[int] = set()

    def note(match: re.Match[str]) -> str:
        if not match["numbers"]:
            return "" if match["definition"] else match[0]
        for span in match["numbers"].split(","):
            ends = [int(end) for end in re.findall(r"\d+", span)]
            cited.update(number for number in known if ends[0] <= number <= ends[-1])
        return match[0].removesuffix(match["link"] or "")

    text = _CODE_OR_CITATION.sub(note, answer)
    return text, [known[number] for number in sorted(cited)]


def _link(source: Citation) -> str:
    title = re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", source.title)
    return f"[{title}]({source.url})" if source.url else title
