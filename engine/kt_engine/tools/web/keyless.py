"""Searching with no key: the ddgs library reads the result pages of public search engines."""

from yarl import URL

from kt_engine.util.proxies import proxy_for

ENGINES = ("duckduckgo", "yahoo", "startpage")
"""In the order in which they are asked."""

_SECONDS = 5


def ask_engine(name: str, query: str, region: str) -> list[dict[str, str]]:
    """Blocks for one engine's answer. Raises `ConnectionError` if it gives none.

    ddgs' own `DDGS` class is not used, since it has one proxy for all hosts, and cannot be stopped
    between one engine and the next.
    """
    from ddgs import engines
    from ddgs.exceptions import DDGSException, TimeoutException

    if not (kind := engines.ENGINES["text"].get(name)):
        return []  # A release of ddgs disables the engines that it can no longer read.
    proxy = proxy_for(URL(kind.search_url))
    engine = kind(timeout=_SECONDS)
    # Only by being set to None does the client give up its own reading of the proxy variables.
    engine.http_client.client.proxy = str(proxy) if proxy else None
    try:
        hits = engine.search(query, region=region) or []
    except DDGSException as error:  # Its text is left out, since it may hold the proxy's password.
        late = isinstance(error, TimeoutException)
        raise ConnectionError("timed out" if late else "could not be reached") from None
    except Exception as error:  # A page of an unknown form can make its reader raise anything.
        raise ConnectionError("gave a page that cannot be read") from error
    return [{"url": hit.href, "title": hit.title, "content": hit.body} for hit in hits if hit.href]
