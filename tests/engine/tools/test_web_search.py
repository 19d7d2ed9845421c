import pytest
from aiohttp import BasicAuth, web
from pydantic import ValidationError

from kt_engine.errors import ConfigError
from kt_engine.tools.setup import Containment, ToolSetup, ToolUnavailableError
from kt_engine.tools.tool import ToolError
from kt_engine.tools.web import keyless
from kt_engine.tools.web.keyless import ENGINES
from kt_engine.tools.web.search import web_search
from kt_engine.tools.web.settings import SearchSettings
from tests.emulators.proxy import Proxy
from tests.emulators.search import Brave, PublicEngine, Searxng
from tests.engine.tools.calling import context_in

only_searxng = pytest.mark.parametrize("service", [Searxng], indirect=True)
only_brave = pytest.mark.parametrize("service", [Brave], indirect=True)


@pytest.fixture(params=[Searxng, Brave])
async def service(request):
    async with request.param() as service:
        yield service
    assert service.violations == []


@pytest.fixture
def search(service, tmp_path):
    async def search(query="otters", settings=None, options=None, **arguments):
        settings = SearchSettings(**service.settings | (settings or {}))
        tool = web_search(ToolSetup(options or {}, containment=Containment(web_search=settings)))
        return (await tool.run({"query": query, **arguments}, context_in(tmp_path))).output

    return search


def test_it_can_be_turned_off():
    off = Containment(web_search=SearchSettings(provider="off"))
    with pytest.raises(ToolUnavailableError, match="is `off`"):
        web_search(ToolSetup(containment=off))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"url": "http://s.test"}, "need `provider: searxng`"),
        ({"language": "de"}, "such as at-de"),
        ({"provider": "searxng"}, "needs `url`"),
        ({"provider": "brave"}, "needs `api_key`"),
        ({"provider": "searxng", "url": "http://s.test", "api_key": "k"}, "takes no `api_key`"),
    ],
)
def test_incomplete_settings_name_what_is_wrong(settings, fix):
    with pytest.raises(ValidationError, match=fix):
        SearchSettings(**settings)


async def test_results_are_numbered_with_title_address_and_snippet(service, search):
    service.pages = [("Otter", "https://a.test/", "Eats\n fish."), ("Sea", "https://b.test/", None)]
    found = await search("otters & C++ 水", {"language": "de"})
    assert found == "1. Otter\nhttps://a.test/\nEats fish.\n\n2. Sea\nhttps://b.test/"
    query = service.requests[0].query
    assert query["q"] == "otters & C++ 水"
    assert "de" in (query.get("language"), query.get("search_lang"))


@pytest.mark.parametrize(("asked", "given"), [(2, 2), (500, 20)])
async def test_the_number_of_results_is_limited(service, search, asked, given):
    service.pages = [("T", f"https://a.test/{n}", "S") for n in range(30)]
    assert (await search(max_results=asked)).count("https://") == given


async def test_finding_nothing_is_not_an_error(search):
    assert await search() == "No results."


async def test_an_empty_query_is_not_sent(search):
    with pytest.raises(ToolError, match="empty"):
        await search("  ")


@pytest.mark.parametrize(
    ("status", "message"), [(429, "Try again later"), (502, "HTTP 502"), (200, "not search")]
)
async def test_a_failing_service_is_explained(service, search, status, message):
    service.fault = web.Response(status=status, text="<html>Oops</html>")
    with pytest.raises(ToolError, match=message):
        await search()


async def test_a_redirect_does_not_carry_the_key_away(service, search):
    service.fault = web.Response(status=302, headers={"Location": service.path})
    with pytest.raises(ToolError, match="HTTP 302"):
        await search()
    assert len(service.requests) == 1


async def test_a_silent_service_times_out(service, search):
    service.fault = "hang"
    with pytest.raises(ToolError, match="took more than"):
        await search(options={"timeout": "0.05"})


@only_searxng
async def test_searxng_without_json_names_the_setting(service, search):
    service.formats = ["html"]
    with pytest.raises(ToolError, match=r"search\.formats"):
        await search()


