"""A creature's `memory:`."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from kt_engine.config.fields import Many, Secret, Section, Url
from kt_engine.session.parties import Audience

_EVERYTHING = "everything"


class EmbeddingSettings(Section):
    provider: Literal["auto", "sentence-transformer", "model2vec", "api"] = "auto"
    model: str | None = None
    base_url: Url | None = None
    api_key: Secret | None = None
    dimensions: PositiveInt | None = None
    min_similarity: float = Field(0.25, ge=-1, le=1)
    device: str | None = None
    """Accepted for older files. The model runs on the CPU."""

    @property
    def is_remote(self) -> bool:
        return self.provider == "api" or self.base_url is not None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.is_remote and self.provider not in ("auto", "api"):
            raise ValueError("`base_url` is for `provider: api`")
        if self.base_url and not self.model:
            raise ValueError("give the `model` that this endpoint is to use")
        return self


class MemorySettings(Section):
    share: Many[str] = ()
    """The rooms that all of the creature's conversations may read, or `everything`."""
    max_notes: PositiveInt = 200
    embedding: EmbeddingSettings | None = None
    path: str | None = None
    """Accepted for older files. Notes are in the database."""

    @field_validator("share")
    @classmethod
    def _rooms(cls, share: tuple[str, ...]) -> tuple[str, ...]:
        share = tuple(room.strip() for room in share)
        for room in share:
            platform, _, chat = room.partition(":")
            if room != _EVERYTHING and not (platform and chat):
                raise ValueError(
                    f"`{room}` is no room. Write platform:chat, as in slack:C024BE91L, or"
                    f" `{_EVERYTHING}`, which opens direct messages to everyone too"
                )
        return share

    def readable_by(self, audience: Audience) -> tuple[Audience, ...] | None:
        """Whose conversations and notes may be read from one of this audience's. None for all."""
        if _EVERYTHING in self.share:
            return None
        return tuple(dict.fromkeys([audience, *(Audience("room", room) for room in self.share)]))
