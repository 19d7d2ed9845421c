"""`transcription:`, `speech:` and `images:`."""

from kt_engine.config.fields import Duration, Secret, Section, Url
from kt_engine.models.metering import Tariff
from kt_gateway.config.budgets import Dollars


class Endpoint(Section):
    model: str
    """The endpoint's id for the model."""
    base_url: Url = "https://api.openai.com/v1"
    """A server with OpenAI's API."""
    api_key: Secret | None = None
    """Its key. `OPENAI_API_KEY` is used only if you name it here."""
    price: Dollars | None = None
    timeout: Duration = 180
    """How long one call may take."""

    @property
    def tariff(self) -> Tariff:
        return Tariff(self.model, self.base_url, self.price)


class Transcription(Endpoint):
    price: Dollars | None = None
    """US dollars per minute. `0` is free. Default: the listed one."""
    language: str | None = None
    """A code such as `de`. Default: detected."""


class Speech(Endpoint):
    price: Dollars | None = None
    """US dollars per million characters. `0` is free. Default: the listed one."""
    timeout: Duration = 60
    """How long one call may take. That chat's next reply waits for it."""
    voice: str = "alloy"
    """The endpoint's name for the voice."""


class Images(Endpoint):
    price: Dollars | None = None
    """US dollars per picture. `0` is free. Default: the listed one."""
    size: str | None = None
    """Such as `1024x1024`. Default: the server's."""
    quality: str | None = None
    """Such as `low` or `high`. Default: the server's."""
