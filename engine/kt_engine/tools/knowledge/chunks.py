"""Cuts a document into passages, by its headings and then by length."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from kt_engine.store.knowledge import Chunk
from kt_engine.store.search.stems import stems_of
from kt_engine.tools.documents.records import ParsedDocument
from kt_engine.util.text import redact, well_formed

IN_HEADING = "_"
"""Marks a stem of a passage's own heading. No query can spell it."""
_PASSAGE = 800  # characters
_LONGEST_HEADING = 120
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_FRONT_MATTER = re.compile(
    r"\A(---|\+\+\+)\n(?=(?:#[^\n]*\n|\n)*[\w-]+ *[:=])(.*?)\n\1 *(\n|\Z)", re.S
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(-----END[^\n]*|\Z)", re.S)
_FENCE_OR_HEADING = re.compile(
    # A block of code may begin a list's item. If it is never closed, it runs to the end.
    r"^ *(?:[-*+] |\d+\. )?(?P<fence>`{3,}(?=[^`\n]*$)|~{3,}(?!~| *$))"
    r"(?s:.*?)(?:^ *(?P=fence).*|\Z)"
    r"|^(?P<hashes>#{1,6}|={1,6}) +(?P<marked>(?!=+(?: |$))\S.*)"
    # The second form is reStructuredText's, and Markdown's older one. A list or a table is neither.
    r"|^(?:(?P<over>[=*#~^-]{3,})\n *)?(?P<underlined>(?![-*+|>] )\S.*)"
    r"\n(?P<rule>[=*#~^+\"-])(?P=rule){2,} *$",
    re.M,
)
_TABLE = re.compile(r"^(?P<header>\|.{,400}\n\|[-:| ]{,400}\n)(?:\|.*\n?)++", re.M)
_GIVEN_ANCHOR = re.compile(r"\s*\{ ?#([^\s{}]+) ?\}\s*$")


@dataclass(frozen=True, slots=True)
class _Heading:
    level: int
    text: str
    anchor: str
    is_cut: bool


def chunks_of(document: ParsedDocument, name: str, source: str) -> list[Chunk]:
    chunks, title = [], document.title
    for section in document.sections:
        text = re.sub(r"\r\n?", "\n", well_formed(section.text)).replace("\0", "")
        text = redact(_PRIVATE_KEY.sub("[redacted]", text))
        if front := _FRONT_MATTER.match(text):
            given = re.search(r"^title *[:=](.+)", front[2], re.M)
            text, title = text[front.end() :], given[1].strip(" \"'") if given else title
        page = re.fullmatch(r"page (\d+)", section.label)
        for headings, body in _by_heading(text):
            names = [title, section.label, *(heading.text for heading in headings)]
            if not title and not (headings and headings[0].level == 1):
                names[0] = name
            path = " › ".join(dict.fromkeys(filter(None, names)))
            anchor = f"page={page[1]}" if page else headings[-1].anchor if headings else ""
            own = [IN_HEADING + stem for stem in stems_of(headings[-1].text)] if headings else []
            shared = [source, *own, *stems_of(path)]
            for header, piece in _by_length(body.strip("\n")):
                terms = " ".join([*shared, *stems_of(piece)])
                chunks.append(Chunk(well_formed(path), anchor, header + piece, f" {terms} "))
    return chunks


def _by_heading(text: str) -> Iterator[tuple[list[_Heading], str]]:
    """Yields each stretch of text, with the headings that it stands under."""
    found = [match for match in _FENCE_OR_HEADING.finditer(text) if not match["fence"]]
    yield [], text[: found[0].start() if found else None]
    above: list[_Heading] = []
    styles: dict[tuple[bool, str], int] = {}  # An underline's level is given by its first use.
    uses = Counter[str]()

    def level_of(match: re.Match[str]) -> int:
        style = bool(match["over"]), match["rule"]
        return len(match["hashes"] or "") or styles.setdefault(style, len(styles) + 1)

    for match, following in pairwise([*found, None]):
        assert match
        level, line = level_of(match), match["marked"] or match["underlined"]
        heading = _heading(level, line, uses)
        above = [*(each for each in above if each.level < level), heading]
        body = text[match.end() : following.start() if following else None]
        is_alone = not body.strip() and not (following and level_of(following) > level)
        # What no passage's title would hold has to be in a passage's text.
        yield above, line + body if heading.is_cut or is_alone else body


def _heading(level: int, line: str, uses: Counter[str]) -> _Heading:
    """Where it names no anchor, it gets the one that most site generators would make."""
    given = _GIVEN_ANCHOR.search(start := line[: 4 * _LONGEST_HEADING])
    marked_up = start[: given.start() if given else None]
    text = re.sub(r"\]\(\S*\)|[`*\[\]]|(?<![\w#])#+ *$", "", marked_up).strip(" ¶")
    slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
    anchor = given[1] if given else f"{slug}-{uses[slug]}" if slug and uses[slug] else slug
    uses[slug] += 1
    is_cut = len(text) > _LONGEST_HEADING or start != line
    return _Heading(level, text[:_LONGEST_HEADING], anchor, is_cut)


def _by_length(text: str) -> Iterator[tuple[str, str]]:
    """Pieces that make up the text again when joined. Each ends at the best break in reach.

    One that begins at a row within a table comes with the table's header.
    """
    start, tables = 0, list(_TABLE.finditer(text))
    while start < len(text):
        end = start + _PASSAGE
        for mark in _BREAKS if end < len(text) else ():
            if (at := text.rfind(mark, start + _PASSAGE // 2, end)) >= 0:
                end = at + len(mark)
                break
        if (piece := text[start:end]).strip():
            begun = bisect(tables, start, key=lambda table: table.end("header"))
            is_row = begun and start < tables[begun - 1].end() and text[start - 1] == "\n"
            yield tables[begun - 1]["header"] if is_row else "", piece
        start = end
