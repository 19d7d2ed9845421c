"""The content of Matrix messages, read and written."""

import html
import json
import re
from urllib.parse import unquote

import kt_adapters as ka
from kt_adapters.content import note
from kt_adapters.matrix.api import Json
from kt_adapters.matrix.rooms import Room
from kt_adapters.matrix.settings import USER_ID

MESSAGES = ("m.room.message", "m.sticker", "m.poll.start", "org.matrix.msc3381.poll.start")
BUTTONS = "kt.buttons"
_NUMBERS = [*(f"{digit}\ufe0f\u20e3" for digit in range(1, 10)), "🔟"]
_PILL = re.compile(r"""<a href=["']https://matrix\.to/#/((?:@|%40)[^"'?]+)[^>]*>([^<]+)</a>""")
_WRITTEN_PILL = re.compile(r"\[[^\[\]]*\]\(https://matrix\.to/#/((?:@|%40)[^\s()]+)\)")  # Element X
_CODE = re.compile(r"<code.*?</code>", re.DOTALL)


def relation(event: Json, type: str) -> str | None:
    """The id of the event that this one relates to in that way."""
    match event["content"].get("m.relates_to"):
        case {"rel_type": kind, "event_id": str(id)} if kind == type:
            return id
        case {"m.in_reply_to": {"event_id": str(id)}} as related if type == "reply":
            return None if related.get("is_falling_back") else id
    return None


def author_of(room: Room, event: Json) -> ka.Author:
    """By custom, bots send notices and do not answer them."""
    return room.author(event["sender"], is_bot=event["content"].get("msgtype") == "m.notice")


def text_of(event: Json) -> str:
    """A mention is given as the person's id, which is also how a reply can mention them."""
    content = event["content"]
    if event["type"] != "m.room.message":
        return note(
            event["type"].removeprefix("m."), content, {"ciphertext", "url", "file", "info"}
        )
    text = _WRITTEN_PILL.sub(lambda pill: unquote(pill[1]), content["body"].strip())
    if "url" in content or "file" in content:
        text = text if content.get("filename", text) != text else ""
    if "geo_uri" in content:
        text += " " + note("location", content["geo_uri"])
    quoted, _, formatted = content.get("formatted_body", "").rpartition("</mx-reply>")
    if quoted:  # Older clients repeat the message that they reply to.
        text = re.sub(r"\A(>.*\n)+\n", "", text)
    for link, label in _PILL.findall(formatted):
        if (user := unquote(link)) not in text:
            whole_word = rf"(?<![\w@:.]){re.escape(html.unescape(label))}(?!\w)"
            before, *after = re.split(whole_word, text, maxsplit=1, flags=re.ASCII)
            text = user.join([before, *after])
    return text


def attachments_of(room: Room, event: Json) -> tuple[ka.Attachment, ...]:
    """The handle names the event, since the file's own record holds its key."""
    content = event["content"]
    if "url" not in content and "file" not in content:
        return ()
    info, handle = content.get("info") or {}, json.dumps([room.id, event["event_id"]])
    name, mime = content.get("filename") or content["body"], info.get("mimetype")
    size = info["size"] if isinstance(info.get("size"), int) else None
    return (ka.Attachment(str(name), str(mime or "application/octet-stream"), size, handle),)


def written(message: ka.Outgoing) -> Json:
    """Buttons are listed under the text, each with the reaction that presses it."""
    text, formatted = message.chunk.plain, message.chunk.text
    prose = "" if message.streaming else _CODE.sub("", formatted)
    mentions: Json = {"user_ids": sorted(set(re.findall(USER_ID, prose)))}
    if message.pings.everyone and re.search(r"@room\b", prose):
        mentions["room"] = True
    keys = (_NUMBERS[n] if n < len(_NUMBERS) else str(n + 1) for n in range(len(message.buttons)))
    buttons = dict(zip(keys, message.buttons, strict=True))
    if legend := "\n".join(f"{key} {button.label}" for key, button in buttons.items()):
        text += f"\n\n{legend}"
        formatted += "<p>{}</p>".format(html.escape(legend).replace("\n", "<br>"))
    content: Json = {"msgtype": "m.text", "body": text, "m.mentions": mentions}
    if not message.plain:
        content |= {"format": "org.matrix.custom.html", "formatted_body": formatted}
    return content | ({BUTTONS: {key: b.command for key, b in buttons.items()}} if buttons else {})


def placed(place: ka.Place, reply_to: str | None = None) -> Json:
    """The relation that puts a message in its thread, and under what it replies to."""
    related: Json = {"m.in_reply_to": {"event_id": reply_to or place.thread}}
    if place.thread:
        related |= {
            "rel_type": "m.thread",
            "event_id": place.thread,
            "is_falling_back": not reply_to,
        }
    return {"m.relates_to": related} if reply_to or place.thread else {}
