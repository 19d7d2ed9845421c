"""A real Synapse, which talks to no other server."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import yaml

from tests.servers.process import Server

NAME = "example.test"
_UNLIMITED = {"per_second": 10_000, "burst_count": 10_000}


class Synapse(Server):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def command(self):
        listener = {"port": self.port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        limits = ("rc_message", "rc_registration", "rc_room_creation", "rc_joins_per_room")
        config = {
            "server_name": NAME,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "signing_key": "ed25519 a " + "A" * 43,
            "macaroon_secret_key": "for tests",
            "log_config": "log.yaml",
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "presence": {"enabled": False},
            "push": {"enabled": False},
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            **dict.fromkeys(limits, _UNLIMITED),
            "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _UNLIMITED),
            "rc_joins": {"local": _UNLIMITED},
            "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
        }
        (self.folder / "synapse.yaml").write_text(yaml.safe_dump(config))
        (self.folder / "log.yaml").write_text("{version: 1, root: {level: ERROR}}")
        home = os.environ.get("KT_TEST_SYNAPSE") or Path(sys.prefix) / "synapse"
        return [f"{home}/bin/python", "-m", "synapse.app.homeserver", "-c", "synapse.yaml"]

    async def answers(self):
        with suppress(httpx2.TransportError):
            return (await asyncio.to_thread(httpx2.get, f"{self.url}/health")).is_success
