"""`@tool`: a function as a tool."""

import inspect
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self, get_args, get_origin, overload

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, create_model
from pydantic.errors import PydanticUserError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json
from pydantic_core.core_schema import WithDefaultSchema

from kt_engine.config.faults import describe
from kt_engine.config.fields import typed
from kt_engine.errors import ConfigError
from kt_engine.models.messages import ToolSchema
from kt_engine.tools.context import TurnContext
from kt_engine.tools.options import Options
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolResult, ToolReturn
from kt_engine.util.user_code import call_safely

Function = Callable[..., Any]

_CONTEXTS = (ToolContext, TurnContext, ToolContext | None, TurnContext | None)


@dataclass(frozen=True, kw_only=True)
class FunctionTool(Tool):
    function: Function
    arguments: type[BaseModel]
    context_parameter: str | None
    option_parameters: Mapping[str, type[Options]] = field(default_factory=dict)
    """The parameters that `configured` has yet to fill, each with its class."""
    options: Mapping[str, object] = field(default_factory=dict, repr=False)
    """For `ToolContext.options`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The function can still be called as it was."""
        return self.function(*args, **kwargs)

    def configured(self, options: Mapping[str, object]) -> Self:
        """Returns the tool with its options, which are checked if it has a class for them."""
        if not self.option_parameters:
            return replace(self, options={key: typed(value) for key, value in options.items()})
        kinds = self.option_parameters.items()
        values = {name: kind.model_validate(options) for name, kind in kinds}
        return replace(self, function=partial(self.function, **values), option_parameters={})

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        try:
            parsed = self.arguments.model_validate(arguments)
        except ValidationError as error:
            raise ArgumentError(describe(error.errors())) from error
        fields = self.arguments.model_fields
        values = {str(field.alias): getattr(parsed, key) for key, field in fields.items()}
        if self.context_parameter:
            values[self.context_parameter] = replace(context, options=self.options)
        value = await call_safely(partial(self.function, **values))
        if isinstance(value, ToolReturn):
            return value
        if value is None or isinstance(value, str):
            return ToolResult(value or "")
        return ToolResult(to_json(value, fallback=_plain).decode())


def _plain(value: object) -> object:
    """Stands in for a value that has no JSON form."""
    if not isinstance(value, sqlite3.Row):
        return str(value)
    columns = list(zip(value.keys(), value, strict=True))
    # A join may give two columns one name, and an object would lose one of them.
    return dict(columns) if len(dict(columns)) == len(columns) else columns


@overload
def tool(function: Function, /) -> FunctionTool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    repeatable: bool = False,
) -> Callable[[Function], FunctionTool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    repeatable: bool = False,
) -> FunctionTool | Callable[[Function], FunctionTool]:
    """Make a tool of a function, sync or async.

    Its signature is the schema and its docstring the description. A parameter named `context`,
    or annotated `ToolContext`, is filled in by the engine. So is one that is annotated with a
    subclass of `Options`, from the creature's config.
    """

    def decorate(function: Function) -> FunctionTool:
        inner = function.func if isinstance(function, partial) else function
        tool_name = name or str(getattr(inner, "__name__", type(inner).__name__))
        try:
            arguments, context_parameter, option_parameters = _read_signature(function)
            parameters = arguments.model_json_schema(schema_generator=_Brief)
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise ConfigError(f"tool {tool_name!r} has no JSON schema: {cause}") from error
        del parameters["title"], parameters["additionalProperties"]
        return FunctionTool(
            schema=ToolSchema(tool_name, description or inspect.getdoc(inner) or "", parameters),
            read_only=read_only,
            repeatable=repeatable,
            function=function,
            arguments=arguments,
            context_parameter=context_parameter,
            option_parameters=option_parameters,
        )

    return decorate(function) if function else decorate


class _Brief(GenerateJsonSchema):
    """Leaves out titles and empty defaults, which cost tokens and tell a model nothing."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: WithDefaultSchema) -> dict[str, Any]:
        default, inner = schema.get("default", ...), schema["schema"]
        if default is None and inner["type"] == "nullable":
            return self.generate_inner(inner["schema"])
        if default is False or (isinstance(default, str | list | tuple) and not default):
            return self.generate_inner(inner)
        return super().default_schema(schema)


def _read_signature(
    function: Function,
) -> tuple[type[BaseModel], str | None, dict[str, type[Options]]]:
    fields: dict[str, Any] = {}
    option_parameters: dict[str, type[Options]] = {}
    context_parameter = None
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        if name == "self":
            raise TypeError("it is a method. Give `tool` the bound one, as in tool(thing.method)")
        if isinstance(function, partial) and name in function.keywords:
            continue  # it is settled, and not the model's to see or change
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be passed by name")
        if kind in _CONTEXTS or (name == "context" and kind is Any):
            context_parameter = name
            continue
        if isinstance(kind, type) and issubclass(kind, Options):
            option_parameters[name] = kind
            continue
        if get_origin(kind) is Annotated and isinstance(note := get_args(kind)[1], str):
            kind = Annotated[kind, Field(description=note)]
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, a parameter may have a name that pydantic reserves, such as `json`.
        fields[f"field{len(fields)}"] = (Annotated[kind, Field(alias=name)], default)
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return (
        create_model("Arguments", __config__=config, **fields),
        context_parameter,
        option_parameters,
    )
