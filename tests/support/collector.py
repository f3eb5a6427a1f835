"""An OTLP/HTTP collector on loopback that takes only what the opentelemetry-proto types can read."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def hex_ids_to_base64(fields):
    """OTLP's JSON differs from protobuf's in this alone."""
    ids = {"traceId", "spanId", "parentSpanId"} & fields.keys()
    return fields | {key: base64.b64encode(bytes.fromhex(fields[key])).decode() for key in ids}


def parse(content_type, body):
    if content_type == "application/x-protobuf":
        return ExportTraceServiceRequest.FromString(body)
    assert content_type == "application/json"
    return json_format.ParseDict(json.loads(body, object_hook=hex_ids_to_base64), ExportTraceServiceRequest())


def attributes_of(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body, collector = self.rfile.read(int(self.headers["Content-Length"])), self.server
        collector.requests.append((self.path, self.headers))
        collector.answers.wait()
        status = collector.statuses.pop(0) if collector.statuses else 200
        for group in parse(self.headers["Content-Type"], body).resource_spans if status == 200 else []:
            collector.spans += [(attributes_of(group.resource), span) for span in group.scope_spans[0].spans]
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


class Collector(ThreadingHTTPServer):
    """`spans` holds (resource attributes, span). It answers while `answers` is set, `statuses` first."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://localhost:{self.server_port}"
        self.spans, self.requests, self.statuses, self.answers = [], [], [], threading.Event()
        self.answers.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.answers.set()
        self.shutdown()
        self.server_close()
