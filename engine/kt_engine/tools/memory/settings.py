"""A creature's `memory:`."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from kt_engine.config.fields import Many, Secret, Section, Url
from kt_engine.session.parties import Audience

_EVERYTHING = "everything"


class EmbeddingSettings(Section):
    provider: Literal["auto", "sentence-transformer", "model2vec", "api"] = "auto"
    """`api` is an endpoint, as is `auto` with a `base_url`. The rest are a local model."""
    model: str | None = None
    """Its id, or locally a Hub name or a path.
    Default: `Xenova/all-MiniLM-L6-v2`, or for `api`, `text-embedding-3-small`."""
    base_url: Url | None = None
    """A server with OpenAI's `/embeddings`. Default: for `api`, OpenAI's."""
    api_key: Secret | None = None
    """The endpoint's key. Default: for OpenAI alone, `OPENAI_API_KEY`."""
    price: NonNegativeFloat | None = None
    """The endpoint's, in US dollars per million tokens. Default: the listed one."""
    dimensions: PositiveInt | None = None
    """Shorter vectors, for a model that is made for that. Default: the model's."""
    min_similarity: float = Field(0.25, ge=-1, le=1)
    """The cosine below which a text is no hit."""
    device: str | None = None
    """No effect: the model runs on the CPU."""

    @property
    def is_remote(self) -> bool:
        return self.provider == "api" or self.base_url is not None

    @property
    def names_no_onnx_model(self) -> bool:
        """Locally, the default model then stands in."""
        return self.provider == "model2vec" or (self.model or "@default").startswith("@")

    @property
    def unused(self) -> list[str]:
        """The keys that are given, but that a local model does not read."""
        keys = ("api_key", "model", "dimensions") if self.names_no_onnx_model else ("api_key",)
        return [] if self.is_remote else [key for key in keys if getattr(self, key)]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.is_remote and self.provider not in ("auto", "api"):
            raise ValueError("`base_url` is for `provider: api`")
        if self.base_url and not self.model:
            raise ValueError("give the `model` that this endpoint is to use")
        return self


class MemorySettings(Section):
    recall: bool | None = None
    """Whether earlier turns that bear on a message come with it.
    Default: if it has `search_memory`, and is not `ephemeral`."""
    share: Many[str] = ()
    """The rooms that all of the creature's conversations may read, or `everything`."""
    max_notes: PositiveInt = 200
    """Notes that it can keep for one person or room."""
    embedding: EmbeddingSettings | None = None
    """Turns on search by meaning."""
    path: str | None = None
    """No effect: notes are kept in the database."""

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
