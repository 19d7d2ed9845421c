"""`kt-gateway app`: Studio in a native window."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from anyio.from_thread import start_blocking_portal
from yarl import URL

from kt_engine.errors import ConfigError, KTError
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder

log = logging.getLogger(__name__)

_INSTEAD = "Or run `kt-gateway serve`, and open the link that it prints"
_INSTALL = "Install kt-gateway with its `desktop` extra"
_INSTALL_TOOLKIT = "pip install 'pywebview[qt]'"

# Through the form, as a person would: in an address, the token could end up in a log.
_SIGN_IN = """
((origin, token) => {
  const field = document.querySelector("input[name=token]");
  if (field && location.origin === new URL(origin).origin) {
    field.value = token;
    field.form.submit();
  }
})(%s, %s)
"""


def open_window(config: Config) -> None:
    """Returns when it has been closed. The toolkits need this to be the main thread."""
    if not find_spec("webview"):
        raise ConfigError(f"the window needs pywebview. {_INSTALL}. {_INSTEAD}")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise KTError(f"there is no display to open a window on. Set DISPLAY. {_INSTEAD}")
    with gateway_for(config) as url:
        given = config.settings.http.token
        _show(url, (given and given.get_secret_value()) or DataFolder(config.data_dir).token())


@contextmanager
def gateway_for(config: Config) -> Iterator[str]:
    """The address of the gateway that is running, or else of one that runs for the block."""
    http = config.settings.http
    if server := DataFolder(config.data_dir).server():
        if not http.port:
            raise ConfigError(
                f"a gateway is running ({server}), but with `http.port: 0` its port is not known."
                " Open the link that it printed, or give it a port"
            )
        log.info("Using the gateway that is running (%s)", server)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
        yield str(URL.build(scheme="http", host=host, port=http.port))
        return
    from kt_gateway.app.gateway import running

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(running(config)) as gateway,
    ):
        log.info("Serving at %s until the window is closed", gateway.url)
        yield gateway.url


def _show(url: str, token: str) -> None:
    import webview

    logging.getLogger("pywebview").disabled = True  # a traceback for each toolkit that is missing
    webview.settings["ALLOW_DOWNLOADS"] = True
    webview.settings["ALLOW_FILE_URLS"] = False
    window = webview.create_window(
        "kt-gateway", f"{url}/login", width=1200, height=800, text_select=True, zoomable=True
    )
    assert window
    scripts = [_SIGN_IN % (json.dumps(url), json.dumps(token))]  # once, so that signing out works

    def sign_in() -> None:
        if scripts:
            window.run_js(scripts.pop())

    window.events.loaded += sign_in
    try:
        webview.start()
    except webview.WebViewException:
        raise KTError(
            f"the window needs Qt, or GTK with WebKit: {_INSTALL_TOOLKIT}. {_INSTEAD}"
        ) from None
