"""OpenAI's Chat Completions and Responses APIs."""

import json

from tests.specs.openapi import OpenApi
from tests.specs.service import Allowed, Service

ERROR = {"$ref": "#/components/schemas/ErrorResponse"}


def check(spec, exchanges):
    # Many of its `oneOf` lists have alternatives that overlap, so that no value could pass.
    api = OpenApi(spec, "/v1", one_of_as_any_of=True)
    yield from api.check(exchanges)
    for each in exchanges:
        if each.status and each.status >= 400:
            yield from api.problems(ERROR, json.loads(each.answer), "error", each.test)


def selects(exchange):
    """Other services' emulators are subclasses. Only local servers are asked for their window."""
    is_call = exchange.path in ("/v1/chat/completions", "/v1/responses")
    return is_call and exchange.emulators[0] in ("ChatApi", "ResponsesApi")


SERVICE = Service(
    file="openai.json",
    published="https://github.com/openai/openai-openapi",
    check=check,
    suites=("tests/engine/models",),
    selects=selects,
    exceptions=(
        Allowed(
            r"finish_reason: None is not",
            "It is null until the last chunk. The spec says so with OpenAPI 3.0's `nullable`.",
        ),
        Allowed(
            r"answer [45]\d\d: the status is not in the spec",
            "The spec lists only 200 and 429. Each error's body is checked as an ErrorResponse.",
        ),
        Allowed(
            r"completions answer 200 \$: '(choices|created|id|model|object)' is a required",
            "The spec has no event for an error within a stream, which OpenAI's own SDK reads.",
            test="mid-stream",
        ),
        Allowed(
            r"reason: 'new' is not one of",
            "These tests end an answer with a reason that does not exist yet.",
            test="unknown finish reason|test_a_bad_answer",
        ),
        Allowed(
            r"request: text/plain is not in the spec",
            "This test posts spoiled requests of its own, to see the emulators refuse them.",
            test="test_a_spoiled_request_is_refused",
        ),
    ),
)
