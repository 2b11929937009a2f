"""OTLP receivers on loopback, which keep what they are sent as plain dicts."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


class Collector:
    """Set OTEL_EXPORTER_OTLP_ENDPOINT to `url`. It answers with `status`, and waits while `open` is clear.

    `partial` is the number of rejected items and the message of a partial success.
    """

    def __init__(self, status=200):
        self.status = status
        self.partial = None
        self.open = threading.Event()
        self.open.set()
        self.spans = []
        self.logs = []
        self.headers = []
        self.raw = b""
        self._lock = threading.Lock()

    def __enter__(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.headers["content-encoding"] == "gzip":
                    body = gzip.decompress(body)
                collector.open.wait()
                status, answer = collector._answer(self.path, self.headers, body)
                self.send_response(status)
                self.send_header("content-length", str(len(answer)))
                if 300 <= status < 400:
                    self.send_header("location", "/login")
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, headers, body):
        self._receive(path, headers, body)
        if self.partial is None:
            return self.status, b""
        rejected, message = self.partial
        if path.endswith("/v1/traces"):
            response = ExportTraceServiceResponse(partial_success={"rejected_spans": rejected})
        else:
            response = ExportLogsServiceResponse(partial_success={"rejected_log_records": rejected})
        response.partial_success.error_message = message
        return self.status, response.SerializeToString()

    def _receive(self, path, headers, body):
        with self._lock:
            self.raw += body
            self.headers.append({name.lower(): value for name, value in headers.items()})
            if path.endswith("/v1/traces"):
                for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                    self.spans += [_span(s, group) for scope in group.scope_spans for s in scope.spans]
            elif path.endswith("/v1/logs"):
                for group in ExportLogsServiceRequest.FromString(body).resource_logs:
                    self.logs += [_log(r, group) for scope in group.scope_logs for r in scope.log_records]


class GrpcCollector(Collector):
    """The same over gRPC, where a `status` of 400 stands for INVALID_ARGUMENT and 503 for UNAVAILABLE."""

    def __enter__(self):
        import grpc

        errors = {400: grpc.StatusCode.INVALID_ARGUMENT, 503: grpc.StatusCode.UNAVAILABLE}

        def service(name, path):
            def export(body, context):
                status, answer = self._answer(path, dict(context.invocation_metadata()), body)
                return answer if status == 200 else context.abort(errors[status], "not taken")

            methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
            return grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{name}", methods)

        services = [
            service("trace.v1.TraceService", "/v1/traces"),
            service("logs.v1.LogsService", "/v1/logs"),
        ]
        self._server = grpc.server(ThreadPoolExecutor(2), services)
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        return self

    def __exit__(self, *exception):
        self._server.stop(0).wait()


class Loki(Collector):
    """Loki's OTLP endpoint, with its default rules on time. `logs` has only the entries that it stored.

    A stream is a set of index labels. It refuses an entry that is more than half of `max_chunk_age` behind
    its newest. The other entries of the request are stored, and the answer is 400 all the same.
    `errors` are the answers to the next requests, where None lets one through.
    """

    WINDOW, OLDEST = 3600, 7 * 86_400
    LABELS = ("service.name", "service.namespace", "service.instance.id")

    def __init__(self, errors=()):
        super().__init__()
        self.errors = iter(errors)
        self._newest = {}

    def _answer(self, path, headers, body):
        if error := next(self.errors, None):
            return error, b""
        groups = ExportLogsServiceRequest.FromString(body).resource_logs
        logs = [_log(r, group) for group in groups for scope in group.scope_logs for r in scope.log_records]
        status = 204 if logs else 422
        for log in logs:
            stream = tuple(map(log["resource"].get, self.LABELS))
            newest = self._newest.get(stream, 0)
            if log["time"] < max(newest - self.WINDOW, time.time() - self.OLDEST):
                status = 400
            else:
                self._newest[stream] = max(newest, log["time"])
                self.logs.append(log)
        return status, b""


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    return kind and getattr(value, kind)


def _common(item, group):
    return {
        "trace_id": item.trace_id.hex(),
        "span_id": item.span_id.hex(),
        "attributes": {pair.key: _value(pair.value) for pair in item.attributes},
        "resource": {pair.key: _value(pair.value) for pair in group.resource.attributes},
    }


def _span(span, group):
    return _common(span, group) | {
        "name": span.name,
        "parent_span_id": span.parent_span_id.hex() or None,
        "kind": span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
        "failed": span.status.code == span.status.STATUS_CODE_ERROR,
        "start": span.start_time_unix_nano / 1e9,
        "end": span.end_time_unix_nano / 1e9,
    }


def _log(log, group):
    return _common(log, group) | {
        "name": log.event_name,
        "body": _value(log.body),
        "severity": log.severity_text,
        "time": log.time_unix_nano / 1e9,
    }
