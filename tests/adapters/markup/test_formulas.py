"""Formulas reach the reader as they were written, and prices are not taken for formulas."""

from html import unescape

import pytest
from markdown_it import MarkdownIt

from kt_adapters import Pings
from kt_adapters.markup import discord_markdown, html, plain_text, slack_markdown, spans

FORMULAS = [
    r"\(2\,x\)",
    r"\[ \{a\} \; 5\% \]",
    r"$a^* + b^*\!$",
    r"$$\|x\|_{1} + \{y\}_{2}$$",
    "$$\na \\\\\n- b\n+ c\n$$",
    "\\[\nx\n> 0\n\\]",
    "\\begin{cases}\n1 \\\\\n- 2\\,x\n\\end{cases}",
]


def rendered(dialect, markdown):
    (chunk,) = dialect(markdown, 4000, Pings())
    return chunk.text


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("dialect", [plain_text, spans])
def test_a_formula_is_kept_as_written(dialect, formula):
    assert rendered(dialect, f"**So**\n{formula}\nholds") == f"So\n{formula}\nholds"


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_survives_the_platforms_own_markup(formula):
    def shown(markup):
        text = unescape(markup.replace("<br />", "").replace("<br>", " "))
        return text.strip().removeprefix("<p>").removesuffix("</p>").split()

    assert shown(rendered(html, formula)) == formula.split()
    assert shown(MarkdownIt().render(rendered(slack_markdown, formula))) == formula.split()


def test_discord_gets_a_formulas_backslashes_escaped():
    assert rendered(discord_markdown, r"\(2\,x\)") == r"\\(2\\,x\\)"


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        ("$5 for *one*, $8 for *two*", "$5 for one, $8 for two"),
        ("*$5*-*$10*", "$5-$10"),
        ("**$5** in **US$**", "$5 in US$"),
        ("5$ for *one*, 8$ for two", "5$ for one, 8$ for two"),
        ("$$ is **cheap**, unlike $$$", "$$ is cheap, unlike $$$"),
        (r"\$5, see \[1\]", "$5, see [1]"),
    ],
)
def test_prices_and_escapes_are_no_formulas(markdown, text):
    assert rendered(plain_text, markdown) == text
