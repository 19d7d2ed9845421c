"""`kt-gateway check --schema`: a JSON Schema for each kind of config file, as people write it.

Pydantic's own schema describes a config once it is read. This one errs towards accepting: a value
that a validator interprets is left for `check` to judge.
"""

import json
from typing import Any

from pydantic import BaseModel, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from kt_adapters.spec import find_spec, installed_types
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.loader.spec import CreatureSpec, SubagentSpec
from kt_engine.teams.recipe import MemberSpec, Recipe
from kt_gateway.config.descriptions import Described
from kt_gateway.config.schema import Policy, Settings

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the newest that all editors know
Json = dict[str, Any]

VARIABLE: Json = {"type": "string", "pattern": r"\$\{.+\}"}

_SCALAR: Json = {"type": ["string", "number", "boolean", "null"]}
_FLAG_WORDS = "true|false|yes|no|on|off|t|f|y|n"
_IN_QUOTES: dict[str, Json] = {
    "integer": {"type": "string", "pattern": r"^\s*[-+]?[\d_]+(\.0*)?\s*$"},
    "number": {"type": "string", "pattern": r"^\s*[-+]?[\d_.]+([eE][-+]?\d+)?\s*$"},
    "boolean": {
        "pattern": f"^({_FLAG_WORDS}|{_FLAG_WORDS.title()}|{_FLAG_WORDS.upper()}|0|1)$",
        "type": ["string", "integer"],
        "minimum": 0,
        "maximum": 1,
    },
}
_NOTES = ("default", "description")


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
    """A recipe leaves its members' keys untyped, so their schema is put together here."""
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


class AsWritten(Described):
    """Generates a schema with the shorthands that validators take. `loosened` does the rest."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        inner, kind = super().function_before_schema(schema), _kind(schema)
        if kind == "model-fields":
            return inner
        if kind == "tuple":  # one item will do for a list
            return {"anyOf": [inner, inner.get("items", {})]}
        if kind == "frozenset":  # people, whose `chat: 5` is a mapping to YAML
            return {}
        return {"anyOf": [inner, _SCALAR, *([{"type": "array"}] if kind == "dict" else [])]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        required = made.get("required", ())
        made["properties"] = {
            key: value if key in required else _or_blank(value)
            for key, value in made.get("properties", {}).items()
        }
        made["additionalProperties"] = _takes_any_key(schema["cls"])
        return made


def loosened(schema: Any) -> Any:
    """YAML's scalars reach us as text, so quotes mean nothing and a variable fits anywhere."""
    if not isinstance(schema, dict):
        return schema
    made = dict(schema)
    for key, value in schema.items():
        if key in ("properties", "patternProperties", "$defs"):
            made[key] = {name: loosened(part) for name, part in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            made[key] = [loosened(part) for part in value]
        elif key in ("items", "additionalProperties"):
            made[key] = loosened(value)
    if not (others := _other_forms(made)):
        return made
    notes = {key: made.pop(key) for key in _NOTES if key in made}
    return {"anyOf": [made, *others], **notes}


def _other_forms(schema: Json) -> list[Json]:
    kind = schema.get("type")
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else []):
        # Some editors read a bare `off` as false.
        return [VARIABLE, *([{"const": False}] if "off" in choices else [])]
    if kind == "string":
        is_shaped = "pattern" in schema or schema.get("format") == "uri"
        return [VARIABLE] if is_shaped else [{"type": ["number", "boolean"]}]
    return [_IN_QUOTES[kind], VARIABLE] if isinstance(kind, str) and kind in _IN_QUOTES else []


def _or_blank(schema: Json) -> Json:
    """A key with nothing after it counts as not given."""
    notes = {key: schema[key] for key in _NOTES if isinstance(schema.get(key), str | int | float)}
    own = {key: value for key, value in schema.items() if key not in _NOTES}
    forms = own["anyOf"] if own.keys() == {"anyOf"} else [own]
    blank = {"type": "null"}
    return {"anyOf": [*(form for form in forms if form != blank), blank], **notes}


def _kind(schema: Any) -> str:
    while schema["type"] in ("function-before", "function-after", "function-wrap"):
        schema = schema["schema"]
    return str(schema["type"])


def _takes_any_key(model: type[BaseModel]) -> bool:
    """Some models gather unknown keys as options. Only validating such a key shows which."""
    try:
        model.model_validate({"no such key": ""})
    except ValidationError as error:
        return not {"unknown_key", "extra_forbidden"} & {each["type"] for each in error.errors()}
    return True
