import subprocess
import sys

import pytest
from pydantic import ValidationError

from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.util.text import redact

URL = "http://127.0.0.1/mcp"


def test_a_url_alone_means_streamable_http():
    assert ServerSettings(name="a", url=URL).transport == "streamable_http"
    assert ServerSettings(name="a", url=URL, transport="http").transport == "http"
    assert ServerSettings(name="a", command="x").transport == "stdio"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "`command` is missing"),
        ({"transport": "sse"}, "`url` is missing"),
        ({"command": "x", "url": URL}, "`url` does not apply"),
        ({"command": "x", "name": "a.b"}, "name it with"),
        ({"comand": "x"}, "Did you mean `command`"),
        ({"command": "x", "auth": "shared"}, "`auth` does not apply"),
        ({"url": "http://tracker.example/mcp", "auth": "shared"}, "must be https"),
        ({"url": URL, "auth": "shared", "headers": {"authorization": "x"}}, "Remove one"),
        ({"url": URL, "auth": "per_person", "expose": "direct"}, "Remove `expose: direct`"),
        ({"url": URL, "oauth": {"scopes": "read"}}, "`oauth` needs `auth"),
        ({"url": URL, "auth": "shared", "oauth": {"client_id": "x"}}, "needs `issuer`"),
        ({"url": URL, "auth": "shared", "oauth": {"scopes": "a b"}}, "no spaces"),
        ({"url": URL, "auth": "shared", "oauth": {"metadata_url": URL}}, "begin with https"),
    ],
)
def test_a_wrong_entry_says_what_to_fix(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        ServerSettings.model_validate({"name": "a"} | settings)


def test_credentials_are_secret_and_paths_are_not():
    headers = {"Authorization": "Bearer planted-bearer"}
    remote = ServerSettings(name="a", url=f"{URL}?api_key=planted-query", headers=headers)
    env = {"MY_KEY": "planted-env", "DB": "pg://me:planted-password@db", "ROOT": "/srv/my-notes"}
    local = ServerSettings(name="a", command="x", env=env)
    assert "planted" not in redact("planted-bearer planted-query planted-env planted-password")
    assert "planted" not in repr(remote.headers) + repr(local)
    assert redact("/srv/my-notes") == "/srv/my-notes"


def test_the_sdk_is_not_imported_before_a_server_starts():
    code = """
import pathlib, sys
from kt_engine.tools.mcp.server import Server, ServerSettings
from kt_engine.tools.mcp.toolset import McpTools
assert len(McpTools([Server(ServerSettings(name="a", command="x"), pathlib.Path())]).tools()) == 4
assert not {"mcp", "mcp_types", "httpx2", "jsonschema"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
