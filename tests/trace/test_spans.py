import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripted import ScriptedModel, Status
from support import wait_until


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def bodies(isolated_user, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies = []
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.bodies
        server.shutdown()


def spans_in(bodies):
    resources = [each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans]
    return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


def test_spans_carry_counts_and_no_words(bodies, start, ask):
    trace = start()
    with ScriptedModel([Status(500, message="canary"), "canary"]) as server:
        ask(server, trace, "canary")
    trace.add("step", "KeyError: canary", 0.1, code="canary")
    trace.close("answered")
    trace.add("proof", "reproduced")
    wait_until(lambda: len(spans_in(bodies)) == 5)
    failed, call, step, turn, proof = spans = spans_in(bodies)
    assert [span.name for span in spans] == ["chat m", "chat m", "execute_tool step", "invoke_agent modelnb", "proof"]
    assert {span.parent_span_id for span in (failed, call, step, proof)} == {turn.span_id}
    assert {each.key: each.value.int_value for each in call.attributes}["gen_ai.usage.input_tokens"] == 10
    assert failed.status.code == failed.status.STATUS_CODE_ERROR
    assert not any(word in b"".join(bodies) for word in (b"canary", b"Why?", b"project"))


def test_a_missing_extra_is_named_only_when_spans_are_wanted(bodies, start, ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    with ScriptedModel(["fine"]) as server:
        notice, *_, reply = ask(server, start())
    assert ".[otel]" in notice.text and reply.text == "fine"
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    assert start().take_notes() == []


def test_grpc_is_refused_with_its_fix(bodies, start, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert "http/protobuf" in start().take_notes()[0]
