"""The schema of `terrarium.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from kt_engine.config.fields import Many, Section
from kt_engine.teams.topology import Wire


class WireSpec(Section):
    to: str
    with_content: bool = True
    prompt: str = ""
    prompt_format: Literal["simple", "jinja"] = "simple"
    allow_self_trigger: bool = False

    @model_validator(mode="after")
    def _is_a_template(self) -> Self:
        if self.prompt_format == "jinja":
            import jinja2

            try:
                jinja2.Environment().from_string(self.prompt)
            except jinja2.TemplateSyntaxError as error:
                raise ValueError(f"`prompt` is no template: {error.message}") from None
        return self

    @property
    def wire(self) -> Wire:
        return Wire(self.to, self.with_content, self.prompt, self.prompt_format == "jinja")


class Connections(Section):
    listen: Many[str] = ()
    can_send: Many[str] = ()


class Seat(Section):
    """What a recipe says of a creature, beyond its own config."""

    channels: Connections = Connections()
    output_wiring: Many[
        Annotated[WireSpec, BeforeValidator(lambda v: {"to": v} if isinstance(v, str) else v)]
    ] = ()
    output_log: bool = False  # every turn is logged in any case
    output_log_size: NonNegativeInt = 0


class ChannelSpec(Section):
    description: str = ""
    type: Literal["queue", "broadcast"] = "broadcast"
    deliver: Literal["all", "one"] = "all"


def _channel(value: object) -> object:
    return {"description": value} if isinstance(value, str) else value or {}


def _by_name(value: object) -> object:
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return dict.fromkeys(value) if is_names and isinstance(value, list) else value


class Recipe(Section):
    name: str = "terrarium"
    description: str = ""
    max_creatures: NonNegativeInt = 0
    max_hops: PositiveInt = 20
    root: dict[str, object] | None = None
    creatures: Many[dict[str, object]] = ()
    channels: Annotated[
        dict[str, Annotated[ChannelSpec, BeforeValidator(_channel)]], BeforeValidator(_by_name)
    ] = Field(default_factory=dict)
