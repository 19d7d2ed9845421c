"""`kt-gateway check --schema`: a JSON Schema for each kind of config file."""

import json

from pydantic import BaseModel, create_model
from pydantic.json_schema import models_json_schema

from kt_adapters.spec import find_spec, installed_types
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.loader.spec import CreatureSpec, SubagentSpec
from kt_engine.teams.recipe import MemberSpec, Recipe
from kt_gateway.cli.json_schema.as_written import VARIABLE, AsWritten, Json, loosened
from kt_gateway.config.schema import Policy, Settings

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that all editors know


def schema_text(kind: str) -> str:
    makers = {"gateway": _gateway, "creature": _creature, "team": _team}
    if kind not in makers:
        raise ConfigError(f"there is no schema of `{kind}`. {nearest(kind, makers)}")
    return json.dumps({"$schema": _DRAFT, **makers[kind]()}, indent=2)


def _gateway() -> Json:
    accounts = {
        name: create_model(f"{name}_account", __base__=(Policy, find_spec(name).settings))
        for name in installed_types()
    }
    schema, references = _schema_of(Settings, *accounts.values())
    by_type = dict(zip(accounts, references, strict=True))
    # An account's name is its type, unless it gives one.
    typed: Json = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"anyOf": [{"enum": list(by_type)}, VARIABLE]}},
        "allOf": [
            {"if": _of_type({"const": name}), "then": keys} for name, keys in by_type.items()
        ],
    }
    schema["properties"]["platforms"] = {
        "description": schema["properties"]["platforms"]["description"],
        "type": ["object", "null"],
        "properties": {
            name: {"if": _of_type({"type": "string"}), "then": typed, "else": keys}
            for name, keys in by_type.items()
        },
        "additionalProperties": typed,
    }
    return schema


def _creature() -> Json:
    return _schema_of(CreatureSpec)[0]


def _team() -> Json:
    """To a recipe its members are loose keys, which its loader shares out."""
    member = create_model("Member", __base__=(MemberSpec, CreatureSpec), config=(str | None, None))
    recipe, [keys] = _schema_of(Recipe, member)
    properties = recipe["properties"]
    properties["root"]["anyOf"] = [keys, {"type": "null"}]
    properties["creatures"]["anyOf"] = [{"type": ["array", "null"], "items": keys}, keys]
    properties["terrarium"] = {"$ref": "#"}
    return recipe


def _of_type(condition: Json) -> Json:
    return {"required": ["type"], "properties": {"type": condition}}


def _schema_of(root: type[BaseModel], *others: type[BaseModel]) -> tuple[Json, list[Json]]:
    """The root's schema, and a reference to each of the others, which it also defines."""
    references, shared = models_json_schema(
        [(model, "validation") for model in (root, *others)], schema_generator=AsWritten
    )
    definitions = loosened(shared)["$defs"]
    if subagent := definitions.get(SubagentSpec.__name__):
        # It may be named after its creature, and have its keys under `options`.
        del subagent["required"]
        subagent["properties"]["options"] = {"type": "object"}
    own, *rest = references.values()
    top = definitions.pop(own["$ref"].rpartition("/")[2])
    return {**top, "type": ["object", "null"], "$defs": definitions}, rest
