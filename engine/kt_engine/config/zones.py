"""Time zones, as people name them."""

from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import PlainValidator

from kt_engine.config.hints import nearest


def parse_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value).strip())
    except (LookupError, ValueError, OSError):
        hint = nearest(str(value), available_timezones())
        example = "Write one such as Europe/Berlin."
        raise ValueError(f"unknown time zone. {hint if hint.endswith('?') else example}") from None


Zone = Annotated[ZoneInfo, PlainValidator(parse_zone)]
