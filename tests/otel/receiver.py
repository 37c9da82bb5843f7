"""A loopback OTLP/HTTP receiver, which decodes what it gets with the official protobuf definitions."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Receiver(ThreadingHTTPServer):
    """`answers` are the (status, headers, body) of the next requests. After those, it accepts everything."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.answers = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def spans(self):
        return [
            span for request in self.requests for span in spans_of(ExportTraceServiceRequest.FromString(request.body))
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self._answer(*(self.server.answers.pop(0) if self.server.answers else (200, PROTOBUF, b"")))

    def do_GET(self):
        self._answer(200, {}, b"")

    def _answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Span(dict):
    """A span's attributes. The rest of it is in `raw`."""

    def __init__(self, raw, resource):
        super().__init__(plain(raw.attributes))
        self.raw, self.name, self.resource = raw, raw.name, resource
        self.address = (raw.trace_id, raw.span_id)
        self.parent = (raw.trace_id, raw.parent_span_id) if raw.parent_span_id else None
        self.links = {(link.trace_id, link.span_id): plain(link.attributes)["hansard.link"] for link in raw.links}
        self.events = [(event.name, *plain(event.attributes).values()) for event in raw.events]
        self.failed = raw.status.code == raw.status.STATUS_CODE_ERROR


def spans_of(request):
    for group in request.resource_spans:
        resource = plain(group.resource.attributes)
        yield from (Span(span, resource) for scope in group.scope_spans for span in scope.spans)


def plain(attributes):
    return {pair.key: _value(pair.value) for pair in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)
