"""The tools that a client offers in its request, and its `tool_choice` among them."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from kt_engine.errors import InvalidRequestError
from kt_engine.models.messages import ToolSchema
from kt_engine.session.inputs import ClientOptions
from kt_engine.util.text import Text
from kt_gateway.web.api.formats import JsonSchema, checked_format
from kt_gateway.web.api.shapes import Lenient

_MOST_TOOLS = 128


class Function(Lenient):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    description: Text | None = None
    parameters: JsonSchema | None = None
    strict: bool | None = None

    @property
    def as_offered(self) -> ToolSchema:
        """Providers refuse parameters that do not say that they are an object."""
        parameters = {"type": "object", "properties": {}, **(self.parameters or {})}
        return ToolSchema(self.name, self.description or "", parameters)


class FunctionTool(Lenient):
    type: Literal["function"]
    function: Function


class AllowedTools(Lenient):
    mode: Literal["none", "auto", "required"]
    tools: list[FunctionTool] | None = None


def _allowed(choice: object) -> object:
    """Each form of `tool_choice` comes down to a mode, and the tools that it applies to."""
    match choice:
        case None | "none" | "auto" | "required":
            return {"mode": choice or "auto"}
        case {"type": "function"}:
            return {"mode": "required", "tools": [choice]}
        case {"type": "allowed_tools", "allowed_tools": allowed}:
            return allowed
    raise ValueError('give "none", "auto", "required", a function or `allowed_tools`')


class ToolOffer(Lenient):
    tools: Annotated[list[FunctionTool] | None, Field(max_length=_MOST_TOOLS)] = None
    tool_choice: Annotated[
        AllowedTools,
        BeforeValidator(_allowed, json_schema_input_type=str | dict[str, object] | None),
        Field(validate_default=True),
    ] = "auto"  # type: ignore[assignment]
    parallel_tool_calls: bool | None = None
    functions: list[object] | None = None

    @field_validator("tools")
    @classmethod
    def _named_once(cls, tools: list[FunctionTool] | None) -> list[FunctionTool] | None:
        names = [tool.function.name for tool in tools or ()]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two are named `{twice}`. Give each its own name")
        return tools

    @field_validator("functions")
    @classmethod
    def _no_functions(cls, functions: list[object] | None) -> list[object] | None:
        if functions:
            raise ValueError("this older form is not supported. Give them as `tools`")
        return functions

    async def client_options(self) -> ClientOptions:
        functions, must_call = self._chosen(), self.tool_choice.mode == "required"
        if must_call and not functions:
            raise InvalidRequestError("`tool_choice` requires a call, so give some `tools`")
        strict = [function for function in functions if function.strict]
        for function in strict:
            await checked_format(function.as_offered.parameters, f"tools.{function.name}")
        return ClientOptions(
            tools=tuple(function.as_offered for function in functions),
            strict=tuple(function.name for function in strict),
            must_call=must_call,
            parallel=self.parallel_tool_calls is not False,
        )

    def _chosen(self) -> list[Function]:
        choice = self.tool_choice
        given = {tool.function.name: tool.function for tool in self.tools or ()}
        names = given.keys() if choice.tools is None else {t.function.name for t in choice.tools}
        if unknown := names - given.keys():
            raise InvalidRequestError(f"`tool_choice` names `{min(unknown)}`. Add that to `tools`")
        return [] if choice.mode == "none" else [given[name] for name in given if name in names]
