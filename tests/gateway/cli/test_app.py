"""All but the window itself, which needs a toolkit and a display."""

import asyncio
import sys
from importlib.util import find_spec
from urllib.request import urlopen

import pytest

from kt_gateway.cli.desktop import gateway_for
from kt_gateway.config.load import load_config
from kt_gateway.db.data_folder import DataFolder
from tests.end_to_end.process import write_config
from tests.ports import free_port


def sign_in_page(config):
    with gateway_for(config) as url, urlopen(f"{url}/login") as page:
        return url, page.read().decode()


def test_with_none_running_a_gateway_lasts_as_long_as_the_window(tmp_path):
    write_config(tmp_path)
    _, page = sign_in_page(load_config(tmp_path / "gateway.yaml"))
    assert '<input name="token"' in page  # which the window fills in
    assert DataFolder(tmp_path / "data").server() is None


async def test_a_running_gateway_is_used_and_left_running(world):
    await world.start(http={"port": free_port()})
    url, _ = await asyncio.to_thread(sign_in_page, load_config(world.folder / "gateway.yaml"))
    assert url == world.gateway.url
    assert await world.dm(world.owner, "still there") == "re there"


async def test_without_the_extra_it_says_how_to_install_it(kt, monkeypatch):
    monkeypatch.setitem(sys.modules, "webview", None)
    done = await kt("app")
    assert done.exit_code == 2 and "its `desktop` extra" in done.output


@pytest.mark.skipif(sys.platform != "linux", reason="others always have a display")
@pytest.mark.skipif(not find_spec("webview"), reason="needs the desktop extra")
async def test_without_a_display_it_points_to_serve(kt):
    done = await kt("app", env={"DISPLAY": None, "WAYLAND_DISPLAY": None})
    assert done.exit_code == 1 and "kt-gateway serve" in done.output
