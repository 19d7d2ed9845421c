"""Slack's markup and emoji names, to and from text that a model can read."""

import re
from collections.abc import Mapping

from kt_adapters.util import calls_on

_MENTION = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")
_PERSON_OR_GROUP = re.compile(r"<(?:@|!subteam\^)[^<>]+>")
_BRACKETED = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# Slack knows emoji by name. These are the common ones.
_EMOJI_STYLE = "\N{VARIATION SELECTOR-16}"
_EMOJI = {
    "+1": "👍",
    "-1": "👎",
    "100": "💯",
    "clap": "👏",
    "cry": "😢",
    "eyes": "👀",
    "fire": "🔥",
    "heart": "❤" + _EMOJI_STYLE,
    "joy": "😂",
    "ok_hand": "👌",
    "pray": "🙏",
    "raised_hands": "🙌",
    "rocket": "🚀",
    "smile": "😄",
    "tada": "🎉",
    "thinking_face": "🤔",
    "wave": "👋",
    "white_check_mark": "✅",
    "x": "❌",
}
_ALIASES = {"thumbsup": "+1", "thumbsdown": "-1"}
_EMOJI_NAMES = {emoji.removesuffix(_EMOJI_STYLE): name for name, emoji in _EMOJI.items()}


def mentioned(markup: str) -> list[str]:
    return list(dict.fromkeys(_MENTION.findall(markup)))


def calls_on_someone(markup: str) -> bool:
    around = _PERSON_OR_GROUP.split(markup, maxsplit=1)
    return len(around) == 2 and calls_on(*around)


def without_mention(markup: str, user: str) -> str:
    return re.sub(rf"<@{user}(?:\|[^<>]*)?>[:,]? ?", "", markup).strip()


def readable(markup: str, names: Mapping[str, str | None]) -> str:
    return unescape(_BRACKETED.sub(lambda m: _spell(m[1], m[2] or "", names), markup))


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _spell(target: str, label: str, names: Mapping[str, str | None]) -> str:
    sigil, rest = target[0], target[1:]
    if target.startswith("!subteam^"):
        sigil, rest, label = "@", target.removeprefix("!subteam^"), label.lstrip("@")
    if sigil in "@#":
        name = names.get(rest) or label
        return f"{sigil}{name} ({rest})" if name else sigil + rest
    if sigil == "!":
        return label or f"@{rest}"
    # Slack links what was typed as a bare domain or address.
    if not label or target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label or target
    return f"[{label}]({target})"


def emoji_name(emoji: str) -> str | None:
    return _EMOJI_NAMES.get(emoji.removesuffix(_EMOJI_STYLE))


def emoji_from_name(name: str) -> str:
    """The emoji without its skin tone, or else `:name:`."""
    name = name.partition("::")[0]
    return _EMOJI.get(_ALIASES.get(name, name), f":{name}:")
