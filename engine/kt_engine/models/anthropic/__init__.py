"""The `anthropic` provider: Anthropic itself, and servers that speak its Messages API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anthropic
from pydantic_core import to_json

from kt_engine.models import remote
from kt_engine.models.anthropic.messages import MessagesExchange
from kt_engine.models.exchange import Json
from kt_engine.models.faults import disconnected
from kt_engine.models.keys import api_key
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.models.sse import events_in

HOME = "https://api.anthropic.com"

_Stream = anthropic.AsyncStream[object]


class AnthropicModel(remote.RemoteModel):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings, MessagesExchange)
        key = api_key(settings)
        self._headers = remote.headers(settings, key, anthropic.omit)
        http = anthropic.DefaultAioHttpClient(**remote.connection(settings.base_url or HOME))
        self._client = anthropic.AsyncAnthropic(
            api_key=key or "unused",
            # People write it as they do for OpenAI, but here the version is part of the path.
            base_url=(settings.base_url or HOME).rstrip("/").removesuffix("/v1"),
            max_retries=0,
            timeout=remote.timeout(settings),
            http_client=http,
        )

    async def events(self, path: str, body: Json) -> AsyncGenerator[list[Json], None]:
        try:
            stream = await self._client.post(
                path,
                content=to_json(body),  # the SDK's own encoder walks every value in Python
                options={"headers": self._headers},
                cast_to=object,
                stream=True,
                stream_cls=_Stream,
            )
            async with stream, aclosing(events_in(stream.response)) as arrivals:
                async for events in arrivals:
                    yield events
        except anthropic.APIStatusError as error:
            raise remote.refusal(error.body, error.status_code, error.response.headers) from None
        except anthropic.APIError as error:
            raise disconnected(error) from None

    async def close(self) -> None:
        await self._client.close()


def connect(settings: ModelSettings) -> Model:
    return AnthropicModel(settings)
