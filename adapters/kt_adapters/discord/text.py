"""All that a Discord message says, as text for a model."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

import discord
from discord.enums import try_enum

from kt_adapters.content import forward_heading, lines, note
from kt_adapters.discord.parsing import data_of

WRITTEN_TYPES = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,  # another bot's answer to a command
    discord.MessageType.context_menu_command,
)
"""Discord itself posts all other types, as notices."""

_MENTION = re.compile(r"<(@|@!|@&|#)(\d+)>")
_READ = {"type", "content", "components", "embeds", "attachments", "message_snapshots"}
_NOT_CONTENT = {
    *("id", "author", "member", "lobby_member", "timestamp", "edited_timestamp", "nonce"),
    *("mentions", "mention_roles", "mention_channels", "mention_everyone", "resolved"),
    *("message_reference", "referenced_message", "interaction", "interaction_metadata"),
    *("flags", "pinned", "tts", "thread", "reactions", "position", "channel_type"),
}
"""Any field that is in neither set becomes a note."""
_TECHNICAL = {
    *("proxy_url", "icon", "icon_url", "proxy_icon_url", "avatar", "cover_image", "custom_id"),
    *("width", "height", "content_type", "content_scan_metadata", "placeholder_version"),
    *("flags", "color", "accent_color", "style", "format_type", "layout_type", "spoiler"),
}
"""Keys that notes leave out."""


def text_of(message: discord.Message, *, without: Iterable[int] = ()) -> str:
    """`without` holds the ids of users and roles whose mentions are left out."""
    text = _text(data_of(message), by_person=not message.author.bot)
    for unwanted in without:
        text = re.sub(rf"<@[!&]?{unwanted}> ?", "", text)
    return _MENTION.sub(lambda mention: _named(mention, message), text).strip()


def originals(data: Any) -> list[Any]:
    """The messages that a message forwards."""
    return [snapshot["message"] for snapshot in data.get("message_snapshots") or ()]


def _text(data: Any, *, by_person: bool = False) -> str:
    kind, files = try_enum(discord.MessageType, data.get("type", 0)), data.get("attachments") or ()
    content, is_written = data.get("content", ""), kind in WRITTEN_TYPES
    # Beside a person's own words, embeds are only previews of their links.
    embeds = () if by_person and is_written and content else data.get("embeds") or ()
    others = {
        key: value
        for key, value in data.items()
        if key not in _READ | _NOT_CONTENT and value and not key.endswith(("_id", "_ids"))
    }
    # A bare number or flag may be on every message, so it is noted only if there is nothing else.
    bare = {key for key, value in others.items() if isinstance(value, int | float)}
    text = lines(
        "" if is_written else note("notice", kind.name.replace("_", " ")),
        content,
        *_components(data.get("components") or ()),
        *(_embed(embed) for embed in embeds if not _is_preview(embed, content)),
        *(note(key, others[key], _TECHNICAL) for key in others if key not in bare),
        *(note("file", {f["filename"]: f["description"]}) for f in files if f.get("description")),
        *map(_forward, originals(data)),
    )
    if text or files:
        return text
    return lines(*(note(key, value) for key, value in others.items())) or note("empty message")


def _named(mention: re.Match[str], message: discord.Message) -> str:
    """`@Ana (<@123>)`: a name to read, and what to write in order to mention her."""
    sign, target = mention[1], int(mention[2])
    if sign in ("@", "@!"):
        names = {
            int(user["id"]): user.get("global_name") or user["username"]
            for original in originals(data_of(message))
            for user in original.get("mentions", ())
        }
        names |= {user.id: user.display_name for user in message.mentions}
        return f"@{names[target]} (<@{target}>)" if target in names else mention[0]
    if not message.guild:
        return mention[0]
    find = message.guild.get_role if sign == "@&" else message.guild.get_channel_or_thread
    found = find(target)
    return f"{sign[0]}{found.name} ({mention[0]})" if found else mention[0]


def _forward(original: Any) -> str:
    """Discord does not say who wrote the original."""
    written = datetime.fromisoformat(original["timestamp"]).timestamp()
    return lines(forward_heading("someone", written), _text(original))


def _is_preview(embed: Any, content: str) -> bool:
    return embed.get("type") != "rich" and "url" in embed and embed["url"] in content


def _embed(embed: Any) -> str:
    texts = ("title", "url", "description")
    rest = _without(embed, {*texts, "type", "author", "fields", "components", "footer"})
    return lines(
        embed.get("author", {}).get("name", ""),
        *(embed.get(key, "") for key in texts),
        *(f"{field['name']}: {field['value']}" for field in embed.get("fields", ())),
        *_components(embed.get("components", ())),
        embed.get("footer", {}).get("text", ""),
        note("embed", rest, _TECHNICAL) if rest else "",
    )


def _components(components: Iterable[Any]) -> Iterator[str]:
    """Text is given as it is, a layout as what it holds, and any other component as a note."""
    for component in components:
        kind = try_enum(discord.ComponentType, component["type"])
        rest = _without(component, {"type", "id", "components", "accessory"})
        if kind is discord.ComponentType.text_display:
            yield component["content"]
        elif kind is not discord.ComponentType.separator:
            if rest or "components" not in component:
                yield note(kind.name, rest, _TECHNICAL)
            yield from _components(component.get("components", ()))
            yield from _components(filter(None, [component.get("accessory")]))


def _without(fields: Any, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in {*keys, *_TECHNICAL}}
