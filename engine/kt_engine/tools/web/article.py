"""A web page's main text. Run as a script, it reads an address and then the page from stdin."""

import sys
import warnings

# trafilatura imports urllib3's SOCKS module for its own downloader, which we do not use.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")

_VISIBLE = "//body//text()[not(ancestor::script or ancestor::style or ancestor::template)]"


def main_text(html: str, url: str) -> str:
    import trafilatura

    # The parser takes only what looks like a whole document.
    tree = trafilatura.load_html(html if "<html" in html[:4096].lower() else f"<html>{html}</html>")
    if tree is None:
        return ""
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(tree, url=url, output_format="markdown", include_links=True)
    text = text or " ".join(" ".join(tree.xpath(_VISIBLE)).split())
    return text if title in text[: len(title) + 10] else f"# {title}\n\n{text}".strip()


if __name__ == "__main__":
    address, _, page = sys.stdin.buffer.read().decode().partition("\n")
    sys.stdout.buffer.write(main_text(page, address).encode())
