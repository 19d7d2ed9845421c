"""Each platform's own form."""

from itertools import pairwise

import pytest

from kt_adapters import Chunk, Dialect, Pings
from kt_adapters.markup import discord_markdown, html, plain_text, slack_markdown, spans
from tests.adapters.markup.readers import covered

TABLE = "| Name | Qty |\n|---|--:|\n| 茶 | 5 |\n| coffee | 12 |"
ALIGNED = "Name   │ Qty\n───────┼────\n茶     │   5\ncoffee │  12"
CODE = [f"    total += step({number})" for number in range(250)]
FENCED = "\n".join(["```python", *CODE, "```"])
NO_PINGS = Pings()


def one(dialect: Dialect, markdown: str, pings: Pings = NO_PINGS) -> Chunk:
    (chunk,) = dialect(markdown, 4000, pings)
    return chunk


def styles(chunk: Chunk) -> list[tuple[str, str, str]]:
    return [(span.style, covered(chunk, span), span.detail) for span in chunk.spans]


class TestPlainText:
    def test_link_targets_are_kept(self) -> None:
        text = one(plain_text, '**[a](https://a.org "T")** ![b](./b.png) <https://c.org>').text
        assert text == 'a (https://a.org) "T" b (./b.png) https://c.org'

    def test_lists_quotes_and_line_breaks_keep_their_shape(self) -> None:
        text = one(plain_text, "a\nb\n\n1. c\n   * d\n\n> e\nf").text
        assert text == "a\nb\n\n1. c\n   • d\n\n> e\nf"

    def test_a_very_wide_table_becomes_a_paragraph_a_row(self) -> None:
        text = one(plain_text, f"| A | B |\n|-|-|\n| 1 | {'x' * 80} |\n| 2 | `y|z` |").text
        assert text == f"A: 1\nB: {'x' * 80}\n\nA: 2\nB: y|z"

    def test_code_on_the_line_of_a_fence_is_kept(self) -> None:
        assert one(plain_text, "```print(1)\nprint(2)").text == "print(1)\nprint(2)"


class TestTelegram:
    def test_spans_count_utf16_units(self) -> None:
        chunk = one(spans, "# 😀 Hi\n*a* ~~b~~ `c` [d](https://d.org) 这是**粗体**字")
        assert chunk.text == "😀 Hi\na b c d 这是粗体字"
        assert styles(chunk) == [
            ("bold", "😀 Hi", ""),
            ("italic", "a", ""),
            ("strike", "b", ""),
            ("code", "c", ""),
            ("link", "d", "https://d.org"),
            ("bold", "粗体", ""),
        ]

    def test_the_fallback_has_targets_and_no_markup(self) -> None:
        assert one(spans, "**a** [b](https://b.org)").plain == "a b (https://b.org)"

    def test_a_table_is_aligned_monospace(self) -> None:
        assert styles(one(spans, TABLE)) == [("pre", ALIGNED, "")]

    def test_nested_quotes_become_one(self) -> None:
        assert styles(one(spans, "> a\n> > b")) == [("quote", "a\nb", "")]

    @pytest.mark.parametrize(
        "url", ["tg://user?id=1", "http://localhost/", "mailto:a@b.org", "https://a.org:99999"]
    )
    def test_a_target_that_is_no_public_address_stays_text(self, url: str) -> None:
        assert one(spans, f"[a]({url})") == Chunk(f"a ({url})", f"a ({url})")

    def test_a_chunk_has_at_most_a_hundred_spans(self) -> None:
        counts = [len(chunk.spans) for chunk in spans("**a** " * 250, 4096, NO_PINGS)]
        assert max(counts) <= 100
        assert sum(counts) == 250

    def test_a_chunk_is_under_the_cap_on_bytes(self) -> None:
        assert all(len(c.text.encode()) < 32_768 for c in spans("語" * 20_000, 20_000, NO_PINGS))

    def test_split_code_keeps_its_language_and_indentation(self) -> None:
        chunks = spans(FENCED, 4096, NO_PINGS)
        found = [style for chunk in chunks for style in styles(chunk)]
        assert {(style, language) for style, _, language in found} == {("pre", "python")}
        assert "\n".join(code for _, code, _ in found).split("\n") == CODE
        assert all(chunk.text == chunk.text.strip() for chunk in chunks)


@pytest.mark.parametrize("dialect", [discord_markdown, slack_markdown])
class TestBothMarkdowns:
    def test_ordinary_markdown_and_mentions_are_untouched(self, dialect: Dialect) -> None:
        text = "## Sum\n\n**total** [guide](https://example.com) <@123> a_b\n\n- `x*y`\n\n> q"
        assert one(dialect, text).text == text

    def test_a_fence_closes_and_reopens(self, dialect: Dialect) -> None:
        chunks = [chunk.text.split("\n") for chunk in dialect(FENCED, 2000, NO_PINGS)]
        assert {(lines[0], lines[-1]) for lines in chunks} == {("```python", "```")}
        assert [line for lines in chunks for line in lines[1:-1]] == CODE

    def test_an_unclosed_fence_is_closed(self, dialect: Dialect) -> None:
        assert one(dialect, "```sh\nls *").text == "```sh\nls *\n```"

    def test_a_style_closes_and_reopens(self, dialect: Dialect) -> None:
        chunks = dialect("**one two three four**", 15, NO_PINGS)
        assert [chunk.text for chunk in chunks] == ["**one two**", "**three four**"]


