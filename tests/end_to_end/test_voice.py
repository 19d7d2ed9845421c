"""A voice note in the browser chat, in Chromium."""

import pytest

from tests.emulators.media import BEEP, MediaApi
from tests.end_to_end.browser import expect, open_chat
from tests.end_to_end.process import Process, write_config
from tests.world import parrot

pytestmark = pytest.mark.browser


async def test_a_recording_is_answered_with_one_that_plays(tmp_path, model, browser):
    model.respond = parrot
    async with MediaApi() as media:
        services = {"transcription": media.config(), "speech": media.config()}
        write_config(tmp_path, models={"default": model.config()}, **services)
        async with Process(tmp_path) as gateway:
            chat = await open_chat(browser, gateway.sign_in_url)
            file = {"name": "question.ogg", "mimeType": "audio/ogg", "buffer": BEEP}
            await chat.pane.locator(".chooser").set_input_files(file)
            await chat.press("Send")
            await expect(chat.pane.locator(".bot .body")).to_have_text("re milk")
            player = chat.pane.locator(".bot audio")
            await player.evaluate("audio => audio.play()")
            await expect(player).to_have_js_property("ended", True)
