"""The manual's pages, and the examples in them."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
SECTIONS = ("getting-started", "using", "creatures", "running", "developing")
PAGES = [ROOT / "README.md", *(page for s in SECTIONS for page in sorted(DOCS.glob(f"{s}/*.md")))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
FILE_NAME = re.compile(r"\{?# ([\w/]+\.\w+)(?: #\})?\n")
TOKENS = {"TG": "123456:token", "SB": "xoxb-token", "SA": "xapp-token"}


def page_named(name):
    [page] = [page for page in PAGES if page.name == name]
    return page


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language=None):
    found = FENCE.findall(read(page))
    return [textwrap.dedent(code) for _, kind, code in found if language in (None, kind)]
