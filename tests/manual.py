"""The manual's pages, and the examples in them."""

import re
import textwrap
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"\{?# ([\w/]+\.\w+)(?: #\})?\n")
TOKENS = {"TG": "123456:token", "SB": "xoxb-token", "SA": "xapp-token"}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language=None):
    found = FENCE.findall(read(page))
    return [textwrap.dedent(code) for _, kind, code in found if language in (None, kind)]


@pytest.fixture
def examples(tmp_path):
    """A folder with every file that the pages show, and their adapter installed in it."""
    for code in (code for page in PAGES for code in blocks(page)):
        if name := FILE_NAME.match(code):
            (tmp_path / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
    (tmp_path / "runbooks").mkdir()
    [project] = blocks(DOCS / "adapters.md", "toml")
    [(group, entries)] = tomllib.loads(project)["project"]["entry-points"].items()
    (info := tmp_path / "kt_lines-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: kt-lines\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return tmp_path
