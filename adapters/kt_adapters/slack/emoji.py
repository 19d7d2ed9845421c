"""Slack knows emoji by name. These are the common ones."""

_STYLE = "\N{VARIATION SELECTOR-16}"
_BY_NAME = {
    "+1": "👍",
    "-1": "👎",
    "100": "💯",
    "clap": "👏",
    "cry": "😢",
    "eyes": "👀",
    "fire": "🔥",
    "heart": "❤" + _STYLE,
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
_NAMES = {emoji.removesuffix(_STYLE): name for name, emoji in _BY_NAME.items()}


def name_of(emoji: str) -> str | None:
    return _NAMES.get(emoji.removesuffix(_STYLE))


def from_name(name: str) -> str:
    """The emoji without its skin tone, or else `:name:`."""
    name = name.partition("::")[0]
    return _BY_NAME.get(name, f":{name}:")
