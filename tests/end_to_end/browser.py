"""What the tests in Chromium share."""

import socket

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>'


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
        from playwright.async_api import expect

        await expect(self.pane.locator(".log .body")).to_have_text(list(messages), timeout=30_000)


def free_port(wanted=0):
    with socket.create_server(("127.0.0.1", wanted)) as server:
        return server.getsockname()[1]
