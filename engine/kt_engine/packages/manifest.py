"""`kohaku.yaml`: what a package says that it holds."""

from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from kt_engine.config.document import Document
from kt_engine.config.fields import Many
from kt_engine.config.files import read_text
from kt_engine.config.yaml_text import parse_yaml

Kind = Literal["creatures", "terrariums", "skills", "prompts", "tools", "plugins", "io", "triggers"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CREATURE_FILES = ("config.yaml", "config.yml", "config.json", "config.toml")
RECIPE_FILES = ("terrarium.yaml", "terrarium.yml")

_MARKS: dict[Kind, tuple[str, ...]] = {
    "creatures": CREATURE_FILES,
    "terrariums": RECIPE_FILES,
    "skills": ("SKILL.md",),
}
_UNSUPPORTED = (
    *("commands", "user_commands", "llm_presets", "llm_backends", "templates", "subagents"),
    *("drive_registrations", "framework_hints"),
)


class ThirdPartyYaml(BaseModel):
    """Unknown keys pass, since the user cannot mend them, and no variable is filled in."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, defer_build=True)

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        data, lines = parse_yaml(text, path)
        return Document(path, data or {}, lines).read(cls)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_not_given(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class ManifestItem(ThirdPartyYaml):
    """Files are given by `path`, and code by `module` and `class`."""

    name: str
    description: str = ""
    path: str | None = None
    module: str | None = None
    attribute: str | None = Field(
        default=None, validation_alias=AliasChoices("class", "class_name")
    )

    @model_validator(mode="before")
    @classmethod
    def _a_name_will_do(cls, data: object) -> object:
        return {"name": data} if isinstance(data, str) else data


class Manifest(ThirdPartyYaml):
    model_config = ConfigDict(extra="allow")

    name: str = ""
    version: str = ""
    description: str = ""
    creatures: Many[ManifestItem] = ()
    terrariums: Many[ManifestItem] = ()
    skills: Many[ManifestItem] = ()
    prompts: Many[ManifestItem] = ()
    tools: Many[ManifestItem] = ()
    plugins: Many[ManifestItem] = ()
    io: Many[ManifestItem] = ()
    triggers: Many[ManifestItem] = ()
    python_dependencies: Many[str] = ()

    def entries(self, kind: Kind) -> tuple[ManifestItem, ...]:
        entries: tuple[ManifestItem, ...] = getattr(self, kind)
        return entries

    @property
    def unsupported(self) -> list[str]:
        """Its sections that mean something to KohakuTerrarium, and nothing here."""
        return [key for key in _UNSUPPORTED if (self.model_extra or {}).get(key)]


def manifest_file(root: Path) -> Path | None:
    files = (root / "kohaku.yaml", root / "kohaku.yml")
    return next((file for file in files if file.is_file()), None)


def read_manifest(root: Path) -> Manifest:
    """Without the file, a package holds whatever lies in the usual places."""
    if file := manifest_file(root):
        return Manifest.parse(read_text(file), file)
    return Manifest.model_validate({kind: _discover(root, kind) for kind in _MARKS})


def _discover(root: Path, kind: Kind) -> list[ManifestItem]:
    folders = (root, *sorted(root.glob("[!.]*")), *sorted(root.glob(f"{kind}/*")))
    return [
        ManifestItem(name=folder.name, path=folder.relative_to(root).as_posix())
        for folder in folders
        if any((folder / mark).is_file() for mark in _MARKS[kind])
    ]
