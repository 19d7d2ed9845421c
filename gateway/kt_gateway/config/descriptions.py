"""What each key does: the docstring under its field. Schemas and the manual's reference show it.

They are read from the source when asked for. Pydantic can do that too, but at every import.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema


class Described(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        for key, text in descriptions(schema["cls"]).items():
            if text and key in made.get("properties", ()):
                made["properties"][key]["description"] = text
        return made


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Return each key's description on one line, or blank, by the key as a file spells it."""
    written: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, BaseModel) and base is not BaseModel:
            written |= _docstrings(base)
    return {
        field.alias or name: field.description or written.get(name, "")
        for name, field in model.model_fields.items()
    }


@cache
def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(model))).body
    except (OSError, TypeError):  # it was made at run time, or installed without its source
        return {}
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
