"""For any Markdown, every chunk fits and is valid, and no visible text is lost or changed."""

import re
from dataclasses import replace
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_adapters import Dialect, Pings
from kt_adapters.markup import html, plain_text, slack_markdown
from tests.adapters.markup.readers import READERS, units

every_dialect = pytest.mark.parametrize("dialect", READERS, ids=lambda each: each.__name__)
limits = st.integers(150, 400)
REPEAT = "\n\n(possible repeat)"
TARGET = "https://example.com/a_b?c=1"


def read(dialect: Dialect, markdown: str, limit: int) -> list[str]:
    """What each chunk shows, having checked it."""
    shown = []
    for chunk in dialect(markdown, limit, Pings()):
        for text in (chunk.text, chunk.plain):
            assert text.strip()
            assert units(text) <= limit
        shown.append(READERS[dialect](chunk))
        marked = READERS[dialect](replace(chunk, text=chunk.text + REPEAT))
        assert ink(marked) == ink(shown[-1] + REPEAT)
    return shown


def ink(text: str) -> str:
    """Without whitespace, and without the bullets and rules that a dialect draws."""
    return re.sub(r"[\s\u200b\u2060•—─┼│]", "", text)


class Text(NamedTuple):
    """Markdown, and what it should show, built side by side."""

    source: str
    shown: str


def joined(separator: str, parts: list[Text]) -> Text:
    return Text(separator.join(p.source for p in parts), " ".join(p.shown for p in parts))


def wrapped(delimiter: str, inner: Text) -> Text:
    return Text(f"{delimiter}a {inner.source} z{delimiter}", f"a {inner.shown} z")


def listed(items: list[tuple[str, Text, Text]]) -> Text:
    return joined("\n", [item(*each) for each in items])


def item(marker: str, first: Text, rest: Text) -> Text:
    body = f"{first.source}\n\n{rest.source}".replace("\n", "\n" + " " * (len(marker) + 1))
    return Text(f"{marker} {body}", f"{marker.strip('-')} {first.shown} {rest.shown}")


def fenced(lines: list[str]) -> Text:
    code = "\n".join(["start", *lines])
    return Text(f"````python\n{code}\n````", code)


def table(rows: list[list[str]]) -> Text:
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return Text(f"| Ж | Щ |\n|---|--:|\n{body}", " ".join(" ".join(row) for row in rows))


LITERALS = [
    *["word", "max_retry_count", "__init__.py", "3 < 5", "2*3*4", "x**2", "a * b", "<tag>", "R&D"],
    *["https://a.example/_x_/__y__", r"C:\Users\_me\.cfg", r"\\host\share", "<!channel>", "<@U1>"],
    *["👩‍👩‍👧", "日本語" * 9, "a[i](x)", "||no||", "<std::vector>", "~/.ssh", "long" * 50],
]
atoms = st.sampled_from(
    [
        *(Text(each, each) for each in LITERALS),
        Text(r"\*not\* \_styled\_", "*not* _styled_"),
        Text("&lt;b&gt; &amp;amp;", "<b> &amp;"),
        Text("`a*b_c`", "a*b_c"),
        Text("`` a`b ``", "a`b"),
        Text(f"[the `big` guide]({TARGET})", "the big guide"),
        Text(f"![chart]({TARGET})", "chart"),
        Text("[file](./a.md)", "file (./a.md)"),
    ]
)
phrases = st.lists(atoms, min_size=1, max_size=5).map(lambda parts: joined(" ", parts))
styled = st.builds(wrapped, st.sampled_from(["*", "**", "_", "~~"]), phrases)
lines = st.lists(
    phrases | styled | st.builds(wrapped, st.just("***"), phrases), min_size=1, max_size=3
).map(lambda parts: joined(" ", parts))
paragraphs = st.lists(lines, min_size=1, max_size=3).map(lambda parts: joined("\n", parts))
leaves = st.one_of(
    paragraphs,
    st.builds(lambda n, t: Text(f"{'#' * n} {t.source}", t.shown), st.integers(1, 6), lines),
    st.lists(st.sampled_from([*LITERALS, "", "    x", "```", "# *a*"]), max_size=20).map(fenced),
    st.lists(st.lists(st.sampled_from(LITERALS[:9]), min_size=1, max_size=3), min_size=1).map(
        table
    ),
)
blocks = st.recursive(
    leaves,
    lambda inner: (
        inner.map(lambda t: Text("> " + t.source.replace("\n", "\n> "), t.shown))
        | st.lists(
            st.tuples(st.sampled_from(["-", "1.", "2.", "10."]), lines, inner),
            min_size=1,
            max_size=3,
        ).map(listed)
    ),
    max_leaves=4,
)
documents = st.lists(blocks, min_size=1, max_size=4).map(lambda parts: joined("\n\n", parts))


@pytest.mark.slow
@every_dialect
@given(document=documents, limit=limits)
def test_structured_markdown_shows_exactly_its_text(
    dialect: Dialect, document: Text, limit: int
) -> None:
    shown = ink("".join(read(dialect, document.source, limit)))
    wanted = ink(document.shown)

    assert (TARGET in shown) == (TARGET in document.source)
    assert ("Ж" in shown) == ("Ж" in document.source)
    # Targets and headers are repeated after a split.
    shown = re.sub("[ЖЩ]:?", "", shown.replace(f"({TARGET})", ""))
    if dialect is plain_text:  # it marks quotes itself
        shown, wanted = shown.replace(">", ""), wanted.replace(">", "")
    assert shown == wanted


PIECES = [
    *"*_~`[]()<>!#-+=|\\&:.,/ \n\t",
    *["**", "__", "~~", "```", "\n\n", "\n> ", "\n- ", "\n1. ", "\n7) ", "\n# ", "    ", " ", " "],
    *["a", "b2", "α", "βγ", "δ" * 40, "😀", "https://e.org/", f"]({TARGET})", "![", "&lt;"],
    *["<!here>", "<b>", "\n|-|-|\n", "**ε**", "*ζ*", "`η`", "\r\n", "\xa0"],
]
noise = st.lists(st.sampled_from(PIECES), min_size=5, max_size=60).map("".join)


def never_markup(text: str) -> str:
    return "".join(re.findall("[α-η😀,]", text))


@every_dialect
@given(markdown=noise, limit=limits)
def test_noise_keeps_every_letter(dialect: Dialect, markdown: str, limit: int) -> None:
    shown = never_markup("".join(read(dialect, markdown, limit)))
    wanted = never_markup(markdown)

    if re.search(r"\||\]\(", markdown):  # a header or a target may be repeated
        remaining = iter(shown)
        assert all(letter in remaining for letter in wanted)
    else:
        assert shown == wanted


@pytest.mark.parametrize("dialect", [each for each in READERS if each is not html])
@given(markdown=noise.filter(lambda text: "|-" not in text))
def test_noise_shows_the_same_punctuation_as_in_a_browser(dialect: Dialect, markdown: str) -> None:
    def shown(dialect: Dialect, ignored: str) -> str:
        text = ink("".join(read(dialect, markdown, 100_000))).replace(ignored, "")
        return re.sub(r"(?<=\d)\)", ".", text)  # a browser writes `7)` as `7.`

    ignored = ">" if dialect is plain_text else " "
    assert shown(dialect, ignored) == shown(html, ignored)


@pytest.mark.slow
@given(document=documents, at=st.integers(0, 600))
def test_a_ping_is_disarmed_wherever_it_stands(document: Text, at: int) -> None:
    read(slack_markdown, document.source[:at] + "<!everyone>" + document.source[at:], 12_000)
