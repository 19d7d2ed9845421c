"""Hands spans to the OpenTelemetry SDK, which sends them in batches from a thread of its own."""

import threading
from collections.abc import Iterable
from importlib.metadata import version

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from kt_gateway.app.tracing.settings import TracingSettings
from kt_gateway.app.tracing.spans import TraceSpan

_NAME = "kt-gateway"
_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)


class _GivenIds(IdGenerator):
    """The SDK asks this for the ids of the span that is being made."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Exporter:
    """Its provider is not made the global one, or other libraries would add traces of their own."""

    def __init__(self, settings: TracingSettings) -> None:
        http = requests.Session()
        http.trust_env = False  # It would read the proxy variables by another rule than ours.
        http.proxies = {"all": str(settings.proxy)} if settings.proxy else {}
        ours = Resource.create({"service.name": _NAME, "service.version": version(_NAME)})
        self._ids = _GivenIds()
        self._provider = TracerProvider(
            resource=ours.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        otlp = OTLPSpanExporter(settings.endpoint, session=http)
        self._provider.add_span_processor(BatchSpanProcessor(otlp))
        self._tracer = self._provider.get_tracer(_NAME, version(_NAME))

    def is_sampled(self, trace_id: int) -> bool:
        """The standard samplers go by the id alone, so all nodes keep the same traces."""
        result = self._provider.sampler.should_sample(Context(), trace_id, "")
        return result.decision is Decision.RECORD_AND_SAMPLE

    def export(self, trace_id: int, spans: Iterable[TraceSpan]) -> None:
        for span in spans:
            self._ids.trace_id, self._ids.span_id, context = trace_id, span.id, Context()
            if span.parent:
                parent = trace.SpanContext(trace_id, span.parent, False, _SAMPLED)
                context = trace.set_span_in_context(trace.NonRecordingSpan(parent), context)
            kind, start = trace.SpanKind[span.kind], int(span.start * 1e9)
            made = self._tracer.start_span(span.name, context, kind, span.attributes, None, start)
            if span.error:
                made.set_attribute("error.type", span.error)
                made.set_status(trace.StatusCode.ERROR)
            made.end(max(int(span.end * 1e9), start))  # The clocks of two nodes may differ.

    def close(self, seconds: float) -> None:
        """Blocks while the rest is sent, but no longer than this. The SDK would wait for 30 s."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(seconds)
