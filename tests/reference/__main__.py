"""`python -m tests.reference` writes the pages under `docs/reference/` from the code."""

from tests.reference.pages import PAGES

for path, text_of in PAGES.items():
    path.write_text(text_of(), encoding="utf-8", newline="\n")