@only_searxng
async def test_searxng_with_failed_engines_does_not_pass_for_no_results(service, search):
    service.unresponsive = [["google", "CAPTCHA"]]
    with pytest.raises(ToolError, match="google: CAPTCHA"):
        await search()


@only_searxng
async def test_searxng_may_be_behind_a_password(service, search):
    await search(settings={"url": f"http://ana:pw@127.0.0.1:{service.port}/searx/search"})
    assert BasicAuth.decode(service.requests[0].headers["Authorization"])[:2] == ("ana", "pw")


@only_brave
async def test_braves_highlighting_is_removed(service, search):
    service.pages = [("Q&amp;A", "https://a.test/", "An <strong>otter</strong>&#x27;s &lt;b&gt;")]
    assert await search() == "1. Q&A\nhttps://a.test/\nAn otter's <b>"


@only_brave
async def test_a_wrong_key_is_reported(search):
    with pytest.raises(ToolError, match="SUBSCRIPTION_TOKEN_INVALID"):
        await search(settings={"api_key": "another-fake-key"})


@only_brave
async def test_a_query_too_long_for_brave_is_not_sent(search):
    with pytest.raises(ToolError, match="Shorten"):
        await search("a " * 51)


@pytest.fixture
async def engines(monkeypatch):
    """All that ddgs knows: a first engine and a last, with a disabled one between them."""
    async with PublicEngine() as first, PublicEngine() as last:
        known = {"first": first.for_ddgs(), "last": last.for_ddgs()}
        monkeypatch.setattr("ddgs.engines.ENGINES", {"text": known})
        monkeypatch.setattr(keyless, "ENGINES", ("first", "disabled", "last"))
        yield first, last
    assert first.violations == last.violations == []


async def search_with_no_key(folder, query="otters"):
    return (await web_search(ToolSetup()).run({"query": query}, context_in(folder))).output


async def test_with_nothing_set_up_it_asks_a_public_engine(engines, tmp_path):
    first, last = engines
    first.pages = [("Q&A", f"https://a.test/{n}", "Eats 魚.") for n in range(9)]
    found = await search_with_no_key(tmp_path, "otters & C++ 水")
    assert found.startswith("1. Q&A\nhttps://a.test/0\nEats 魚.\n\n2. ")
    assert found.count("https://") == 5
    assert first.requests[0].query["q"] == "otters & C++ 水" and last.requests == []


@pytest.mark.parametrize("body", ["Prove that you are human", " ", "<!-- -->"])
@pytest.mark.parametrize("status", [200, 202])
async def test_an_engine_that_refuses_is_passed_over(engines, tmp_path, status, body):
    first, last = engines
    first.fault = web.Response(status=status, text=body)
    last.pages = [("Otter", "https://a.test/", "")]
    assert await search_with_no_key(tmp_path) == "1. Otter\nhttps://a.test/"


async def test_engines_that_fail_do_not_pass_for_no_results(engines, tmp_path):
    await engines[0].go_down()
    with pytest.raises(ToolError, match=r"first could not be reached.*refused.*SearXNG or Brave"):
        await search_with_no_key(tmp_path)


async def test_public_engines_are_reached_by_the_proxy_rule(engines, tmp_path, monkeypatch):
    first, last = engines
    last.pages = [("Otter", "https://a.test/", "")]
    async with Proxy() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"ana:pw@{proxy.address}")
        await search_with_no_key(tmp_path)
        assert proxy.heads == []  # Loopback is always direct, which is not ddgs' own rule.

        monkeypatch.setattr("kt_engine.util.proxies._ALWAYS_DIRECT", ())
        monkeypatch.setenv("NO_PROXY", f"127.0.0.1:{first.port}")
        assert "Otter" in await search_with_no_key(tmp_path)
        assert proxy.targets == {("127.0.0.1", last.port)}
        assert BasicAuth("ana", "pw").encode() in proxy.heads[0]

        monkeypatch.setenv("HTTP_PROXY", f"socks5://{proxy.address}")
        with pytest.raises(ConfigError, match="SOCKS is not supported"):
            await search_with_no_key(tmp_path)
        assert len(first.requests) == 3


def test_ddgs_has_the_engines_that_are_asked():
    from ddgs import engines

    assert set(ENGINES) <= set(engines.ENGINES["text"])
