"""Requests and answers, as OpenAI's clients write and read them."""

from dataclasses import replace
from itertools import takewhile
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from kt_engine.errors import InvalidRequestError
from kt_engine.models.messages import CallId, ToolCall, ToolMessage
from kt_engine.util.text import Text
from kt_gateway.web.api.formats import ResponseFormat, json_format
from kt_gateway.web.api.questions import CallerMessage, DataUrl, Question
from kt_gateway.web.api.runs import Keyed
from kt_gateway.web.api.shapes import Lenient, Name, View
from kt_gateway.web.api.v1.tools import ToolOffer

_MOST_MESSAGES = 5000
_SYSTEM = ("system", "developer")
_GO_ON = "[Go on from where your last message ends, and repeat none of it.]"
FinishReason = Literal["stop", "length", "tool_calls"]


class ImageUrl(Lenient):
    url: DataUrl


class Part(Lenient):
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


class FunctionCall(Lenient):
    name: Text
    arguments: Text = "{}"


class Call(Lenient):
    id: Annotated[Text, Field(min_length=1)]
    type: Literal["function"] = "function"
    function: FunctionCall


class ChatMessage(Lenient):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[
        list[Part], BeforeValidator(_parts, json_schema_input_type=str | list[Part] | None)
    ] = Field(default=[])
    tool_calls: list[Call] | None = None
    tool_call_id: Text | None = None

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if len({call.id for call in self.tool_calls or ()}) < len(self.tool_calls or ()):
            raise ValueError("two of its `tool_calls` have one `id`. Give each its own")
        if self.role == "tool" and not self.tool_call_id:
            raise ValueError("`tool_call_id` is missing. Give the `id` of the call that it answers")
        if self.role == "tool" and any(part.image_url for part in self.content):
            raise ValueError("a tool's result is text. Send its image in a `user` message after it")
        return self

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.text)

    @property
    def result(self) -> ToolMessage:
        return ToolMessage(CallId(self.tool_call_id or ""), self.text)

    @property
    def said(self) -> CallerMessage:
        if self.role == "assistant":
            calls = tuple(
                ToolCall(CallId(call.id), call.function.name, call.function.arguments)
                for call in self.tool_calls or ()
            )
            return CallerMessage(self.text, role="assistant", calls=calls)
        pictures = tuple(part.image_url.url for part in self.content if part.image_url)
        return CallerMessage(self.text, pictures, "user" if self.role == "user" else "system")


class StreamOptions(Lenient):
    include_usage: bool | None = None


class ChatHeaders(Keyed):
    session_name: Annotated[Name | None, Field(alias="X-Session-Id")] = None
    """Requests with one name share a session, and only what is new in them counts."""
    task: Annotated[Name | None, Field(alias="X-KT-Task")] = None
    """Marks a front end's own request, as for a title. It stays out of sessions and memory."""


class ChatRequest(ToolOffer):
    """Other keys, such as `temperature` and `max_tokens`, are ignored: those are the creature's."""

    model: Name
    messages: Annotated[list[ChatMessage], Field(min_length=1, max_length=_MOST_MESSAGES)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: Annotated[Name | None, BeforeValidator(lambda user: user or None)] = None
    n: int | None = None
    response_format: ResponseFormat | None = None

    @field_validator("n")
    @classmethod
    def _one_answer(cls, n: int | None) -> int | None:
        if n not in (None, 1):
            raise ValueError("a turn has one answer. Send a request for each that you want")
        return n

    async def question(self, headers: ChatHeaders) -> Question:
        said, earlier = _split(self.messages)
        session_name = None if headers.task else headers.session_name
        history = [] if session_name else _history(earlier)
        system = (each.text for each in earlier if each.role in _SYSTEM and each.text.strip())
        client = replace(
            await self.client_options(),
            instructions="\n\n".join(system),
            format=await json_format(self.response_format),
        )
        return Question(
            creature=self.model,
            said=said,
            history=history,
            client=client,
            session_name=session_name,
            user=self.user,
            is_task=bool(headers.task),
            key=headers.key,
        )


def _split(messages: list[ChatMessage]) -> tuple[CallerMessage, list[ChatMessage]]:
    """Returns what is new, which is the user's last words and any results just before them.

    The list is every message but those words. To end in an answer is to ask for more of it, as a
    front end's "continue" button does.
    """
    talk = [message for message in messages if message.role not in _SYSTEM]
    if talk and talk[-1].role == "assistant" and talk[-1].text.strip() and not talk[-1].tool_calls:
        return CallerMessage(_GO_ON), messages
    last = talk.pop() if talk and talk[-1].role == "user" else None
    results = [message.result for message in takewhile(lambda m: m.role == "tool", talk[::-1])]
    said = replace(last.said if last else CallerMessage(""), results=tuple(results[::-1]))
    if said.is_empty:
        raise InvalidRequestError(
            "`messages` must end in a `user` message that is not blank, or in a tool's result"
        )
    return said, [message for message in messages if message is not last]


def _history(messages: list[ChatMessage]) -> list[CallerMessage]:
    """Each result is put with the message that made its call."""
    history: list[CallerMessage] = []
    step, unanswered = 0, set[CallId]()
    for message in messages:
        if message.role != "tool":
            history.append(said := message.said)
            if said.role == "assistant":
                step, unanswered = len(history) - 1, {call.id for call in said.calls}
        elif (result := message.result).call in unanswered:
            unanswered.remove(result.call)
            history[step] = replace(history[step], results=(*history[step].results, result))
        else:
            raise InvalidRequestError(
                f"the result for `{result.call[:100]}` answers no open call. Put the `assistant`"
                " message with that call before it, and give each call one result"
            )
    return history


class ModelView(View):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "kt-gateway"
    description: str


class ModelList(View):
    object: Literal["list"] = "list"
    data: list[ModelView]


class PromptDetails(View):
    cached_tokens: int


class ChatUsage(View):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails


class Answered(View):
    role: Literal["assistant"] = "assistant"
    content: str | None
    """Null if it only calls tools."""
    refusal: None = None
    tool_calls: list[Call] = Field(default=[], exclude_if=lambda calls: not calls)


class Choice(View):
    index: int = 0
    message: Answered
    logprobs: None = None
    finish_reason: FinishReason


class ChatCompletion(View):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[Choice]
    usage: ChatUsage


class DeltaCall(Call):
    index: int


class Delta(View):
    role: Literal["assistant"] | None = Field(default=None, exclude_if=lambda role: role is None)
    content: str | None = Field(default=None, exclude_if=lambda content: content is None)
    tool_calls: list[DeltaCall] = Field(default=[], exclude_if=lambda calls: not calls)


class ChunkChoice(View):
    index: int = 0
    delta: Delta
    finish_reason: FinishReason | None = None


class ChatChunk(View):
    id: str
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: ChatUsage | None = None
