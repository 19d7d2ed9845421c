"""Reads YAML that a package's or an index's author wrote."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from kt_engine.config.document import Document
from kt_engine.config.yaml_text import parse_yaml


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
