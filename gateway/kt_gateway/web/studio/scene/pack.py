"""The format of a pack: numbers, colours and outlines, with nothing that runs or is fetched."""

import re
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from kt_engine.config.fields import Section

T = TypeVar("T")

_OUTLINES = ("ellipse", "rect", "path")
_PATH = re.compile(r"[Mm](?:[MmLlHhVvCcSsQqTtAaZz\s,+-]|\d{1,3}+(?!\d)|\.\d++)*+")


def _color(text: str) -> str:
    if not re.fullmatch(r"#([0-9a-f]{3}|[0-9a-f]{6})", text := text.strip().lower()):
        raise ValueError("write a colour such as #fa3 or #ffaa33")
    return text if len(text) == 7 else "#" + "".join(digit * 2 for digit in text[1:])


def _path(text: str) -> str:
    if not _PATH.fullmatch(text := text.strip()):
        raise ValueError("write SVG path data that begins with M, with numbers below 1000")
    return text


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _slot(name: object) -> object:
    return "hat" if name == "head" else name


def _without_gaps(items: list[T | None]) -> list[T]:
    return [item for item in items if item is not None]


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Color = Annotated[str, AfterValidator(_color)]
Place = Annotated[float, Field(ge=-500, le=500)]
Length = Annotated[float, Field(ge=0, le=500)]
Gradient = tuple[Color, Color]
"""From top to bottom."""


class Shape(Section):
    ellipse: tuple[Place, Place, Length, Length] | None = None
    rect: tuple[Place, Place, Length, Length] | None = None
    path: Annotated[str, Field(max_length=1000), AfterValidator(_path)] | None = None
    round: Length = 0
    fill: Color | None = None
    stroke: Color | None = None
    width: Annotated[float, Field(gt=0, le=50)] = 2
    glow: bool = False

    @model_validator(mode="before")
    @classmethod
    def _has_one_outline(cls, data: object) -> object:
        if isinstance(data, dict) and sum(data.get(key) is not None for key in _OUTLINES) != 1:
            raise ValueError("unknown element. A shape has one of `ellipse`, `rect` and `path`")
        return data

    @model_validator(mode="after")
    def _can_be_seen(self) -> "Shape":
        if not (self.fill or self.stroke):
            raise ValueError("give it a `fill` or a `stroke`")
        return self


Shapes = Annotated[list[Shape | None], Field(max_length=40), AfterValidator(_without_gaps)]
"""One that is skipped leaves a gap while the file is read, so that the rest keep their numbers."""


class Prop(Section):
    where: Literal["horizon", "ground"] = "ground"
    count: Annotated[int, Field(ge=1, le=20)] = 3
    shapes: Shapes


class Music(Section):
    root: Annotated[int, Field(ge=36, le=84)] = 60
    scale: Annotated[
        list[Annotated[int, Field(ge=0, le=11)]], Field(min_length=1, max_length=12)
    ] = Field(default=[0, 2, 4, 7, 9])
    tempo: Annotated[float, Field(ge=20, le=200)] = 84
    wave: Literal["sine", "triangle"] = "triangle"


class Theme(Section):
    day: Gradient = ("#7cc4f0", "#dff3fb")
    dusk: Gradient = ("#7a6fb5", "#ffc08a")
    night: Gradient = ("#0f1838", "#33427a")
    hills: tuple[Color, Color] = ("#a9d6b4", "#86c48f")
    ground: Gradient = ("#a5d883", "#78bb68")
    soil: Color = "#7a563c"
    falls: Literal["rain", "snow"] = "rain"
    bodies: Annotated[list[Color], Field(min_length=1, max_length=16)] = Field(
        default=["#ffb38a", "#9ec5ff", "#ffdd7a", "#d3b3ff", "#ffa8c5", "#8fe0d8", "#f3e6d3"]
    )
    music: Music = Music()
    props: Annotated[dict[Name, Prop], Field(max_length=12)] = Field(default={})


class Gear(Section):
    slot: Annotated[Literal["hat", "face", "neck", "body", "back"], BeforeValidator(_slot)] = "hat"
    shapes: Shapes


Outfit = Annotated[list[Name], BeforeValidator(_listed), Field(max_length=6)]


class Pack(Section):
    themes: Annotated[dict[Name, Theme], Field(max_length=20)] = Field(default={})
    gear: Annotated[dict[Name, Gear], Field(max_length=50)] = Field(default={})
    wear: Annotated[dict[Name, Outfit], Field(max_length=200)] = Field(default={})
