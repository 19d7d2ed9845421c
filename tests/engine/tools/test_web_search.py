import pytest
from aiohttp import BasicAuth, web
from pydantic import ValidationError

from kt_engine.tools.setup import Containment, ToolSetup
from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.search import web_search
from kt_engine.tools.web.settings import SearchSettings
from tests.emulators.search import Brave, Searxng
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


def test_there_is_no_tool_until_a_service_is_set_up():
    assert web_search(ToolSetup()) is None


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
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
