import asyncio
import difflib
import errno
import os

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kt_engine.tools.files.editing import apply_diff
from kt_engine.tools.tool import ArgumentError, ToolError


@pytest.fixture
def file(workspace):
    return workspace / "a"


async def test_a_write_keeps_the_mode_and_respects_it(call, file):
    file.touch()
    file.chmod(0o751)
    await call("write", path="a", content="x")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("x", 0o751)
    file.chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        await call("write", path="a", content="y")


async def test_a_failed_write_leaves_the_old_file_and_nothing_else(call, file, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="No space"):
        await call("write", path="a", content="new")
    assert [item.read_text() for item in file.parent.iterdir()] == ["old"]


async def test_parallel_edits_lose_nothing(call, file):
    file.write_text("".join(f"<{n}>" for n in range(20)))
    await asyncio.gather(*(call("edit", path="a", old=f"<{n}>", new="x") for n in range(20)))
    assert file.read_text() == "x" * 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "edit", [{"old": "é\nb\n", "new": "ü\nx\nb\n"}, {"diff": "@@ -2,2 +2,3 @@\n-é\n+ü\n+x\n b\n"}]
)
async def test_an_edit_keeps_the_encoding_and_every_line_end(call, file, encoding, edit):
    file.write_bytes("a\r\né\r\nb\r\nodd\nend".encode(encoding))
    await call("edit", path="a", **edit)
    assert file.read_bytes() == "a\r\nü\r\nx\r\nb\r\nodd\nend".encode(encoding)


async def test_an_edit_keeps_bytes_that_are_not_valid(call, file):
    file.write_bytes("é a a ".encode() + b"\xff")
    await call("edit", path="a", old="a", new="b", replace_all=True)
    assert file.read_bytes() == "é b b ".encode() + b"\xff"


async def test_an_edit_of_a_file_in_no_known_encoding_says_what_to_do(call, file):
    file.write_bytes(before := "a,张伟,北京,已经付款\n".encode() * 20 + b"\xff")
    with pytest.raises(ToolError, match=r"damaged.*convert it to UTF-8"):
        await call("edit", path="a", old="a", new="b", replace_all=True)
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "edit, reason",
    [
        ({"old": "z", "new": ""}, "not in the file"),
        ({"old": "a", "new": "b"}, "3 times"),
        ({"old": "a\na", "new": "b"}, "2 times"),
        ({"old": "", "new": "b"}, "empty"),
        ({"old": "é", "new": "猫"}, "cp1252"),
        ({"old": "é"}, "either"),
        ({"old": "é", "new": "b", "diff": "@@\n-é"}, "either"),
        ({"diff": "@@\n-é\n@@\n-z"}, "Hunk 2 does not fit"),
        ({"diff": "@@\n-a"}, "several places"),
        ({"diff": "@@\n+a"}, "context"),
        ({"diff": "@@\nwords"}, "must start"),
        ({"diff": "-é\n+b"}, "needs an @@"),
        ({"diff": "--- a\n+++ a\n@@\n-é\n--- b\n+++ b\n@@\n-a"}, "several files"),
    ],
)
async def test_an_edit_that_is_unclear_changes_nothing(call, file, edit, reason):
    file.write_bytes(before := "é\na\na\na\n".encode("cp1252"))
    with pytest.raises((ToolError, ArgumentError), match=reason):
        await call("edit", path="a", **edit)
    assert file.read_bytes() == before


async def test_several_edits_are_made_in_order_or_not_at_all(call, file):
    file.write_text("a")
    edits = [{"old": "a", "new": "b b"}, {"old": "b", "new": "c", "replace_all": True}]
    with pytest.raises(ToolError, match="Edit 3 failed"):
        await call("multi_edit", path="a", edits=[*edits, {"old": "z", "new": ""}])
    assert file.read_text() == "a"
    await call("multi_edit", path="a", edits=edits)
    assert file.read_text() == "c c"


def test_a_hunk_with_a_wrong_number_goes_to_the_nearest_fit():
    assert apply_diff("x\n1\n2\n3\nx\n4\n", "@@ -4,9 +4,9 @@\n-x\n+y\n") == "x\n1\n2\n3\ny\n4\n"


TEXTS = st.text("ab-\n\n\f", max_size=30)


@settings(deadline=None, database=None)
@given(TEXTS, TEXTS, st.integers(0, 3))
def test_a_real_diff_turns_one_text_into_the_other(old, new, context):
    assume(old != new)
    marker = "\n\\ No newline at end of file\n"
    sides = ([line + "\n" for line in text.split("\n")] for text in (old, new))
    before, after = (
        [*side[:-1], side[-1][:-1] + marker][: len(side) - (side[-1] == "\n")] for side in sides
    )
    assert apply_diff(old, "".join(difflib.unified_diff(before, after, n=context))) == new


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-32-be", "utf-32-le"])
async def test_an_edit_keeps_the_byte_order(call, file, encoding):
    file.write_bytes("\ufeffé a".encode(encoding))
    await call("edit", path="a", old="a", new="b")
    assert file.read_bytes() == "\ufeffé b".encode(encoding)


async def test_an_edit_that_would_respell_other_characters_is_refused(call, file):
    second_spelling = b"\x87\x90"
    file.write_bytes(before := "a,田中さんは支払い済みです\n".encode("cp932") * 5 + second_spelling)
    with pytest.raises(ToolError, match="would change other parts"):
        await call("edit", path="a", old="a", new="b", replace_all=True)
    assert file.read_bytes() == before
