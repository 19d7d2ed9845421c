"""The `anthropic` provider: Anthropic itself, and servers that speak its Messages API."""

from collections.abc import AsyncGenerator

import anthropic
from pydantic_core import to_json

from kt_engine.models import remote
from kt_engine.models.anthropic.messages import MessagesExchange
from kt_engine.models.exchange import Json
from kt_engine.models.faults import disconnected
from kt_engine.models.keys import api_key
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings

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

    async def events(self, path: str, body: Json) -> AsyncGenerator[Json, None]:
        try:
            async with await self._client.post(
                path,
                content=to_json(body),  # the SDK's own encoder walks every value in Python
                options={"headers": self._headers},
                cast_to=object,
                stream=True,
                stream_cls=_Stream,
            ) as stream:
                event = None
                async for event in stream:
                    if isinstance(event, dict):
                        yield event
                if event is None:
                    remote.require_stream(stream.response.headers)
        except anthropic.APIStatusError as error:
            status = None if error.status_code == 200 else error.status_code  # 200: mid-stream
            raise remote.refusal(error.body, status, error.response.headers) from None
        except anthropic.APIError as error:
            raise disconnected(error) from None

    async def close(self) -> None:
        await self._client.close()


def connect(settings: ModelSettings) -> Model:
    return AnthropicModel(settings)
