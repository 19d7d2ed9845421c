"""`response_format`, as /v1 and /api both take it."""

import json
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from kt_engine.session.inputs import JsonFormat
from kt_engine.tools.json_schema import request_for
from kt_engine.util.text import Text, well_formed
from kt_gateway.web.api.shapes import Lenient
from kt_gateway.web.server.errors import ApiError


def _storable(schema: dict[str, JsonValue]) -> object:
    return json.loads(well_formed(json.dumps(schema, ensure_ascii=False, allow_nan=False)))


JsonSchema = Annotated[dict[str, JsonValue], AfterValidator(_storable)]


class NamedSchema(Lenient):
    """Its `name` and `strict` are ignored: the answer is always held to the schema."""

    description: Text | None = None
    body: Annotated[JsonSchema, Field(alias="schema")]


class ResponseFormat(Lenient):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if (self.type == "json_schema") != bool(self.json_schema):
            raise ValueError("give `json_schema` with the type `json_schema`, and with no other")
        return self


async def json_format(given: ResponseFormat | None) -> JsonFormat | None:
    if not given or given.type == "text":
        return None
    named = given.json_schema
    schema: dict[str, JsonValue] = named.body if named else {"type": "object"}
    if named and named.description:
        schema = {"description": named.description} | schema
    return await checked_format(schema, "response_format")


async def checked_format(schema: dict[str, JsonValue], param: str) -> JsonFormat:
    try:
        return JsonFormat(schema, await request_for(schema))
    except ValueError as error:
        text = f"`{param}`: its schema cannot be used, since {error}"
        raise ApiError(400, "invalid_request", text, param=param) from None
