"""Discord's HTTP API. Its spec does not describe the socket."""

import json
from dataclasses import replace

from tests.specs.openapi import OpenApi
from tests.specs.service import Service

PREFIX = "/api/v10"


def check(spec, exchanges):
    return OpenApi(spec, PREFIX).check(map(_with_payload, exchanges))


def _with_payload(exchange):
    """Discord's docs put an upload's fields in `payload_json`, and its spec beside the files."""
    if exchange.request_type != "multipart/form-data":
        return exchange
    form = dict(exchange.request)
    payload = json.loads(form.pop("payload_json"))
    return replace(exchange, request=payload | {key: form[key]["filename"] for key in form})


SERVICE = Service(
    file="discord.json",
    published="https://github.com/discord/discord-api-spec (specs/openapi.json)",
    check=check,
    suites=("tests/adapters/discord",),
    selects=lambda exchange: "Discord" in exchange.emulators and exchange.path.startswith(PREFIX),
)
