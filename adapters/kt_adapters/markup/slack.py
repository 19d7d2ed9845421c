"""Standard Markdown for Slack's `markdown` block and its streams, with mass pings disarmed."""

import re
from collections.abc import Sequence

from kt_adapters.markup.blocks import INVISIBLE, Block
from kt_adapters.markup.commonmark import commonmark
from kt_adapters.markup.plain import plain
from kt_adapters.markup.render import WEB_OR_MAIL, render
from kt_adapters.messages import Chunk, Pings

_PING = re.compile(r"<!(?:channel|here|everyone|group|subteam)", re.IGNORECASE)
_MENTION = re.compile(
    r"<(?:[@#][A-Z0-9]+|!(?P<all>channel|here|everyone)|!subteam\^(?P<role>\w+))(?:\|[^<>&\n]*)?>"
)
_MENTION_OR_SPECIAL = re.compile(rf"{_MENTION.pattern}|[&<>]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def slack_markdown(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """`Chunk.plain` is escaped for a message's `text` field."""

    def allowed(mention: re.Match[str] | None) -> bool:
        if mention is None or len(mention[0]) == 1:
            return False
        if mention["role"]:
            return mention["role"] in pings.roles
        return pings.everyone or not mention["all"]

    def disarm(ping: re.Match[str]) -> str:
        if allowed(_MENTION.match(ping.string, ping.start())):
            return ping[0]
        # The break goes before the last letter, so all that a stream has already sent stays true.
        return ping[0][:-1] + INVISIBLE + ping[0][-1]

    def escape(found: re.Match[str]) -> str:
        return found[0] if allowed(found) else found[0].translate(_ENTITIES)

    def write(blocks: Sequence[Block]) -> Chunk:
        text = _PING.sub(disarm, commonmark(blocks))
        return Chunk(text, _MENTION_OR_SPECIAL.sub(escape, plain(blocks)))

    return render(markdown, limit, write, links=WEB_OR_MAIL, tables=True)
