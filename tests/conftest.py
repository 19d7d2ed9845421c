import gc
import os
import tomllib
from contextlib import nullcontext
from pathlib import Path
from secrets import token_hex
from unittest.mock import patch

import aiohttp
import pytest
from hypothesis import HealthCheck, settings

from tests.databases import on_postgres
from tests.delays import DELAYS
from tests.emulators.models import ChatApi
from tests.emulators.telegram import Telegram
from tests.gateway.web.api.client import Api
from tests.manual import DOCS, FILE_NAME, PAGES, blocks
from tests.world import World

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Tests reach only loopback, whatever the machine's proxies and keys.
for name in list(os.environ):
    if name.upper().endswith(("_PROXY", "_BOT_TOKEN", "_APP_TOKEN")) or name.startswith(
        ("OPENAI_", "ANTHROPIC_", "KT_MODEL", "KT_HOME", "KT_LOGIN_", "KT_MARKETPLACE_", "OTEL_")
    ):
        del os.environ[name]


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster: needs PostgreSQL or Temporal; in tests/cluster")
    config.addinivalue_line("markers", "sqlite: needs SQLite's file, or a lone gateway's folder")


def pytest_collection_finish():
    """Or a tenth of the time goes to walking every SDK and test in search of garbage."""
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_ignore_collect(collection_path):
    """Pytest does not ask about a path that is named on its command line."""
    return (
        collection_path in (Path(__file__).parent / name for name in ("cluster", "servers")) or None
    )


@pytest.fixture(scope="session")
def postgres_server():
    from tests.cluster.servers import PostgresServer

    with PostgresServer.running(fsync=False) as server:
        yield server


@pytest.fixture(autouse=True)
def chosen_database(request):
    if os.environ.get("KT_TEST_DATABASE", "sqlite") == "sqlite":
        yield
    elif request.node.get_closest_marker("sqlite"):
        pytest.skip("it needs SQLite's file, or a lone gateway's folder")
    else:
        with on_postgres(request.getfixturevalue("postgres_server")):
            yield


@pytest.fixture(autouse=True, scope="session")
def chosen_delay():
    name = os.environ.get("KT_TEST_DELAY")
    with DELAYS[name]() if name else nullcontext():
        yield


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory):
    """With no packages installed, and put back afterwards, since a `.env` that is read stays."""
    homes = tmp_path_factory.getbasetemp() / "home"
    with patch.dict(os.environ):
        os.environ.update({n: str(homes / token_hex(4)) for n in ("KT_HOME", "KT_CONFIG_DIR")})
        yield


@pytest.fixture(autouse=True)
def no_public_search_engines(monkeypatch):
    monkeypatch.setattr("kt_engine.tools.web.keyless.ENGINES", ())


@pytest.fixture(autouse=True)
def no_public_index(monkeypatch, tmp_path_factory):
    missing = tmp_path_factory.getbasetemp() / "no-index" / "registry.yaml"
    monkeypatch.setattr("kt_engine.packages.marketplace.DEFAULT_INDEX", str(missing))


@pytest.fixture
async def model():
    async with ChatApi() as api:
        yield api
    assert api.violations == []


@pytest.fixture
async def chat(request):
    """Telegram, or the platform that the test is parametrised with."""
    async with getattr(request, "param", Telegram)() as platform:
        yield platform
    assert platform.violations == []


@pytest.fixture
async def world(tmp_path, chat, model, caplog):
    world = World(tmp_path, chat, model)
    yield world
    await world.stop()
    assert [record.exc_info[1] for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def examples(tmp_path):
    """A folder with every file that the pages show, and their adapter installed in it."""
    for code in (code for page in PAGES for code in blocks(page)):
        if name := FILE_NAME.match(code):
            (tmp_path / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
    for folder in ("runbooks", "docs"):
        (tmp_path / folder).mkdir(exist_ok=True)
    [project] = blocks(DOCS / "developing/adapters.md", "toml")
    [(group, entries)] = tomllib.loads(project)["project"]["entry-points"].items()
    (info := tmp_path / "kt_lines-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: kt-lines\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return tmp_path


@pytest.fixture
async def api(world):
    async with aiohttp.ClientSession() as http, (api := Api(world, http)).openai:
        yield api
