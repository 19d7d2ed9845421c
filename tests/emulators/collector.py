"""An OpenTelemetry collector, which decodes OTLP's real protobuf."""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.emulators.server import Server

PROTOBUF = "application/x-protobuf"


@dataclass
class Span:
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    start: float
    end: float
    attributes: dict
    failed: bool
    resource: dict


class Collector(Server):
    def __init__(self):
        super().__init__()
        self.spans = []
        self.bodies = b""
        self.headers = {}
        self.answers = asyncio.Event()
        """Clear it, and requests hang."""
        self.answers.set()
        self.app.router.add_post("/v1/traces", self._export)

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def outline(self, parent=b""):
        """The spans under a parent in order of time, as names or (name, children)."""
        children = sorted((s for s in self.spans if s.parent == parent), key=lambda s: s.start)
        return [(s.name, below) if (below := self.outline(s.id)) else s.name for s in children]

    def orphans(self):
        known = {(span.trace, span.id) for span in self.spans}
        return [s.name for s in self.spans if s.parent and (s.trace, s.parent) not in known]

    async def _export(self, request):
        self.headers, body = request.headers, await request.read()
        await self.answers.wait()
        if request.content_type != PROTOBUF:
            self.violations.append(f"a body of type {request.content_type}")
        self.bodies += body
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                self._take(span, _values(batch.resource.attributes))
        return web.Response(content_type=PROTOBUF)

    def _take(self, span, resource):
        ids = span.trace_id, span.span_id, span.parent_span_id
        start, end = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
        if (len(span.trace_id), len(span.span_id)) != (16, 8) or not 0 < start <= end:
            self.violations.append(f"{span.name} is malformed")
        if any(known.id == span.span_id for known in self.spans):
            self.violations.append(f"{span.name} came twice")
        failed = span.status.code == span.status.STATUS_CODE_ERROR
        attributes = _values(span.attributes)
        self.spans.append(Span(span.name, *ids, start, end, attributes, failed, resource))


def _values(attributes):
    return {pair.key: _value(pair.value) for pair in attributes}


def _value(value):
    held = getattr(value, kind := value.WhichOneof("value"))
    return [_value(each) for each in held.values] if kind == "array_value" else held
