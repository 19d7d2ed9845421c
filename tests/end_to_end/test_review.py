"""The chat's thumbs and the Review page, in Chromium."""

import pytest

from tests.end_to_end.browser import Chat, expect
from tests.end_to_end.test_studio import gateway, go, press, sees, sign_in  # noqa: F401
from tests.world import heard, parrot

pytestmark = pytest.mark.browser


async def test_a_thumb_down_in_the_chat_leads_to_an_answer(gateway, browser, model):  # noqa: F811
    model.respond = parrot
    page = await sign_in(browser, gateway.url)
    await go(page, "Chat")
    chat, down = Chat(page), page.get_by_role("button", name="Bad answer")
    await chat.say("/status")
    await chat.say("Do you ship to Norway")
    await down.click()  # There is only one, since a command's answer has none.
    await expect(down).to_have_attribute("aria-pressed", "true")
    await page.reload()
    await expect(down).to_have_attribute("aria-pressed", "true")

    await go(page, "Review")
    await expect(page.locator(".group")).to_contain_text("👎 1")
    await page.get_by_text("Write the answer").click()
    await expect(page.get_by_label("The question")).to_be_empty()
    await page.get_by_label("The question").fill("Shipping to Norway")
    await page.get_by_label("The right answer").fill("It takes nine days.")
    await press(page, "Publish")
    await sees(page, "Nothing to review")
    await sees(page, "Your answers")

    await go(page, "Chat")
    await down.click()
    await expect(down).to_have_attribute("aria-pressed", "false")
    await chat.say("Can it be shipped to Norway then")
    await expect(down).to_have_count(2)
    assert "It takes nine days." in heard(model.requests[-1])
