import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_engine.models.tags import TagFilter

SAME = None


def visible(*pieces, truncated=False):
    tags = TagFilter(("think", "thinking"))
    return "".join(map(tags.feed, pieces)) + tags.flush(truncated=truncated)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>secret</think>Hello", "Hello"),
        ("\n <thinking>a `b\n</think></thinking>\n\nHello", "Hello"),
        ("<think>a</think>\n<think>b</think> Hello", "Hello"),
        ("Well. <think>secret</think>Hello", "Well. Hello"),
        ("`a` <think>secret</think>b", "`a` b"),
        ("a ` b\n<think>secret</think>c", "a ` b\nc"),
        ("<think>never closed", ""),
        ("Write `<think>x</think>` there", SAME),
        ("`<think>x</think>`", SAME),
        ("```xml\n<think>\nx `\n</think>\n```\nDone", SAME),
        ("The <think> tag opens it, and this is the rest.", SAME),
        ("  1 < 2 <b>so</b> <thinker> <thi", SAME),
    ],
)
def test_only_reasoning_is_hidden_wherever_the_text_is_split(text, expected):
    expected = text if expected is SAME else expected
    assert visible(*text) == expected
    for cut in range(len(text) + 1):
        assert visible(text[:cut], text[cut:]) == expected


def test_reasoning_that_the_limit_cut_off_stays_hidden():
    assert visible("Well. <think>secret", truncated=True) == "Well. "


def test_plain_text_is_not_held_back():
    assert TagFilter(("think",)).feed("a < b and <i>c") == "a < b and <i>c"


PARTS = ["<think>", "</think>", "<thinking>", "</thinking>", "<", "`", "```", "\n", " ", "a"]


@given(st.lists(st.sampled_from(PARTS), max_size=12))
def test_splitting_never_changes_the_result(parts):
    text = "".join(parts)
    assert visible(*text) == visible(*parts) == visible(text)
