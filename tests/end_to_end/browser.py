"""What the tests in Chromium share."""

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>'


def expect(actual):
    """Playwright's own. It is imported late, since the other tests run without it."""
    from playwright import async_api

    return async_api.expect(actual)


class Chat:
    """A tab's main chat, or its side panel, as the user sees it."""

    def __init__(self, page, role="region"):
        self.page = page
        self.pane = page.get_by_role(role)
        self.box = self.pane.get_by_role("textbox", name="Message")

    async def say(self, text):
        await self.box.fill(text)
        await self.box.press("Enter")

    async def press(self, name):
        await self.page.get_by_role("button", name=name).click()

    async def sees(self, text):
        await self.page.get_by_text(text).first.wait_for()

    async def shows(self, *messages):
        """Wait until the conversation is exactly this."""
        await expect(self.pane.locator(".log .body")).to_have_text(list(messages), timeout=30_000)


async def open_chat(browser, url):
    page = await browser.new_page()
    await page.goto(url)
    await page.get_by_text("Connected", exact=True).wait_for()
    return Chat(page)
