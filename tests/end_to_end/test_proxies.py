"""One rule says which connections go through a proxy."""

import base64

import pytest
from yarl import URL

from kt_engine.errors import ConfigError
from kt_engine.util.proxies import proxy_for
from tests.emulators.discord import Discord
from tests.emulators.proxy import Proxy
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.emulators.website import Site
from tests.engine.tools.calling import context_in
from tests.waiting import until

every_platform = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)


@pytest.fixture
async def proxy(monkeypatch):
    async with Proxy() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@{proxy.address}")
        yield proxy


def named(config, host):
    """The emulator under a name that only the proxy can find."""
    return {key: str(value).replace("127.0.0.1", host) for key, value in config.items()}


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("", "https://api.test", False),
        ("", "wss://api.test", False),
        ("", "https://localhost:11434", True),
        ("", "https://[::1]", True),
        ("*", "https://api.test", True),
        ("a.test, API.test", "https://eu.api.test", True),
        (".api.test", "https://api.test", True),
        ("*.api.test", "https://eu.api.test", True),
        ("api.test", "https://myapi.test", False),
        ("api.test:443", "https://api.test", True),
        ("api.test:8443", "https://api.test", False),
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("10.0.0.0/8", "https://11.1.2.3", False),
        ("10.0.0.0/8", "https://api.test", False),
        ("fd00::/8", "https://[fd00::1]", True),
        ("[fd00::1]:443", "https://[fd00::1]", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, url, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(URL(url)) == (None if direct else URL("http://proxy.test:3128"))


def test_a_socks_proxy_is_an_error_only_for_a_host_that_needs_it(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://me:secret@proxy.test")
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    assert proxy_for(URL("https://api.test")) == URL("http://proxy.test")
    with pytest.raises(ConfigError, match=r"ALL_PROXY.*add api.test to NO_PROXY") as caught:
        proxy_for(URL("http://api.test"))
    assert "secret" not in str(caught.value)


@every_platform
async def test_platforms_and_models_go_through_it(world, chat, model, proxy):
    models = {"default": named(model.config(), "model.test")}
    await world.start(account=named(chat.config(), "chat.test"), models=models)
    assert await world.dm(world.ben, "one") == "re one"
    assert {("chat.test", chat.port), ("model.test", model.port)} <= proxy.targets
    assert all(base64.b64encode(b"me:secret").decode() in head for head in proxy.heads)


@every_platform
async def test_a_proxy_that_no_host_needs_does_no_harm(world, monkeypatch):
    for name in ("ALL_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, "socks://127.0.0.1:1")
    await world.start()
    assert await world.dm(world.ben, "one") == "re one"


@every_platform
async def test_an_account_that_needs_a_socks_proxy_says_what_to_do(world, chat, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    await world.start(account=named(chat.config(), "chat.test"))
    await until(lambda: "add chat.test to NO_PROXY" in world.accounts[chat.type].health.detail)


async def test_web_fetch_gives_it_the_address_that_was_checked(tmp_path, proxy):
    async with Site(context_in(tmp_path)) as site:
        site.serves("hello")
        assert "hello" in await site.read()
    assert proxy.targets == {("127.0.0.1", site.port)}
    assert f"Host: site.test:{site.port}" in proxy.heads[0]
