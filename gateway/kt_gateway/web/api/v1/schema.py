"""Requests and answers, as OpenAI's clients write and read them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from kt_engine.errors import InvalidRequestError
from kt_engine.util.text import Text
from kt_gateway.web.api.questions import CallerMessage, DataUrl, Question
from kt_gateway.web.api.runs import Keyed
from kt_gateway.web.api.shapes import Name

_MOST_MESSAGES = 5000
_OWN_TOOLS = "a creature calls its own tools, and none of the client's"
FinishReason = Literal["stop", "length"]


class ImageUrl(BaseModel):
    url: DataUrl


class Part(BaseModel):
    type: Literal["text", "image_url", "refusal"]
    text: Text = ""
    image_url: ImageUrl | None = None

    @model_validator(mode="after")
    def _has_its_image(self) -> Self:
        if self.type == "image_url" and not self.image_url:
            raise ValueError('`image_url` is missing. Give {"url": "data:image/png;base64,..."}')
        return self


def _parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Part], BeforeValidator(_parts, json_schema_input_type=str | list[Part] | None)
    ] = []

    @model_validator(mode="before")
    @classmethod
    def _no_calls(cls, data: object) -> object:
        if isinstance(data, dict) and (data.get("tool_calls") or data.get("role") == "tool"):
            raise ValueError(f"{_OWN_TOOLS}. Leave tool calls and their results out")
        return data

    @property
    def said(self) -> CallerMessage:
        text = "\n".join(part.text for part in self.content if part.text)
        if self.role == "assistant":
            return CallerMessage(text, role="assistant")
        pictures = tuple(part.image_url.url for part in self.content if part.image_url)
        return CallerMessage(text, pictures, "user" if self.role == "user" else "system")


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatHeaders(Keyed):
    session_name: Annotated[Name | None, Field(alias="X-Session-Id")] = None
    """Requests with one name share a session, and only their last message counts."""


class ChatRequest(BaseModel):
    """Other keys, such as `temperature` and `max_tokens`, are ignored: those are the creature's."""

    model: Name
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=_MOST_MESSAGES)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Annotated[Name | None, BeforeValidator(lambda user: user or None)] = None
    n: int | None = None
    tools: list[object] | None = None
    functions: list[object] | None = None
    response_format: dict[str, object] | None = None

    @field_validator("n")
    @classmethod
    def _one_answer(cls, n: int | None) -> int | None:
        if n not in (None, 1):
            raise ValueError("a turn has one answer. Send a request for each that you want")
        return n

    @field_validator("tools", "functions")
    @classmethod
    def _no_tools(cls, tools: list[object] | None) -> list[object] | None:
        if tools:
            raise ValueError(f"{_OWN_TOOLS}. Leave this out, and add them to the creature")
        return tools

    @field_validator("response_format")
    @classmethod
    def _only_text(cls, format: dict[str, object] | None) -> dict[str, object] | None:
        if format and format.get("type") != "text":
            raise ValueError("no format can be enforced. Leave this out, and ask for it in words")
        return format

    def question(self, headers: ChatHeaders) -> Question:
        talk = [message.said for message in self.messages]
        last = max((n for n, said in enumerate(talk) if said.role != "system"), default=-1)
        said = talk.pop(last)
        if said.role != "user" or said.is_empty:
            raise InvalidRequestError("`messages` must end in a `user` message that is not blank")
        return Question(
            creature=self.model,
            said=said,
            history=() if headers.session_name else talk,
            session_name=headers.session_name,
            user=self.user,
            key=headers.key,
        )


class ModelView(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "kt-gateway"
    description: str


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelView]


class PromptDetails(BaseModel):
    cached_tokens: int


class ChatUsage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails


class Answered(BaseModel):
    role: Literal["assistant"] = "assistant"
    content: str


class Choice(BaseModel):
    index: int = 0
    message: Answered
    finish_reason: FinishReason


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: ChatUsage


class Delta(BaseModel):
    role: Literal["assistant"] | None = Field(default=None, exclude_if=lambda role: role is None)
    content: str | None = Field(default=None, exclude_if=lambda content: content is None)


class ChunkChoice(BaseModel):
    index: int = 0
    delta: Delta
    finish_reason: FinishReason | None = None


class ChatChunk(BaseModel):
    id: str
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: ChatUsage | None = None
