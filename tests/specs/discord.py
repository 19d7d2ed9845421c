"""Discord's HTTP API. Its spec does not describe the socket."""

import json
from dataclasses import replace

from tests.specs.openapi import OpenApi
from tests.specs.service import Allowed, Service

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
    suites=(
        "tests/adapters/discord",
        "tests/specs/test_discord_messages.py",
        "tests/adapters/test_perception.py",
        "tests/end_to_end/test_conformance.py",
        "tests/gateway/cli/test_doctor.py",
        "-k",
        "discord",
    ),
    selects=lambda exchange: "Discord" in exchange.emulators and exchange.path.startswith(PREFIX),
    exceptions=(
        Allowed(
            r"parameter with_counts \$: [01] is not of type 'boolean'",
            "discord.py writes a boolean in a query as 1 or 0, which Discord accepts.",
        ),
        Allowed(
            r"answer 200 .*message_reference\.type: 0 was expected",
            "A forward's reference has the type 1, as in discord.py. The spec leaves that out.",
            test="forward",
        ),
        Allowed(
            r"answer 400 \$\.errors\.\w+\['_errors'\]",
            "Discord gives a field's error a code in words, and the spec says a number.",
        ),
    ),
)
