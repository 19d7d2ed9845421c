"""A replay's pages, in Chromium."""

import pytest

from tests.emulators.models import calls, says
from tests.end_to_end.browser import MARKUP, expect
from tests.end_to_end.test_studio import gateway, go, press, sees, send, sign_in  # noqa: F401

pytestmark = pytest.mark.browser


async def test_an_operator_sees_the_cost_starts_and_reads_the_report(gateway, browser, model):  # noqa: F811
    for text in "first", MARKUP:
        await send(gateway, text, wait=20)
    page = await sign_in(browser, gateway.url)
    await page.set_viewport_size({"width": 1280, "height": 800})
    await go(page, "Replays")
    await press(page, "Estimate the cost")
    await sees(page, "Replaying 2 turns will take about")
    model.script(says("ok"), calls("whoami"), says(MARKUP + "x" * 300))
    await press(page, "Start")
    await expect(page.locator("#replay .heading .badge")).to_have_text("done", timeout=30_000)
    changed, same = await page.locator("article.comparison").all()
    await expect(changed.locator(".new")).to_contain_text(MARKUP)
    await expect(changed.locator(".new summary")).to_have_text("whoami not run")
    await expect(same).to_contain_text("the same")
    await page.set_viewport_size({"width": 360, "height": 800})
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
