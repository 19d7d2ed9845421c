"""What every dialect shows, and where it splits."""

import subprocess
import sys
from itertools import pairwise

import pytest

from kt_adapters import Dialect, Pings
from kt_adapters.markup import plain_text
from tests.adapters.markup.readers import READERS, units

every_dialect = pytest.mark.parametrize("dialect", READERS, ids=lambda each: each.__name__)


def shown(dialect: Dialect, markdown: str, limit: int = 2000) -> list[str]:
    chunks = dialect(markdown, limit, Pings())
    assert all(units(text) <= limit for chunk in chunks for text in (chunk.text, chunk.plain))
    return [READERS[dialect](chunk).strip() for chunk in chunks]


@every_dialect
@pytest.mark.parametrize(
    "text",
    [
        "Set max_retry_count in __init__.py",
        "3 < 5 and 2*3*4 and x**2 + y**2",
        "an *unclosed star",
        "https://a.example/_x_/y and https://b.example/__pycache__",
        "<div> and <std::vector> and <!-- note -->",
        r"C:\Users\_me\.config and \\server\share and C:\Program Files\.git",
        "src/**/*.py and lib/**/*.js",
        "handlers[name](event)",
        "[1]: https://example.com/source",
        "a || b || c",
        "42.",
        "https://a.example/>~x",
        "#",
    ],
)
def test_text_that_only_looks_like_markup_is_unchanged(dialect: Dialect, text: str) -> None:
    assert shown(dialect, text) == [text]


@every_dialect
@pytest.mark.parametrize("blank", ["", " \n\t\n", "\u200b"])
def test_blank_input_gives_no_chunk(dialect: Dialect, blank: str) -> None:
    assert dialect(blank, 100, Pings()) == []


@every_dialect
def test_list_numbers_are_as_written(dialect: Dialect) -> None:
    (text,) = shown(dialect, "3. a\n3. b\n9. c\n10. d")
    assert "".join(text.split()) == "3.a3.b9.c10.d"


@every_dialect
def test_a_cell_with_no_header_is_kept(dialect: Dialect) -> None:
    assert "extra" in shown(dialect, "| a |\n|---|\n| 1 | extra |")[0]


@every_dialect
@pytest.mark.parametrize("marker", ["> ", "- ", "*a ", "["])
def test_very_deep_nesting_loses_nothing(dialect: Dialect, marker: str) -> None:
    assert "core" in "".join(shown(dialect, marker * 300 + "core" + " a*" * 300))


@every_dialect
def test_half_a_surrogate_pair_is_replaced(dialect: Dialect) -> None:
    assert shown(dialect, "a\ud83d b\ud83d\ude00") == ["a\ufffd b😀"]


@every_dialect
@pytest.mark.parametrize("grapheme", ["😀", "👩‍👩‍👧", "🇩🇪", "👍🏽", "e\u0301"])
def test_a_grapheme_is_never_cut(dialect: Dialect, grapheme: str) -> None:
    pieces = shown(dialect, grapheme * 2500, limit=1999)
    assert "".join(pieces) == grapheme * 2500
    assert {piece.replace(grapheme, "") for piece in pieces} == {""}


@every_dialect
def test_earlier_chunks_stay_the_same_as_a_reply_grows(dialect: Dialect) -> None:
    reply = "## Part\n\nSome **bold** words, and then more.\n\n```\nx = 1\ny = 2\n```\n\n" * 30
    versions = [dialect(reply[:end], 300, Pings()) for end in range(1, len(reply), 37)]
    assert len(versions[-1]) > 4
    for before, after in pairwise(versions):
        assert after[: len(before) - 1] == before[:-1]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("one two three\n\nfour\nfive six seven", ["one two three", "four\nfive six seven"]),
        ("one two three\nfour five six seven", ["one two three", "four five six seven"]),
        ("one two three four five sixteen", ["one two three four five", "sixteen"]),
        ("日本語の文章はhttps://example.com/a", ["日本語の文章は", "https://example.com/a"]),
        ("one two three\n\n# Next\n\nfour five", ["one two three", "Next\n\nfour five"]),
    ],
    ids=["paragraph", "line", "word", "before a url", "before a heading"],
)
def test_a_cut_is_at_the_best_boundary(text: str, pieces: list[str]) -> None:
    assert shown(plain_text, text, limit=25) == pieces


@every_dialect
def test_markup_that_alone_is_over_the_limit_is_left_out(dialect: Dialect) -> None:
    assert "".join(shown(dialect, "> " * 12 + "deep", limit=20)).endswith("deep")


def test_a_limit_too_small_for_one_character_is_an_error() -> None:
    with pytest.raises(ValueError, match="no room"):
        plain_text("😀", 1, Pings())


@pytest.mark.slow
def test_a_plain_sentence_does_not_load_the_parser() -> None:
    script = """
import sys
from kt_adapters import Pings, markup
for name in markup.__all__:
    assert getattr(markup, name)("Hello, it's 5 o'clock!", 100, Pings())
assert "markdown_it" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
