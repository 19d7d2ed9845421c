"""A model that needs no network: it repeats what it was told, or says its lines in turn."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from kt_engine.models.messages import AssistantMessage, UserMessage
from kt_engine.models.model import Completion, Delta, Model, ModelRequest, TextChunk
from kt_engine.models.settings import ModelSettings


@dataclass(frozen=True, slots=True)
class Echo:
    lines: Sequence[str] = ()

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        said = next((m.text for m in reversed(request.messages) if isinstance(m, UserMessage)), "")
        chunks = ["You said: ", said[: len(said) // 2], said[len(said) // 2 :]]
        if self.lines:
            spoken = sum(isinstance(message, AssistantMessage) for message in request.messages)
            chunks = [self.lines[spoken % len(self.lines)]]
        for chunk in filter(None, chunks):
            yield TextChunk(chunk)
        yield Completion(AssistantMessage("".join(chunks)), "echo")

    async def close(self) -> None:
        pass


def connect(settings: ModelSettings) -> Model:
    return Echo(settings.lines)
