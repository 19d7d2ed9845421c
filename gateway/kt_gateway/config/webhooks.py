"""`webhooks:`."""

from pydantic import NonNegativeInt

from kt_gateway.config.runs import RunSettings


class WebhookSettings(RunSettings):
    max_concurrent: NonNegativeInt = 4
