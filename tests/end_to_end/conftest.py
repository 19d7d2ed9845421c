"""Chromium, for the tests that ask for it."""

import shutil

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def expected_errors():
    """Chromium itself logs each failed request. A test that causes some names them here."""
    return []


@pytest.fixture
async def browser(expected_errors):
    from playwright.async_api import async_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need `chromium` on PATH"
    errors = []
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=program, args=OFFLINE)
        context = await chromium.new_context()
        context.on("console", lambda line: line.type == "error" and errors.append(line.text))
        context.on("weberror", lambda error: errors.append(str(error.error)))
        yield context
        await chromium.close()
    assert [error for error in errors if not any(part in error for part in expected_errors)] == []
