"""What a person would see on each platform. These share no code with the renderer.

Each reader checks that a chunk is valid there, and returns its text with links as `label(url)`.
"""

import re
from collections.abc import Callable
from html.parser import HTMLParser
from itertools import combinations
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from kt_adapters import Chunk, Dialect, Span
from kt_adapters.markup import discord_markdown, html, plain_text, slack_markdown, spans


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def covered(chunk: Chunk, span: Span) -> str:
    encoded = chunk.text.encode("utf-16-le")
    return encoded[2 * span.start : 2 * (span.start + span.length)].decode("utf-16-le")


def _link(label: str, url: str) -> str:
    return label if url in (label, f"mailto:{label}") else f"{label}({url})"


def read_plain(chunk: Chunk) -> str:
    return chunk.text


def read_telegram(chunk: Chunk) -> str:
    assert chunk.text == chunk.text.strip()
    assert len(chunk.spans) <= 100
    assert len(chunk.text.encode()) < 32_768
    for span in chunk.spans:
        assert 0 <= span.start < span.start + span.length <= units(chunk.text)
        covered(chunk, span)  # raises if it cuts a surrogate pair
    for outer, inner in combinations(chunk.spans, 2):
        assert outer.start <= inner.start
        if inner.start < outer.start + outer.length:
            assert inner.start + inner.length <= outer.start + outer.length
            assert outer.style not in ("code", "pre", inner.style)
            assert inner.style not in ("code", "pre") or outer.style == "quote"
    text = chunk.text.encode("utf-16-le")
    for span in reversed([span for span in chunk.spans if span.style == "link"]):
        url = urlsplit(span.detail)
        assert url.scheme in ("http", "https")
        assert "." in url.netloc
        assert not re.search(r"\s", span.detail)
        shown = _link(covered(chunk, span), span.detail).encode("utf-16-le")
        text = text[: 2 * span.start] + shown + text[2 * (span.start + span.length) :]
    return text.decode("utf-16-le")


# Discord tries its rules at each position, and of the emphasis rules the longest match wins.
_DISCORD_LITERAL = re.compile(
    r"""\\([^0-9A-Za-z\s]) | <([^:\s>]+:/[^\s>]+)> | (https?://[^\s<]+[^<.,:;"')\]\s])""", re.X
)
_DISCORD_CODE = re.compile(r"(`+)(.*?[^`])\1(?!`)", re.S)
_DISCORD_LINK = re.compile(r"\[((?:\\.|[^\[\]\\])*)\]\(((?:[^\s()]|\([^\s()]*\))+)\)")
_DISCORD_EMPHASIS = [
    re.compile(pattern, re.S | re.A)
    for pattern in (
        r"\*(?=\S)((?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
        r"_((?:__|\\.|[^\\_])+?)_\b",
        r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)",
        r"__((?:\\.|[^\\])+?)__(?!_)",
        r"~~(.+?)~~(?!_)",
        r"\|\|(.+?)\|\|",
    )
]
_DISCORD_FENCE = re.compile(r"```(?:[\w+.#-]+\n)?(.+?)```", re.S | re.A)
_DISCORD_MARKER = re.compile(r" *(?:[-*] +|(?:#{1,3}|-#) +)")


def read_discord(chunk: Chunk) -> str:
    shown = []
    for quote, other in re.findall(
        r"(?m)((?:^> .*\n?)+)|((?:https?://[^\s<]+|```[\s\S]+?```|.)+\n?|\n)", chunk.text
    ):
        shown.append(re.sub(r"(?m)^> ", "", quote) or other)
    return _discord("".join(shown), lines=True)


def _discord(text: str, lines: bool = False) -> str:
    shown, at = "", 0
    while at < len(text):
        line_start = lines and text[at - 1 : at] in ("", "\n")
        emphasis = filter(None, (rule.match(text, at) for rule in _DISCORD_EMPHASIS))
        if line_start and (found := _DISCORD_MARKER.match(text, at)):
            pass
        elif found := _DISCORD_FENCE.match(text, at) or _DISCORD_LITERAL.match(text, at):
            shown += found[found.lastindex or 0]
        elif found := _DISCORD_CODE.match(text, at):
            shown += found[2]
        elif found := _DISCORD_LINK.match(text, at):
            shown += _link(_discord(found[1]), found[2])
        elif found := max(emphasis, key=lambda match: match.end(), default=None):
            shown += _discord(found[1])
        else:
            shown += text[at]
        at = found.end() if found else at + 1
    return shown


class _AsWritten(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


_COMMONMARK = _AsWritten("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])


def slack_html(text: str) -> str:
    return str(_COMMONMARK.render(re.sub(r"<!(?=[a-z])", "<\u200b!", text)))  # not HTML to Slack


def read_slack(chunk: Chunk) -> str:
    for field in (chunk.text, chunk.plain):
        assert not re.search(r"<!(channel|here|everyone|subteam)", field)
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", re.sub(r"<[@#][^<>]+>", "", chunk.plain))
    return _Browser(slack_html(chunk.text)).shown


def read_html(chunk: Chunk) -> str:
    page = _Browser(chunk.text)
    for tag, attributes in page.elements:
        if tag == "a":
            assert re.match(r"(?i)https?://|mailto:", attributes.pop("href"))
            assert attributes == {"rel": "noopener noreferrer", "target": "_blank"}
        else:
            assert set(attributes) <= {"value", "class", "align"}
    return page.shown


class _Browser(HTMLParser):
    TAGS = "p br hr h[1-6] ul ol li blockquote pre code strong em s a table thead tbody tr th td"

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.shown = ""
        self.elements: list[tuple[str, dict[str, str]]] = []
        self._open: list[tuple[str, str, int]] = []
        self._numbers: list[int | None] = []
        self.feed(markup)
        self.close()
        assert not self._open

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        assert re.fullmatch(self.TAGS.replace(" ", "|"), tag)
        attributes = {name: value or "" for name, value in attrs}
        self.elements.append((tag, attributes))
        if tag in ("ol", "ul"):
            self._numbers.append(int(attributes.get("start", 1)) if tag == "ol" else None)
        elif tag == "li" and self._numbers[-1] is not None:
            number = int(attributes.get("value", self._numbers[-1]))
            self.shown += f"{number}. "
            self._numbers[-1] = number + 1
        if tag not in ("br", "hr"):
            self._open.append((tag, attributes.get("href", ""), len(self.shown)))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        opened, url, start = self._open.pop()
        assert opened == tag
        if tag == "a":
            self.shown = self.shown[:start] + _link(self.shown[start:], url)
        elif tag in ("ol", "ul"):
            self._numbers.pop()

    def handle_data(self, data: str) -> None:
        self.shown += data


READERS: dict[Dialect, Callable[[Chunk], str]] = {
    spans: read_telegram,
    discord_markdown: read_discord,
    slack_markdown: read_slack,
    plain_text: read_plain,
    html: read_html,
}
