"""The schema of `terrarium.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from kt_engine.config.fields import Many, Section
from kt_engine.teams.topology import Wire


class WireSpec(Section):
    to: str
    """The member."""
    with_content: bool = True
    """With `false`, it hears only that a turn has ended."""
    prompt: str = ""
    """Put before the answer, or round it with `{content}`. Also `{source}` and `{target}`."""
    prompt_format: Literal["simple", "jinja"] = "simple"
    """With `jinja`, the prompt is a template of those variables, and the whole message."""
    allow_self_trigger: bool = False
    """Lets a member be wired to itself."""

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
    """Channels that it hears, beside the one of its own name."""
    can_send: Many[str] = ()
    """Channels that it may write to, with the tool `send_channel`."""


class MemberSpec(Section):
    """What a recipe says of a creature, beyond its own config."""

    channels: Connections = Connections()
    """Those that it hears and writes to."""
    output_wiring: Many[
        Annotated[WireSpec, BeforeValidator(lambda v: {"to": v} if isinstance(v, str) else v)]
    ] = ()
    """Its wires: the members that get each of its answers. A name alone will do."""
    output_log: bool = False
    """No effect: every turn is logged."""
    output_log_size: NonNegativeInt = 0
    """No effect: the log has no limit."""


class ChannelSpec(Section):
    description: str = ""
    """Shown to the members that may write to it."""
    type: Literal["queue", "broadcast"] = "broadcast"
    """`queue` means `deliver: one`, unless `deliver` is given."""
    deliver: Literal["all", "one"] = "all"
    """To `all` listeners, or to `one`, by turns."""

    @property
    def delivers_one(self) -> bool:
        return self.deliver == "one" if "deliver" in self.model_fields_set else self.type == "queue"


def _channel(value: object) -> object:
    return {"description": value} if isinstance(value, str) else value or {}


def _by_name(value: object) -> object:
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return dict.fromkeys(value) if is_names and isinstance(value, list) else value


class Recipe(Section):
    name: str = "terrarium"
    """On the gateway, its key under `creatures` wins."""
    description: str = ""
    """Shown by `/help`. Default: that of the member that is asked."""
    max_creatures: NonNegativeInt = 0
    """How large the team may grow. Default: a root can bring it to 32."""
    max_hops: PositiveInt = 20
    """How far from a request its hand-offs may lead."""
    root: dict[str, object] | None = None
    """One more member, named `root`, who leads."""
    creatures: Many[dict[str, object]] = ()
    """The members: each a creature's keys, with a `name`, and a member's."""
    channels: Annotated[
        dict[str, Annotated[ChannelSpec, BeforeValidator(_channel)]], BeforeValidator(_by_name)
    ] = Field(default_factory=dict)
    """A list of names, or names each with their keys."""
