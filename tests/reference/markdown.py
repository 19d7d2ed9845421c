"""The little Markdown that the pages need."""

import re

NOTICE = "<!-- `make docs` writes this page from the code. Change the descriptions there. -->"


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def table(headings, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, *rows)]
    head, *body = (f"| {line} |" for line in lines)
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def page(*blocks):
    return "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n"


def with_default(description, default):
    """A description that ends in `Default: ...` knows better than the value in the code."""
    meaning, said, own = description.partition("Default: ")
    return own.removesuffix(".") if said else default, meaning.strip()
