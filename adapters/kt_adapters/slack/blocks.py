"""A message's blocks and attachments, as text in Slack's markup. What is unknown becomes a note."""

import re
from typing import Any

from kt_adapters.content import block_quote, forward_heading, lines, note, table
from kt_adapters.slack.api import Json
from kt_adapters.slack.text import escape

# The keys that hold words, in reading order.
_BLOCK_KEYS = ("text", "fields", "elements", "accessory")
_ATTACHMENT_KEYS = ("pretext", "author_name", "title", "title_link", "text")
_MEDIA_KEYS = ("image_url", "video_url", "audio_url")
# These blocks and text objects have nothing but the words under `_BLOCK_KEYS`.
_PLAIN_TYPES = {
    *("section", "header", "context", "context_actions", "actions", "markdown", "rich_text"),
    *("plain_text", "mrkdwn"),
}
_NOT_SHOWN = {"type", "block_id", "action_id", "emoji", "verbatim", "style", "confirm"}
_WORD = re.compile(r"\w+")
_STYLE_MARK = re.compile(r"[*_~`]")


def own_words(message: Json) -> str:
    """What the author wrote. Alerts and pasted tables keep most of it outside `text`."""
    written = [each for each in _attachments(message) if not _is_borrowed(each)]
    return lines(_with_blocks(message.get("text") or "", message), *map(_attachment, written))


def borrowed_words(message: Json, skip: Json | None = None) -> str:
    """The shared messages and the link previews, each under a heading."""
    borrowed = [each for each in _attachments(message) if _is_borrowed(each) and each is not skip]
    return lines(*(lines(_heading(each), block_quote(_borrowed(each))) for each in borrowed))


def content(message: Json) -> str:
    return lines(own_words(message), borrowed_words(message))


def shares(message: Json) -> list[Json]:
    return list(filter(_is_share, _attachments(message)))


def shared_words(share: Json) -> str:
    text = share.get("text") or ""
    originals = [each["message"] for each in share.get("message_blocks") or ()]
    whole = [content({"text": text} | each) for each in originals] or [text]
    rest = content({key: share.get(key) for key in ("blocks", "attachments")})
    return lines(*whole, rest) or share.get("fallback") or ""


def share_heading(share: Json) -> str:
    at = float(share["ts"]) if share.get("ts") else None
    return forward_heading(escape(share.get("author_name") or "someone"), at)


def files(message: Json, skip: Json | None = None) -> list[Json]:
    """The message's files, and those of its attachments."""
    nested = [file for each in _attachments(message) if each is not skip for file in files(each)]
    return [*(message.get("files") or ()), *nested]


def _attachments(message: Json) -> list[Json]:
    return message.get("attachments") or []


def _is_share(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _is_borrowed(attachment: Json) -> bool:
    return _is_share(attachment) or "from_url" in attachment or "app_unfurl_url" in attachment


def _heading(attachment: Json) -> str:
    return share_heading(attachment) if _is_share(attachment) else "[Link preview]"


def _borrowed(attachment: Json) -> str:
    return shared_words(attachment) if _is_share(attachment) else _attachment(attachment)


def _attachment(attachment: Json) -> str:
    fields = attachment.get("fields") or ()
    words = lines(
        *(_words(attachment.get(key)) for key in _ATTACHMENT_KEYS),
        *(_words([field.get("title"), field.get("value")]) for field in fields),
        _words(attachment.get("blocks")),
        *(note(key, attachment[key]) for key in _MEDIA_KEYS if key in attachment),
        _words(attachment.get("actions")),
        _words(attachment.get("footer")),
    )
    return words or attachment.get("fallback") or note("attachment", attachment, {"id", "files"})


def _with_blocks(text: str, message: Json) -> str:
    """`text` often repeats the blocks. A block is added only if it says more."""
    parts = [text]
    for block in message.get("blocks") or ():
        words = _words(block)
        is_repeat = block["type"] == "rich_text" and _vocabulary(words) <= _vocabulary(text)
        if not (is_repeat and text) and words not in text:
            parts.append(words)
    return lines(*parts)


def _vocabulary(markup: str) -> set[str]:
    return set(_WORD.findall(_STYLE_MARK.sub("", markup)))


def _words(node: Any) -> str:
    match node:
        case None:
            return ""
        case list():
            return lines(*map(_words, node))
        case {"type": kind} if kind in _PLAIN_TYPES:
            return _words([node.get(key) for key in _BLOCK_KEYS])
        case {"type": "table" | "data_table", "rows": rows}:
            cells = [list(map(_words, row)) for row in rows]
            return lines(_words(node.get("caption")), table(cells))
        case {"type": "raw_text" | "raw_number"}:
            return escape(str(node.get("text", node.get("value", ""))))
        case {"type": "rich_text_list"}:
            return _list(node)
        case {"type": "rich_text_section" | "rich_text_preformatted" | "rich_text_quote"}:
            return _section(node)
        case {"type": "divider"}:
            return "---"
        case {"type": "button"}:
            return note("button", " ".join(filter(None, [_words(node["text"]), node.get("url")])))
        case dict():
            return note(node.get("type", "block"), node, _NOT_SHOWN)
    return str(node)


def _list(node: Json) -> str:
    indent, ordered = "   " * node.get("indent", 0), node.get("style") == "ordered"
    items = enumerate(map(_words, node["elements"]), node.get("offset", 0) + 1)
    return lines(*(f"{indent}{f'{n}.' if ordered else '•'} {words}" for n, words in items))


def _section(section: Json) -> str:
    words = "".join(map(_element, section["elements"]))
    if section["type"] == "rich_text_preformatted":
        return f"```\n{words}\n```"
    return block_quote(words) if section["type"] == "rich_text_quote" else words


def _element(element: Json) -> str:
    match element:
        case {"type": "text", "text": text, "style": {"strike": True}}:
            return f"~{escape(text)}~"
        case {"type": "text", "text": text} | {"type": "color", "value": text}:
            return escape(text)
        case {"type": "link", "url": url, "text": label} if label and label != url:
            return escape(f"[{label}]({url})")  # The `|` of Slack's own form would split a cell.
        case {"type": "link", "url": url}:
            return escape(url)
        case {"type": "user", "user_id": user}:
            return f"<@{user}>"
        case {"type": "channel", "channel_id": channel}:
            return f"<#{channel}>"
        case {"type": "usergroup", "usergroup_id": group}:
            return f"<!subteam^{group}>"
        case {"type": "broadcast", "range": everyone}:
            return f"<!{everyone}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
    return _words(element)
