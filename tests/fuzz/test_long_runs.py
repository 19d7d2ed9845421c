"""Long runs of one thing, which is what a model that is stuck writes.

Each of these takes a moment. In quadratic time it would take longer than a test may.
"""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_adapters import Pings
from kt_engine.config.document import Document
from kt_engine.config.yaml_text import parse_yaml
from kt_engine.errors import ConfigError
from kt_engine.models.call_markup import find_attempt
from kt_engine.models.json_output import candidates
from kt_engine.models.tags import TagFilter
from kt_engine.store.search.terms import terms_of
from tests.adapters.markup.readers import READERS, units
from tests.engine.models.asking import WEATHER
from tests.fuzz.making import cases

LONG = 500_000


def test_blank_lines_before_an_answer():
    tags = TagFilter(["think"])
    assert not any(tags.feed("\n" * 10) for _ in range(LONG // 20))
    assert tags.feed("<think>Hm</think> Hi") == "Hi"


@pytest.mark.parametrize(
    "text", ["```" + "a" * LONG + "\n```!", "<function=" * (LONG // 2)], ids=["fence", "tags"]
)
def test_what_only_begins_like_a_call(text):
    assert find_attempt(text, [WEATHER]) is None


def test_a_string_that_is_never_closed():
    assert candidates(text := '{"' + '\\"' * LONG)[0] == text


def test_a_pile_of_accents():
    assert terms_of("a" + "\u0301\u0316" * LONG + " b") == "a b"


@pytest.mark.parametrize("blank", [" ", "\t "])
def test_blanks_in_a_config(blank):
    assert parse_yaml(f"a: 'b{blank * (LONG // len(blank))}c'", Path("x"))[0]["a"].endswith("c")


@pytest.mark.parametrize("piece", [",", ": a", "  "])
def test_a_long_line_that_is_not_yaml(piece):
    with pytest.raises(ConfigError):
        parse_yaml(f"a: ]{piece * (LONG // 2)}", Path("x"))


def test_variables_that_are_never_closed(tmp_path):
    (file := tmp_path / "a.json").write_text(f'"{(text := "${a:" * (LONG // 2))}"')
    assert Document.load(file, {}).data == text


PIECES = [*"*_`[]()<>|\\&#~\n ", "a", "- ", "> ", "http://a.bc/", "😀", "\u0301", "\ud83c", "\0"]


@cases(40)
@given(
    dialect=st.sampled_from(list(READERS)),
    piece=st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join),
)
def test_a_run_of_markup_makes_few_messages_that_all_fit(dialect, piece):
    chunks = dialect(piece * (600 // len(piece)), 2000, Pings())
    assert len(chunks) <= 20
    assert all(units(chunk.text) <= 2000 and chunk.text.encode() for chunk in chunks)


@pytest.mark.parametrize("dialect", READERS, ids=lambda each: each.__name__)
def test_addresses_with_no_spaces_between_are_not_sent_one_at_a_time(dialect):
    addresses = [f"https://example.com/{number}," for number in range(200)]
    chunks = dialect("".join(addresses), 2000, Pings())
    assert len(chunks) <= 8
    assert all(any(address in chunk.plain for chunk in chunks) for address in addresses)
