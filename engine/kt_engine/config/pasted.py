"""What comes along when a value is copied from a web page, a chat or a word processor."""

import re

NO_BREAK = "\xa0\u2007\u202f"
CURLY_QUOTES = 'these are curly quotes. Use straight ones: "'

_UNSEEN = f" \t\n{NO_BREAK}\u2002\u2003\u2009\u3000\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_CURLY = "“”„‘’«»″"


def trimmed(text: str) -> str:
    """Strips spaces of any width from both ends, zero-width ones included."""
    return text.strip(_UNSEEN)


def is_in_curly_quotes(text: str) -> bool:
    """A word with one at either end, or prose that is in one pair from end to end."""
    if not re.search(f"[ {_CURLY}]", text.strip(_CURLY)):  # some scripts' prose has no spaces
        return text.startswith(tuple(_CURLY)) or text.endswith(("”", "’"))
    return re.fullmatch("[“”„][^“”„]*[“”]|‘[^‘]*’", text) is not None


def plain_id(text: str) -> str:
    """Rejects look-alike characters, since such an id would match no one and block no one.

    For the same reason, a mail address is put in lower case.
    """
    if odd := re.search(f"[\u2010-\u2015\u2212\uff00-\uffef{_UNSEEN}]", text):
        code = f"U+{ord(odd[0]):04X}"
        raise ValueError(f"this id has {code} in it. Type it again in plain characters")
    return text.lower() if re.fullmatch(r"[^@]+@[^@:]+\.[^@:]+", text) else text
