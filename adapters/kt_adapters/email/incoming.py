"""Turns a mail into an `Incoming`: its own words, what it quotes, and its files."""

import json
import mimetypes
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.message import EmailMessage, Message

from markdownify import markdownify

from kt_adapters.email import headers
from kt_adapters.errors import Refused
from kt_adapters.messages import Attachment, Author, ChatId, Incoming, Place, Quote, UserId

_LONGEST_BODY = {"text/plain": 100_000, "text/html": 500_000}  # A longer one counts as a file.
_MOST_PARTS = 200
# A command is a line too short to have been wrapped, or else a paragraph. A signature may follow.
_COMMAND = re.compile(r"(?m)(?=([/!])(\w\S*))(([ -~]{,50}|.{,30})$(?!\n\S{20})|.*(\n(?!--$).+)*)")
_PASTED = re.compile(r"\bdata:[\w/.+-]{,80};base64,([A-Za-z0-9+/]|\n\s*)*+=*")
# With format=flowed, a line that ends in a space goes on in the next. Quoted lines are left broken.
_SOFT_BREAK = re.compile(r"(?m)^(?!>|-- $)(.*) \n(?!>|-- $|$)")
# One line with a date in it, which a client may have broken in two near the address.
_INTRODUCTION = re.compile(r"(?=.*\d\d)(?:.{,200}|.{,99}<\n.+|.{,99}@.{,99}\n.{,20}|.{50,99}\n<.+)")
# Outlook marks no line of its copy, and begins it with From, Sent, To and Subject in any language.
_OUTLOOK = re.compile(r"\n(?:[-_]{3}.{,50}\n\n?|\n)((?:[^>:\n]{1,20}[:：].*\n){4})")


def envelope(head: Message, author: Author, bot: str, received_at: float) -> Incoming:
    """All that the headers tell."""
    subject = headers.readable(headers.first(head, "subject"))
    is_known = headers.answers_us(head) and re.match(r"\w{1,4} ?[:：]", subject)  # as in "Re:"
    return Incoming(
        headers.id_of(head),
        UserId(bot),
        Place(ChatId(author.id), headers.thread_of(head)),
        author,
        f"Subject: {subject}" if subject and not is_known else "",
        private=True,
        sent_at=received_at,
        reply_handle=json.dumps([subject, headers.references(head)]),
    )


def with_body(message: Incoming, raw: bytes, uid: int, commands: Collection[str]) -> Incoming:
    mail = message_from_bytes(raw, policy=policy.default)
    if sum(1 for _ in mail.walk()) > _MOST_PARTS:
        raise Refused(f"it has over {_MOST_PARTS} parts")
    texts, files = [], []
    for index, part in enumerate(parts_of(mail)):
        kind, data = part.get_content_type(), content_of(part)
        if _is_body(part) and len(data) <= _LONGEST_BODY[kind]:
            texts.append(_text(part, data))
        else:
            name = headers.file_name(part) or f"part{mimetypes.guess_extension(kind) or ''}"
            files.append(Attachment(name, kind, len(data), json.dumps([uid, message.id, index])))
    text, quote = "\n\n".join(filter(None, texts)), None
    if headers.answers_us(mail):
        text, quoted = split_quote(text, message.bot)
        quote = Quote(message.bot, quoted) if quoted else None
    if (command := _COMMAND.match(text)) and (command[1] == "!" or command[2].lower() in commands):
        rest = (message.text + text[command.end() :].removeprefix("\n--")).strip()
        text, quote = command[0], Quote(message.author.name, rest) if rest else quote
    else:
        text = f"{message.text}\n\n{text}".strip()
    return replace(message, text=text, quote=quote, attachments=tuple(files))


def parts_of(part: EmailMessage) -> Iterator[EmailMessage]:
    """The texts and files in order. Of alternative texts, only the plainest that has any words."""
    children = [child for child in part.iter_parts() if isinstance(child, EmailMessage)]
    if part.get_content_maintype() != "multipart" or not children:
        if not part.get_content_subtype().endswith("-signature"):
            yield part
        return
    leaves = [leaf for child in children for leaf in parts_of(child)]
    if part.get_content_subtype() == "alternative":
        texts = [leaf for leaf in leaves if _is_body(leaf)]
        has_plain = any(p.get_content_subtype() == "plain" and content_of(p).strip() for p in texts)
        dropped = "html" if has_plain else "plain"
        leaves = [p for p in leaves if p not in texts or p.get_content_subtype() != dropped]
    yield from leaves


def content_of(part: EmailMessage) -> bytes:
    if part.is_multipart():  # It is an attached mail.
        return b"".join(each.as_bytes() for each in part.iter_parts())
    return data if isinstance(data := part.get_payload(decode=True), bytes) else b""


def _is_body(part: EmailMessage) -> bool:
    is_file = part.is_attachment() or part.get_filename()
    return part.get_content_type() in _LONGEST_BODY and not is_file


def _text(part: EmailMessage, data: bytes) -> str:
    text = headers.decoded(data, part.get_content_charset()).replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        text = _PASTED.sub("left out", re.sub(r"(?is)<(head|title)\b((?!<\1).)*?</\1>", "", text))
        text = markdownify(text, bs4_options="lxml", escape_underscores=False)
    elif str(part.get_param("format")).lower() == "flowed":
        joint = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub("(?m)^ ", "", _SOFT_BREAK.sub(rf"\1{joint}", text))
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n\ufeff")


def split_quote(text: str, bot: str) -> tuple[str, str]:
    """Parts a reply from the copy of our mail at its end. If in doubt, all of it is the reply.

    The copy must be introduced by a line with our address. The model is still shown the copy,
    since people write in it, but not the older quotes within it.
    """
    blocks = _OUTLOOK.finditer(text)
    outlook = next((m for m in blocks if bot in m[1].partition("\n")[0].lower()), None)
    if outlook and (own := text[: outlook.start()].strip()):
        return own, text[outlook.start(1) :]
    body, dashes, signature = text.rpartition("\n--\n")
    if not dashes or re.search(r"(?m)^>", signature):
        body, dashes, signature = text, "", ""
    lines = body.split("\n")
    start = len(lines)
    while start and (not lines[start - 1] or lines[start - 1].startswith(">")):
        start -= 1
    quoted = "\n".join(re.sub("^> ?", "", q) for q in lines[start:] if not re.match("> ?>", q))
    own, _, introduction = "\n".join(lines[:start]).rpartition("\n\n")
    if bot in quoted.strip().partition("\n")[0].lower():  # Apple Mail quotes the introduction too.
        own = "\n".join(lines[:start])
    elif not (bot in introduction.lower() and _INTRODUCTION.fullmatch(introduction)):
        return text, ""
    return (own + dashes + signature, quoted.strip()) if own and quoted.strip() else (text, "")
