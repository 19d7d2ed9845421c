"""The `codex` and `copilot` providers: OpenAI's APIs, called with the user's sign-in."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic import SecretStr

from kt_engine.models.exchange import Json
from kt_engine.models.model import Fault, Model, ModelError
from kt_engine.models.openai import OpenAIModel
from kt_engine.models.openai.chat import ChatExchange
from kt_engine.models.openai.responses import ResponsesExchange
from kt_engine.models.remote import RemoteModel
from kt_engine.models.settings import ModelSettings
from kt_engine.runtime.subscriptions import SERVICES, logins
from kt_engine.runtime.subscriptions.service import Login


class SubscriptionModel(RemoteModel):
    def __init__(self, settings: ModelSettings) -> None:
        self._service = SERVICES[settings.provider]()
        api = settings.api or self._service.api
        at_home = settings.model_copy(update={"base_url": self._service.home})
        super().__init__(at_home, ChatExchange if api == "chat" else ResponsesExchange)

    async def events(self, path: str, body: Json) -> AsyncGenerator[list[Json], None]:
        """A token can be withdrawn before its time, so one that is rejected is refreshed once."""
        login = None
        for may_refresh in (True, False):
            login = await logins.current(self._settings.provider, rejected=login)
            client = self._client(login, body)
            try:
                async with aclosing(client.events(path, self._service.fitted(body))) as arrivals:
                    async for events in arrivals:
                        may_refresh = False
                        yield events
                return
            except ModelError as error:
                if not (may_refresh and error.fault is Fault.AUTH):
                    raise
            finally:
                await client.close()

    async def close(self) -> None:
        """Nothing to do: each call closes its own connection."""

    def _client(self, login: Login, body: Json) -> OpenAIModel:
        own = {name: SecretStr(text) for name, text in self._service.headers(login, body).items()}
        signed_in = {
            "base_url": login.base_url,
            "api_key": SecretStr(login.access_token),
            "headers": own | self._settings.headers,
        }
        return OpenAIModel(self._settings.model_copy(update=signed_in))


def connect(settings: ModelSettings) -> Model:
    return SubscriptionModel(settings)
