"""Reads a mail's headers as they were written, and says which conversation it belongs to.

A chat is one person's address, and a thread lies within a chat. So whatever headers a mail quotes,
it can join only a conversation of its own sender's.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

from kt_adapters.messages import MessageId, ThreadId
from kt_adapters.util import printable

_ID = re.compile(r"<[!-;=@-~]{1,250}>")
_OURS = re.compile(r"<kt\.[0-9A-Za-z]+(?:\.([0-9a-f]{24}))?@")
# Clients write these labels on text that is in a superset of the charset.
_SUPERSETS = {
    **dict.fromkeys(["euc-kr", "ks_c_5601-1987"], "cp949"),
    **dict.fromkeys(["shift_jis", "x-sjis", "windows-31j"], "cp932"),
    "iso-2022-jp": "iso2022_jp_ext",
    "iso-8859-1": "cp1252",
    "gb2312": "gb18030",
    "big5": "cp950",
    "windows-874": "cp874",
    "iso-8859-8-i": "iso-8859-8",
}


def decoded(data: bytes, charset: str | None = None) -> str:
    for name in (charset or "utf-8", "utf-8"):
        with suppress(LookupError, ValueError):
            text = data.decode(_SUPERSETS.get(name, name), "replace")
            if len(re.findall("[^\0-\x7f\ufffd]", text)) >= text.count("\ufffd"):  # The label fits.
                return text
    return data.decode("cp1252", "replace")


def values(mail: Message, name: str) -> list[str]:
    """Each header of that name, from the top, on one line. Encoded words are left as they are."""
    found = (value for key, value in mail.raw_items() if key.lower() == name)
    return [" ".join(decoded(v.encode("utf-8", "surrogateescape")).split()) for v in found]


def first(mail: Message, name: str) -> str:
    return next(iter(values(mail, name)), "")


def file_name(part: Message) -> str:
    """An encoded name is taken as it was written, since Python would trust its charset's label."""
    encoded = re.search(r'name="(=\?[^"]*)"', " ".join(value for _, value in part.raw_items()))
    return readable(encoded[1] if encoded else part.get_filename(""))


def readable(value: str) -> str:
    """Decodes a subject or a name."""
    pieces: Sequence[tuple[str | bytes, str | None]] = [(value := value[:2000], None)]
    with suppress(HeaderParseError):
        pieces = decode_header(value) if value.isascii() else pieces
    text = "".join(p if isinstance(p, str) else decoded(p, charset) for p, charset in pieces)
    return printable(text).strip()


def id_of(mail: Message) -> MessageId:
    """It is the same for each copy of a mail that has a Message-ID."""
    own = _ID.findall(first(mail, "message-id"))
    return MessageId(_digest(own[0] if own else repr(list(mail.raw_items()))))


def ancestors(mail: Message) -> list[str]:
    """The Message-IDs of the mails that it follows, the oldest first."""
    named = _ID.findall(f"{first(mail, 'references')} {first(mail, 'in-reply-to')}")
    return list(dict.fromkeys(named))


def references(mail: Message) -> list[str]:
    """What a reply to it refers to. A long thread keeps its first mail and its latest."""
    chain = [*ancestors(mail), *_ID.findall(first(mail, "message-id"))[:1]]
    return chain[:1] + chain[1:][-10:]


def new_id(key: str, thread: ThreadId | None, address: str) -> str:
    """Our Message-IDs name their thread, since some clients refer only to the mail they answer."""
    return f"<{'.'.join(filter(None, ['kt', key, thread]))}@{address.partition('@')[2]}>"


def answers_us(mail: Message) -> bool:
    return any(map(_OURS.match, ancestors(mail)))


def thread_of(mail: Message) -> ThreadId | None:
    """None for a reply to a mail that we sent unasked, such as a report."""
    earlier = ancestors(mail)
    for id in reversed(earlier):
        if ours := _OURS.match(id):
            return ThreadId(ours[1]) if ours[1] else None
    return ThreadId(_digest(earlier[0]) if earlier else id_of(mail))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]
