"""Which files and models a creature was made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Version:
    id: str
    """A hash of the files as written, and of the models. It does not depend on where they lie."""
    model: str
    """The provider's id for its main model."""
    folder: Path
    """The folder of its own config."""
    texts: Mapping[Path, str] = field(repr=False)
    """Its configs, prompts and skills, with those that it inherits. They may hold secrets."""
