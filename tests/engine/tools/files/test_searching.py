import os

import pytest

from kt_engine.tools.files import lines
from kt_engine.tools.tool import ToolError


@pytest.fixture
def project(workspace):
    for name in ["a.py", "b.md", "src/c.py", "src/deep/d.py", "src/.git/e.py"]:
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("hay\nneedle\n")
    (workspace / "z.bin").write_bytes(b"\0\nneedle\n")


@pytest.mark.parametrize(
    "pattern, found",
    [
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/c.py src/deep/d.py"),
        ("./src/**", "src/c.py src/deep/ src/deep/d.py"),
        ("*/*/?.py", "src/deep/d.py"),
        ("*.{md,bin}", "b.md z.bin"),
        ("src/c.py", "src/c.py"),
    ],
)
async def test_glob_finds_names(call, project, pattern, found):
    assert (await call("glob", pattern=pattern)).split() == found.split()


@pytest.mark.parametrize(
    "where, found",
    [
        ({}, "a.py b.md src/c.py src/deep/d.py"),
        ({"glob": "[ad].py"}, "a.py src/deep/d.py"),
        ({"glob": "src/*.py"}, "src/c.py"),
        ({"path": "src/deep"}, "src/deep/d.py"),
        ({"path": "b.md"}, "b.md"),
    ],
)
async def test_grep_finds_lines_in_text_files(call, project, where, found):
    output = await call("grep", pattern="(?i)^NE{2}dle$", **where)
    assert output.split() == [f"{name}:2:needle" for name in found.split()]


async def test_tree_stops_at_its_depth(call, project):
    assert await call("tree", depth=2) == "a.py\nb.md\nsrc/\n  c.py\n  deep/\nz.bin"


async def test_a_match_in_a_giant_line_is_shown_with_its_surroundings(call, workspace):
    (workspace / "a").write_text("x" * 3_000_000 + "needle" + "y" * 1000)
    assert await call("grep", pattern="needle") == f"a:1:…{'x' * 100}needle{'y' * 194}…"


@pytest.mark.parametrize("width", [1, 200])
async def test_too_many_results_are_cut_with_a_note(call, workspace, width):
    (workspace / "a").write_text(f"{'x' * width}\n" * 600)
    assert (await call("grep", pattern="x")).endswith("[There are more. Narrow the search.]")


async def test_a_slow_pattern_is_given_up(call, workspace, monkeypatch):
    monkeypatch.setattr(lines, "SECONDS", 0.2)
    (workspace / "a").write_text("a" * 80 + "!\n")
    assert "Time ran out" in await call("grep", pattern="^(a|aa)+$")


async def test_a_walk_stops_when_its_time_is_up(call, project, monkeypatch):
    monkeypatch.setattr(lines, "SECONDS", 0)
    assert "Time ran out" in await call("tree")


@pytest.mark.parametrize(
    "name, pattern, reason",
    [
        ("grep", "(", "not a valid"),
        ("grep", "a{999999}", "repeats too much"),
        ("grep", "((a{60}){60}){60}", "repeats too much"),
        ("grep", "(a{999}){e<=0}{99}", "repeats too much"),
        ("grep", "(?x)a{9 9}", "not supported"),
        ("grep", "a(?R)", "not supported"),
        ("glob", "{a,b}" * 20, "too many"),
        ("glob", "a" * 3000, "Shorten"),
    ],
)
async def test_a_pattern_that_cannot_be_afforded_is_refused(call, name, pattern, reason):
    with pytest.raises(ToolError, match=reason):
        await call(name, pattern=pattern)


async def test_a_name_that_is_not_utf8_still_gives_valid_text(call, workspace):
    try:
        (workspace / os.fsdecode(b"a\xff")).touch()
    except OSError:
        pytest.skip("this file system allows no such name")
    assert await call("tree") == "a\ufffd"


async def test_grep_names_a_file_whose_later_bytes_do_not_fit_its_encoding(call, workspace):
    text = "1,Smith,London\n" * 5000 + "2,Müller,Köln\n3,Müller,Bonn\n"
    (workspace / "old").write_bytes(text.encode("cp1252"))
    (workspace / "new").write_bytes(text.encode())
    assert await call("grep", pattern="Köln") == (
        "new:5001:2,Müller,Köln\n"
        "[Not searched in full: old. Some of its characters are not valid, and read as \ufffd.]"
    )
