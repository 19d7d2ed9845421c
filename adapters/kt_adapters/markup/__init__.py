"""Markdown, rendered and split for each platform. Each export is a `Dialect`.

All share one parser (`parse`) and one splitter (`render`).
A dialect only writes out the blocks of one chunk.
"""

from kt_adapters.markup.browser import html
from kt_adapters.markup.discord import discord_markdown
from kt_adapters.markup.render import plain_text
from kt_adapters.markup.slack import slack_markdown
from kt_adapters.markup.telegram import spans

__all__ = ["discord_markdown", "html", "plain_text", "slack_markdown", "spans"]