class TestDiscord:
    def test_an_underscore_in_code_cannot_close_one_in_a_name(self) -> None:
        assert one(discord_markdown, "a_b and `c_`").text == "a\\_b and `c_`"

    @pytest.mark.parametrize(
        ("markdown", "written"),
        [
            (TABLE, f"```\n{ALIGNED}\n```"),
            ("![cat](https://a.org/c.png)", "[cat](https://a.org/c.png)"),
            ("#### Deep", "**Deep**"),
            ("__two words__", "**two words**"),
            ("-# small", "\\-# small"),
            ("1. a\n1. b\n2. c", "1. a\n1\\. b\n2. c"),
            ("<:_ok_:12> https://a.org/_a_", "<:_ok_:12> https://a.org/_a_"),
            ("````\n```\n````", "```\n``\u200b`\n```"),
        ],
        ids=["table", "image", "heading", "underline", "subtext", "numbers", "raw", "inner fence"],
    )
    def test_what_discord_reads_differently_is_rewritten(self, markdown: str, written: str) -> None:
        assert one(discord_markdown, markdown).text == written


class TestSlack:
    def test_a_split_table_repeats_its_header(self) -> None:
        chunks = slack_markdown(TABLE + "\n| tea | 1 |" * 60, 300, NO_PINGS)
        assert len(chunks) > 1
        assert all(c.text.startswith("| Name | Qty |\n| --- | ---: |\n| ") for c in chunks)
        assert sum(chunk.text.count("| tea | 1 |") for chunk in chunks) == 60

    def test_a_single_newline_is_a_line_break(self) -> None:
        assert one(slack_markdown, "a\nb").text == "a  \nb"

    def test_code_is_left_alone(self) -> None:
        code = "```html\n<!DOCTYPE html> &amp; **a** <b>\n```"
        assert one(slack_markdown, code).text == code

    @pytest.mark.parametrize("ping", ["<!channel>", "<!here|here>", "<!everyone>", "<!subteam^S1>"])
    @pytest.mark.parametrize("around", ["{}", "`{}`", "```\n{}\n```"])
    def test_a_mass_ping_is_disarmed(self, ping: str, around: str) -> None:
        chunk = one(slack_markdown, around.format(ping))
        assert ping not in chunk.text + chunk.plain
        assert ping in chunk.text.replace("\u200b", "")

    def test_only_the_allowed_pings_stay_live(self) -> None:
        pings = ["<!here>", "<!subteam^S1>", "<!subteam^S12>"]
        for allowed, live in [(Pings(everyone=True), 0), (Pings(frozenset({"S1"})), 1)]:
            chunk = one(slack_markdown, " ".join(pings), allowed)
            for text in (chunk.text, chunk.plain):
                assert [ping for ping in pings if ping in text] == [pings[live]]

    def test_the_fallback_is_escaped_but_for_people(self) -> None:
        assert one(slack_markdown, "**a** < b & <@U1>").plain == "a &lt; b &amp; <@U1>"

    def test_a_reply_only_grows_and_no_pieces_add_up_to_a_ping(self) -> None:
        reply = "Hi <!channel>, **see** the [guide](https://a.org) or `a_b`.\nThen _rest_.\n\nBye"
        texts = [one(slack_markdown, reply[:end]).text for end in range(1, len(reply) + 1)]
        assert all(after.startswith(before) for before, after in pairwise(texts))
        assert "<!channel>" not in texts[-1]


class TestHtml:
    def test_raw_html_stays_text(self) -> None:
        text = one(html, "<img src=x onerror=f()>\nb").text
        assert text == "<p>&lt;img src=x onerror=f()&gt;<br>b</p>"

    @pytest.mark.parametrize("url", ["javascript:f()", "data:text/html,a", 'https://a.org/"b'])
    def test_an_unsafe_target_is_no_link(self, url: str) -> None:
        assert one(html, f"[a]({url})").text.startswith("<p>a (")

    @pytest.mark.parametrize("markdown", ["![{0}]({0})", "[{0}]({0})", "{0}"])
    def test_images_and_addresses_are_links_to_a_new_tab(self, markdown: str) -> None:
        assert one(html, markdown.format("https://a.org")).text == (
            '<p><a href="https://a.org" rel="noopener noreferrer" target="_blank">'
            "https://a.org</a></p>"
        )

    def test_a_table_is_aligned_without_styles(self) -> None:
        assert '<tr><td>coffee</td><td align="right">12</td></tr>' in one(html, TABLE).text
