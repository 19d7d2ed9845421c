"""All that a Discord message says, as text for a model."""

import re
from collections.abc import Iterable, Iterator

import discord

_MENTION = re.compile(r"<(@|@!|@&|#)(\d+)>")


def text_of(message: discord.Message, *, without: Iterable[int] = ()) -> str:
    """`without` holds the ids of users and roles whose mentions are left out."""
    # The SDK leaves the attribute unset where Discord leaves the field out.
    parts = [message.content, *_displayed(getattr(message, "components", ()))]
    if message.author.bot:  # a person's embeds are only link previews
        parts += map(_embed, message.embeds)
    if message.poll:
        answers = " / ".join(answer.text for answer in message.poll.answers)
        parts.append(f"[poll: {message.poll.question} {answers}]")
    parts += (f"[sticker: {sticker.name}]" for sticker in message.stickers)
    parts += map(_forward, message.message_snapshots)
    text = _lines(parts)
    for unwanted in without:
        text = re.sub(rf"<@[!&]?{unwanted}> ?", "", text)
    return _MENTION.sub(lambda mention: _named(mention, message), text).strip()


def _named(mention: re.Match[str], message: discord.Message) -> str:
    """`@Ana (<@123>)`: a name to read, and what to write in order to mention her."""
    sign, target = mention[1], int(mention[2])
    if sign in ("@", "@!"):
        user = discord.utils.get(message.mentions, id=target)
        return f"@{user.display_name} (<@{target}>)" if user else mention[0]
    if not message.guild:
        return mention[0]
    find = message.guild.get_role if sign == "@&" else message.guild.get_channel_or_thread
    found = find(target)
    return f"{sign[0]}{found.name} ({mention[0]})" if found else mention[0]


def _forward(original: discord.MessageSnapshot) -> str:
    embeds = (_embed(embed) for embed in original.embeds if embed.type == "rich")
    return _lines(["[forwarded]", original.content, *_displayed(original.components), *embeds])


def _embed(embed: discord.Embed) -> str:
    if embed.type != "rich":
        return ""
    fields = (f"{field.name}: {field.value}" for field in embed.fields)
    return _lines(
        [embed.author.name, embed.title, embed.url, embed.description, *fields, embed.footer.text]
    )


def _displayed(components: Iterable[discord.Component]) -> Iterator[str]:
    """The text of layout components, which newer bots use in place of embeds."""
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        yield from _displayed(getattr(component, "children", ()))


def _lines(parts: Iterable[str | None]) -> str:
    return "\n".join(filter(None, parts))
