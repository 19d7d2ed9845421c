"""The `openai` provider: OpenAI itself, and every server that speaks one of its APIs."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import anyio
import openai
from pydantic_core import to_json

from kt_engine.models import remote
from kt_engine.models.exchange import Json
from kt_engine.models.faults import disconnected
from kt_engine.models.keys import api_key
from kt_engine.models.model import Model
from kt_engine.models.openai.chat import ChatExchange
from kt_engine.models.openai.responses import ResponsesExchange
from kt_engine.models.settings import ModelSettings
from kt_engine.models.sse import events_in

HOME = "https://api.openai.com/v1"

_Stream = openai.AsyncStream[object]

anyio.get_available_backends()  # Loads them now, or the SDK would during the first call.


class OpenAIModel(remote.RemoteModel):
    def __init__(self, settings: ModelSettings) -> None:
        api = settings.api or ("chat" if settings.base_url else "responses")
        super().__init__(settings, ChatExchange if api == "chat" else ResponsesExchange)
        key = api_key(settings)
        self._headers = remote.headers(settings, key, openai.omit)
        http = openai.DefaultAioHttpClient(**remote.connection(settings.base_url or HOME))
        self._client = openai.AsyncOpenAI(
            api_key=key or "unused",
            base_url=settings.base_url or HOME,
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
        except openai.APIStatusError as error:
            raise remote.refusal(error.body, error.status_code, error.response.headers) from None
        except openai.APIConnectionError as error:
            raise disconnected(error) from None

    async def close(self) -> None:
        await self._client.close()


def connect(settings: ModelSettings) -> Model:
    return OpenAIModel(settings)
