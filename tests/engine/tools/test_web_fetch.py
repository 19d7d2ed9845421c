"""Reading pages, from a loopback server that goes by the name `site.test`."""

import gzip
import socket
import subprocess
import sys

import pytest

from kt_engine.tools.tool import ToolError
from tests.documents import pages
from tests.emulators.website import Site
from tests.engine.tools.calling import context_in

PROSE = "Otters hold hands while they sleep, so that the current does not part them. " * 5
ARTICLE = f"""<html><head><title>Otters</title><script>track()</script></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<article><h1>Otters</h1><p>{PROSE}</p><h2>Food</h2><p>They eat <a href="/fish">fish</a>.
{PROSE}</p></article><footer>All rights reserved</footer></body></html>"""


@pytest.fixture
async def site(tmp_path, monkeypatch):
    async with Site(context_in(tmp_path)) as site:
        monkeypatch.delattr(socket, "getaddrinfo")  # a look-up of the transport's own would fail
        yield site


async def test_the_checked_address_is_reached_under_the_pages_own_name(site):
    site.serves("hello")
    assert await site.read() == "hello"
    assert site.hosts == [f"site.test:{site.port}"]


async def test_the_transport_leaves_redirects_to_be_checked(site):
    site.serves("", status=302, Location="/")
    with pytest.raises(ToolError, match="Gave up"):
        await site.read({"max_redirects": 2})
    assert len(site.hosts) == 3


@pytest.mark.parametrize("kind", ["text/html", "application/octet-stream"])
async def test_an_article_becomes_markdown_without_its_surroundings(site, kind):
    site.serves(ARTICLE, kind)
    text = await site.read()
    assert text.startswith("# Otters\n\nOtters hold hands")
    assert "## Food" in text
    assert f"[fish](http://site.test:{site.port}/fish)" in text
    assert not any(noise in text for noise in ("Shop", "track()", "rights reserved"))


async def test_a_page_with_very_many_tags_reads_the_same(site):
    site.serves(article := ARTICLE.replace("Food", "Föod"), "text/html")
    expected = await site.read()
    site.serves(article.replace("<nav>", "<nav>" + "<i></i>" * 11_000), "text/html")
    assert "## Föod" in expected and await site.read() == expected


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<html><body><footer>Closed today</footer><script>x()</script>", "Closed today"),
        ("<p>A fragment</p>", "A fragment"),
        ("<html><body><script>x()</script>", "The page has no text. It may need JavaScript."),
    ],
)
async def test_a_page_with_no_main_text_gives_what_it_has(site, html, text):
    site.serves(html, "text/html")
    assert await site.read() == text


@pytest.mark.parametrize("kind", ["text/plain", "application/json", "application/problem+json"])
async def test_text_and_json_come_as_they_are(site, kind):
    site.serves(body := '{"a":  "<b>é</b>"}\n', kind)
    assert await site.read() == body


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        ("Привет".encode("koi8-r"), "text/plain; charset=KOI8-R", "Привет"),
        ('<meta charset="shift_jis"><p>日本語</p>'.encode("shift_jis"), "text/html", "日本語"),
        ("café".encode("utf-16"), "text/plain; charset=utf-8", "café"),
        ("“café”".encode("cp1252"), "text/plain; charset=iso-8859-1", "“café”"),
        ("café".encode("cp1252"), "text/plain", "café"),
        ("café".encode(), "text/plain; charset=nonsense", "café"),
    ],
)
async def test_charsets_are_honoured(site, body, kind, text):
    site.serves(body, kind)
    assert await site.read() == text


@pytest.mark.parametrize("kind", ["image/png", "application/octet-stream"])
async def test_what_is_not_text_is_refused(site, kind):
    site.serves(b"\x89PNG\0\0", kind)
    with pytest.raises(ToolError, match="is not text"):
        await site.read()


async def test_a_pdf_is_read_by_page_unless_it_is_over_the_download_limit(site):
    site.serves(pages("One", "Two"), "application/pdf")
    assert (await site.read(max_length=20)).endswith("page 2 of 2. Go on with page=2.]")
    assert await site.read(page=2) == "--- page 2 ---\nTwo"
    with pytest.raises(ToolError, match="over the download limit"):
        await site.read({"max_bytes": 100})


async def test_a_long_page_says_how_to_read_on(site):
    site.serves("abcdefghij")
    first = "abcd\n\n[6 more characters. Read on with offset=4.]"
    assert await site.read(max_length=4) == first
    assert await site.read({"max_output": 4}, max_length=100) == first
    assert await site.read(max_length=6, offset=4) == "efghij"
    with pytest.raises(ToolError, match="has 10 characters"):
        await site.read(offset=10)


async def test_the_download_limit_counts_decompressed_bytes(site):
    site.serves(gzip.compress("é".encode() * 500_000), **{"Content-Encoding": "gzip"})
    text = await site.read({"max_bytes": 5001})
    assert text == "é" * 2500 + "\n\n[The rest is over the download limit.]"


async def test_an_error_status_comes_with_what_the_server_said(site):
    site.serves("No such otter", status=404)
    result = await site.fetch()
    assert result.output == "No such otter"
    assert "HTTP 404" in result.error


async def test_a_silent_server_times_out(site):
    site.serves(None)
    with pytest.raises(ToolError, match="did not arrive"):
        await site.read({"timeout": 0.05})


async def test_a_corrupt_body_is_an_expected_failure(site):
    site.serves("not gzip", **{"Content-Encoding": "gzip"})
    with pytest.raises(ToolError, match=r"request to site\.test failed"):
        await site.read()


@pytest.mark.slow
def test_heavy_libraries_load_only_when_needed():
    code = """
import sys, kt_engine.tools.web.settings, kt_engine.tools.shell
assert "aiohttp" not in sys.modules
import kt_engine.tools.web.fetch, kt_engine.tools.web.search
assert "trafilatura" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
