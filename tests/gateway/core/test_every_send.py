"""Rendering holds for each part of a reply, and for sends that are no reply."""

import re

import pytest

from kt_engine.session.silence import MARKER
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.gateway.running import submit


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_only_the_part_whose_markup_is_refused_loses_it(world, chat, model):
    await world.start()
    model.script(says("\n\n".join(f"**{word}** {'x' * 1500}" for word in ("a", "b", "c"))))
    chat.inject("send", None, "markup")
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.shows(dm, "**c**")
    assert [text.split()[0] for text in chat.texts(dm)] == ["**a**", "b", "**c**"]


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_post_that_no_model_wrote_is_split_too(world, chat):
    await world.start()
    lines = [f"line_{n} = '{'😀' * 20}'" for n in range(250)]
    text = "```python\n" + "\n".join(lines) + "\n```\nThe end"
    await submit(world, dm := chat.dm(world.ben), text=text)
    await world.shows(dm, "The end")
    assert re.findall(r"line_\d+ = '.*'", "\n".join(chat.texts(dm))) == lines


async def test_the_marker_shows_in_nothing_that_a_tool_sends(world, chat, model):
    await world.start(creatures=world.creature(tools=["ask_user"]))
    model.script(calls("ask_user", question=f"More? {MARKER}"))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await world.shows(dm, "More?")
    assert not any("SILENT" in text for post in chat.posted for text in post.versions)
