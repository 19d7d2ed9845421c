"""The OpenAPI document, made from the routes."""

import inspect
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from kt_gateway.config.descriptions import Described
from kt_gateway.web.api.route import ApiRoute, Reply
from kt_gateway.web.api.sse import Stream
from kt_gateway.web.server.errors import ErrorBody

Json = dict[str, Any]
_Schemas = Mapping[tuple[Any, JsonSchemaMode], Json]

_JSON = "application/json"


def describe(routes: Sequence[ApiRoute]) -> Json:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(ErrorBody, "serialization")]
    for route in routes:
        models += [(model, "serialization") for model in _answers(route).values()]
        models += [(model, "validation") for part, model in route.takes.items() if part == "body"]
    schemas, definitions = models_json_schema(
        models, ref_template="#/components/schemas/{model}", schema_generator=Described
    )
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "kt-gateway", "version": version("kt-gateway")},
        "servers": [{"url": ".."}],  # so that it also works under a proxy's path prefix
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: ApiRoute, schemas: _Schemas) -> Json:
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    content = {
        media: {"schema": schemas[model, "serialization"]}
        for media, model in _answers(route).items()
    }
    error = {_JSON: {"schema": schemas[ErrorBody, "serialization"]}}
    operation: Json = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": more,
        "parameters": [
            *(_in_path(name) for name in re.findall(r"\{(\w+)\}", route.path)),
            *_parameters(route.takes.get("query"), "query"),
            *_parameters(route.takes.get("headers"), "header"),
        ],
        "responses": {
            str(route.status): {"description": "Success", "content": content},
            "default": {"description": "An error, with its cause and fix", "content": error},
        },
    }
    if body := route.takes.get("body"):
        taken = {_JSON: {"schema": schemas[body, "validation"]}}
        operation["requestBody"] = {"required": True, "content": taken}
    return operation


def _answers(route: ApiRoute) -> dict[str, type[BaseModel]]:
    """By media type. A stream's model is that of each event's data."""
    returned = get_type_hints(route.handler)["return"]
    is_one = get_origin(returned) in (None, Reply, Stream)
    return {
        "text/event-stream" if get_origin(kind) is Stream else _JSON: (*get_args(kind), kind)[0]
        for kind in ([returned] if is_one else get_args(returned))
    }


def _in_path(name: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _parameters(model: type[BaseModel] | None, where: str) -> list[Json]:
    whole = model.model_json_schema(schema_generator=Described) if model else {}
    return [
        {"name": name, "in": where, "required": name in whole.get("required", ()), "schema": schema}
        for name, schema in whole.get("properties", {}).items()
    ]
