"""Cuts a document into passages, by its headings and then by length."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from kt_engine.store.knowledge import Chunk
from kt_engine.store.search.stems import stems_of
from kt_engine.tools.documents.reader import Document
from kt_engine.util.text import redact, well_formed

IN_HEADING = "_"
"""Marks a stem of a passage's own heading. No query can spell it."""
_PASSAGE = 800  # characters
_LONGEST_HEADING = 120
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\n", re.S)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(-----END[^\n]*|\Z)", re.S)
_FENCE_OR_HEADING = re.compile(
    r"^ {0,3}(?P<fence>```|~~~(?!~*$))(?s:.*?)^ {0,3}(?P=fence).*"
    r"|^(?P<hashes>#{1,6}|={1,6}) +(?P<marked>\S.*)"
    # The second form is reStructuredText's, and Markdown's older one.
    r"|^(?:(?P<over>[=*#~^-]{3,})\n *)?(?P<underlined>\S.*)\n(?P<rule>[=*#~^+\"-])(?P=rule){2,}$",
    re.M,
)
_GIVEN_ANCHOR = re.compile(r"\s*\{ ?#([^\s{}]+) ?\}\s*$")


@dataclass(frozen=True, slots=True)
class _Heading:
    level: int
    text: str
    anchor: str


def chunks_of(document: Document, name: str, source: str) -> list[Chunk]:
    chunks, title = [], document.title
    for section in document.sections:
        text = well_formed(section.text).replace("\r\n", "\n").replace("\0", "")
        text = redact(_PRIVATE_KEY.sub("[redacted]", text))
        if front := _FRONT_MATTER.match(text):
            given = re.search(r"^title: *[\"']?(.+?)[\"']? *$", front[1], re.M)
            text, title = text[front.end() :], given[1] if given else title
        page = re.fullmatch(r"page (\d+)", section.label)
        for headings, body in _by_heading(text):
            names = [title, section.label, *(heading.text for heading in headings)]
            if not title and not (headings and headings[0].level == 1):
                names[0] = name
            path = " › ".join(dict.fromkeys(filter(None, names)))
            anchor = f"page={page[1]}" if page else headings[-1].anchor if headings else ""
            own = [IN_HEADING + stem for stem in stems_of(headings[-1].text)] if headings else []
            shared = [source, *own, *stems_of(path)]
            for piece in _by_length(body.strip("\n")):
                terms = " ".join([*shared, *stems_of(piece)])
                chunks.append(Chunk(well_formed(path), anchor, piece, f" {terms} "))
    return chunks


def _by_heading(text: str) -> Iterator[tuple[list[_Heading], str]]:
    """Each stretch of text, with the headings that it stands under."""
    found = [match for match in _FENCE_OR_HEADING.finditer(text) if not match["fence"]]
    yield [], text[: found[0].start() if found else None]
    above: list[_Heading] = []
    styles: dict[tuple[bool, str], int] = {}  # An underline's level is given by its first use.
    for match, following in pairwise([*found, None]):
        assert match
        style = bool(match["over"]), match["rule"]
        level = len(match["hashes"] or "") or styles.setdefault(style, len(styles) + 1)
        heading = _heading(level, match["marked"] or match["underlined"])
        above = [*(each for each in above if each.level < level), heading]
        yield above, text[match.end() : following.start() if following else None]


def _heading(level: int, line: str) -> _Heading:
    """Where it names no anchor, it gets the one that most site generators would make."""
    given = _GIVEN_ANCHOR.search(line := line[: 4 * _LONGEST_HEADING])
    text = re.sub(r"\]\(\S*\)|[`*\[\]]", "", line[: given.start() if given else None]).strip("# ¶")
    slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
    return _Heading(level, text[:_LONGEST_HEADING], given[1] if given else slug)


def _by_length(text: str) -> Iterator[str]:
    """Pieces that make up the text again when joined. Each ends at the best break in reach."""
    start = 0
    while start < len(text):
        end = start + _PASSAGE
        for mark in _BREAKS if end < len(text) else ():
            if (at := text.rfind(mark, start + _PASSAGE // 2, end)) >= 0:
                end = at + len(mark)
                break
        if (piece := text[start:end]).strip():
            yield piece
        start = end
