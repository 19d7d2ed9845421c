"""What the standard `OTEL_*` variables ask for. The SDK reads the rest of them itself."""

import os
from dataclasses import dataclass
from importlib.util import find_spec

from pydantic import TypeAdapter, ValidationError
from yarl import URL

from kt_engine.config.fields import Url
from kt_engine.errors import ConfigError
from kt_engine.util.proxies import proxy_for

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_NEEDED = ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")
_OR_OFF = "or set OTEL_TRACES_EXPORTER=none"


@dataclass(frozen=True, slots=True)
class TracingSettings:
    endpoint: str
    proxy: URL | None
    captures_content: bool


def tracing_settings() -> TracingSettings | None:
    """Returns None if tracing is off. Raises `ConfigError` if it is asked for and cannot work."""
    exporter = _variable("OTEL_TRACES_EXPORTER").lower()
    whole = _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    base = _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    is_off = exporter == "none" or _variable("OTEL_SDK_DISABLED").lower() == "true"
    if is_off or not (exporter or whole or base):
        return None
    if exporter not in ("", "otlp"):
        raise ConfigError(f"OTEL_TRACES_EXPORTER must be `otlp` or `none`, and not `{exporter}`")
    protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
    if (protocol or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")) not in ("", "http/protobuf"):
        raise ConfigError(
            "traces are sent only over HTTP. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf,"
            f" with the collector's port for that (usually 4318), {_OR_OFF}"
        )
    if not all(map(_is_installed, _NEEDED)):
        raise ConfigError(
            "the OTEL_* variables ask for traces. Install kt-gateway with its `otel` extra,"
            f" {_OR_OFF}"
        )
    endpoint = whole or f"{(base or 'http://localhost:4318').rstrip('/')}/v1/traces"
    try:
        TypeAdapter(Url).validate_python(endpoint)
    except ValidationError:
        name = f"OTEL_EXPORTER_OTLP_{'TRACES_' if whole else ''}ENDPOINT"
        raise ConfigError(f"{name} must be an address such as http://localhost:4318") from None
    captures = _variable(_CAPTURE).lower() in ("true", "span_only", "span_and_event")
    return TracingSettings(endpoint, proxy_for(URL(endpoint)), captures)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # A package above it is missing too.
        return False
