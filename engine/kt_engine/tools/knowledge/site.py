"""A site as a source of knowledge, by its sitemap or its `llms.txt`."""

import asyncio
import re
import zlib
from dataclasses import dataclass
from urllib.parse import urldefrag, urljoin
from xml.etree import ElementTree

from yarl import URL

from kt_engine.errors import KTError
from kt_engine.tools.documents.reader import read_document
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions
from kt_engine.tools.knowledge.sources import Contents, PageGoneError, Source, SourceError
from kt_engine.tools.web.download import download
from kt_engine.tools.web.settings import parse_allowed
from kt_engine.tools.web.transport import AddressGuard, HttpReply, system_resolver

_SECONDS = 30
_MOST_BYTES = 50_000_000  # A sitemap may have as many.
_MOST_REDIRECTS = 5
_MOST_PAGES = 20_000
_MOST_SITEMAPS = 100
_LINK = re.compile(r"^\s*[-*] +\[.*?\]\(<?([^\s<>]+?)>?\)(?=[:\s]|$)", re.M)


@dataclass(frozen=True)
class SiteSource(Source):
    async def contents(self) -> Contents:
        stamps: dict[str, str] = {}
        lists = [self.name]
        try:
            for address in lists:  # An index adds further sitemaps.
                pages, sitemaps = await asyncio.to_thread(_listed, *await self._get(address))
                stamps |= pages
                lists += [each for each in sitemaps if each not in lists]
                if len(stamps) > _MOST_PAGES or len(lists) > _MOST_SITEMAPS:
                    raise SourceError(
                        f"it has over {_MOST_PAGES:,} pages or {_MOST_SITEMAPS} sitemaps."
                        " Give `site` the sitemap of one part"
                    )
        except (KTError, ElementTree.ParseError, zlib.error, ValueError) as error:
            raise SourceError(f"{address}: {error}") from None
        if not stamps:
            raise SourceError(f"{self.name} lists no pages. `site` takes a sitemap or an llms.txt")
        return Contents(stamps)

    async def read(self, location: str) -> ParsedDocument:
        url, reply = await self._get(location)
        options = ReadOptions(
            anchors=True,
            hidden=False,
            url=str(url),
            media_type=reply.media_type,
            charset=reply.charset,
            cut=reply.cut,
        )
        return await read_document(reply.body, url.name, options)

    def url_of(self, location: str) -> str:
        return location

    async def _get(self, address: str) -> tuple[URL, HttpReply]:
        guard = AddressGuard(list(map(parse_allowed, self.settings.allow_private)), system_resolver)
        try:
            async with asyncio.timeout(_SECONDS):
                url, reply = await download(address, guard, _MOST_BYTES, _MOST_REDIRECTS)
        except TimeoutError:
            raise SourceError(f"it did not arrive within {_SECONDS} s") from None
        if reply.status >= 300:
            kind = PageGoneError if reply.status in (404, 410) else SourceError
            raise kind(f"it answered HTTP {reply.status}")
        return url, reply


def _listed(url: URL, reply: HttpReply) -> tuple[dict[str, str], list[str]]:
    """Its pages, each with its date of change if it has one, and its further sitemaps."""
    body = reply.body
    if body.startswith(b"\x1f\x8b"):
        body = zlib.decompressobj(31).decompress(body, _MOST_BYTES)

    def absolute(link: str) -> str:
        return urldefrag(urljoin(str(url), link.strip())).url

    if url.name.endswith((".txt", ".md")):
        return dict.fromkeys(map(absolute, _LINK.findall(body.decode(errors="replace"))), ""), []
    root = ElementTree.fromstring(body.lstrip())
    entries = {
        absolute(link): entry.findtext("{*}lastmod", "").strip()
        for entry in root
        if (link := entry.findtext("{*}loc"))
    }
    return ({}, list(entries)) if root.tag.endswith("sitemapindex") else (entries, [])
