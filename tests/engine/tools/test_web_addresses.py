"""What web_fetch refuses. The resolver and the transport are fakes: nothing opens a socket."""

import socket
from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.fetch import web_fetch
from kt_engine.tools.web.transport import HttpReply, system_resolver
from tests.engine.tools.calling import context_in

PUBLIC = "93.184.216.34"
NOT_PUBLIC = [
    *("127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1"),
    *("100.64.0.1", "224.0.0.1", "255.255.255.255", "192.0.0.100", "198.18.0.1"),
    *("::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff0e::1", "2001::1", "2002:a00:1::"),
    *("::ffff:10.0.0.1", "::ffff:100.64.0.1", "::10.0.0.1", "64:ff9b::7f00:1", "64:ff9b:1::1"),
]


class FakeWeb:
    def __init__(self, context):
        self.context = context
        self.names = {"site.test": [PUBLIC]}
        self.redirects = {}
        self.requests = []

    async def resolve(self, host):
        if host not in self.names:
            raise socket.gaierror
        return [ip_address(address) for address in self.names[host]]

    async def transport(self, request):
        self.requests.append(request)
        if location := self.redirects.get(str(request.url)):
            return HttpReply(302, location=location)
        return HttpReply(200, b"arrived", "text/plain")

    async def fetch(self, url, **options):
        tool = web_fetch(ToolSetup(options), resolve=self.resolve, transport=self.transport)
        return (await tool.run({"url": url}, self.context)).output


@pytest.fixture
def web(tmp_path):
    return FakeWeb(context_in(tmp_path))


@pytest.mark.parametrize("address", NOT_PUBLIC)
async def test_a_private_address_is_refused_as_such_by_name_and_after_a_redirect(web, address):
    literal = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    web.names["inner.test"] = [PUBLIC, address]
    web.redirects["http://site.test/"] = literal
    for url in (literal, "http://inner.test/", "http://site.test/"):
        with pytest.raises(ToolError, match="not a public address"):
            await web.fetch(url)
    assert [request.url.host for request in web.requests] == ["site.test"]


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::1", f"64:ff9b::{PUBLIC}"])
async def test_the_transport_is_given_the_public_addresses_that_were_checked(web, address):
    web.names["site.test"] = [address]
    assert await web.fetch("https://site.test/") == "arrived"
    assert web.requests[0].addresses == [ip_address(address)]


@pytest.mark.parametrize(
    "url", ["file:///notes", "ftp://site.test/", "http://", "http://[", "http://site.test:99999/"]
)
async def test_only_http_addresses_are_fetched_or_followed(web, url):
    with pytest.raises(ToolError, match="not a full http"):
        await web.fetch(url)
    web.redirects["https://site.test/"] = url
    with pytest.raises(ToolError, match="not a full http"):
        await web.fetch("https://site.test/")
    assert len(web.requests) == 1


async def test_an_allowed_host_or_network_opens_nothing_else(web):
    web.names |= {"wiki.test": ["10.9.0.1"], "a.wiki.test": ["10.9.0.1"], "lab.test": ["10.1.2.3"]}
    web.redirects["http://wiki.test/out"] = "http://10.9.0.1/"
    allowed = ["Wiki.test", "10.1.0.0/16"]
    for url in ("http://WIKI.test/", "http://lab.test/", "http://10.1.0.1/"):
        assert await web.fetch(url, allow_private=allowed) == "arrived"
    for url in ("http://a.wiki.test/", "http://wiki.test/out", "http://wiki.test@10.2.0.1/"):
        with pytest.raises(ToolError, match="not a public address"):
            await web.fetch(url, allow_private=allowed)


@pytest.mark.parametrize("entry", ["http://wiki.test", "wiki.test:80", "10.0.0.1/8", "10.0.0", "*"])
def test_an_entry_that_could_never_match_is_a_config_error(entry):
    with pytest.raises(ValidationError, match="write a host name"):
        web_fetch(ToolSetup({"allow_private": entry}))


async def test_redirects_are_followed_up_to_a_limit(web):
    web.redirects = {"http://site.test/a/1": "2", "http://site.test/a/2": "/3"}
    assert await web.fetch("http://site.test/a/1", max_redirects=2) == "arrived"
    assert str(web.requests[-1].url) == "http://site.test/3"
    with pytest.raises(ToolError, match="Gave up"):
        await web.fetch("http://site.test/a/1", max_redirects=1)


async def test_an_unknown_host_is_reported(web):
    with pytest.raises(ToolError, match="not found"):
        await web.fetch("http://nowhere.test/")


async def test_the_systems_answers_of_both_families_are_read(monkeypatch):
    answers = [(2, 1, 6, "", (PUBLIC, 0)), (10, 1, 6, "", ("fd00::1", 0, 0, 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: answers)
    assert await system_resolver("site.test") == [ip_address(PUBLIC), ip_address("fd00::1")]
