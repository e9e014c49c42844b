"""A real HTTP server that speaks streamed chat completions. Only the model's words are scripted."""

import json
import os
import re
import select
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import platformdirs

# What each scripted reply reports as its usage.
PROMPT_TOKENS = 10
COMPLETION_TOKENS = 5

# Read at import, before any fixture moves XDG_CACHE_HOME.
REAL_MODELS = platformdirs.user_cache_path("modelnb") / "models"


def use_real_models():
    """Link a test's cache to the user's weights, so that a `real_model` test downloads only once."""
    REAL_MODELS.mkdir(parents=True, exist_ok=True)
    link = Path(platformdirs.user_cache_path("modelnb"), "models")
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(REAL_MODELS)


@dataclass
class Status:
    code: int
    retry_after: object = None
    message: str = "scripted failure"


@dataclass
class Cut:
    """The stream ends with no finish_reason."""

    text: str


@dataclass
class Truncated:
    """The finish_reason is "length"."""

    text: str


@dataclass
class Reasoning:
    thought: str
    text: str


@dataclass
class Call:
    """A streamed tool call, after any text. Arguments that are a string are sent as they are."""

    name: str
    arguments: dict
    text: str = ""


@dataclass
class Empty:
    """The content is null."""


@dataclass
class Hang:
    """Streams its text, then waits until the client disconnects."""

    text: str = ""
    started: threading.Event = field(default_factory=threading.Event)
    disconnected: threading.Event = field(default_factory=threading.Event)


@dataclass
class Raw:
    """Any answer at all."""

    body: str
    content_type: str = "text/event-stream"
    code: int = 200
    headers: dict = field(default_factory=dict)


class ScriptedModel:
    """`requests`, `headers` (names in any case) and `paths` have one entry for each request.

    A reply may be a function, which gets the request's body and returns the reply.
    """

    def __init__(self, replies=()):
        self.replies = list(replies)
        self.requests = []
        self.headers = []
        self.paths = []
        self.seconds_between_words = 0
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.script = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def next_reply(self, path, headers, body):
        with self._lock:
            self.paths.append(path)
            self.headers.append(headers)
            self.requests.append(body)
            reply = self.replies.pop(0) if self.replies else Status(400, message="the script has run out")
        return reply(body) if callable(reply) else reply


def event(delta, finish_reason=None):
    return _data({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _data(fields):
    return f"data: {json.dumps({'id': 'scripted', 'object': 'chat.completion.chunk'} | fields)}\n\n"


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.script.next_reply(self.path, self.headers, self.body)
        try:
            self._answer(reply)
        except ConnectionError:
            if isinstance(reply, Hang):
                reply.started.set()
                reply.disconnected.set()

    def log_message(self, *_):
        pass

    def _answer(self, reply):
        if isinstance(reply, Status):
            headers = {} if reply.retry_after is None else {"Retry-After": reply.retry_after}
            body = json.dumps({"error": {"message": reply.message}})
            reply = Raw(body, "application/json", reply.code, headers)
        if isinstance(reply, Raw):
            self._start(reply)
        else:
            self._start(Raw(event({"role": "assistant", "content": None})))
            self._stream(reply)

    def _start(self, raw):
        self.send_response(raw.code)
        for name, value in ({"Content-Type": raw.content_type} | raw.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self._write(raw.body)

    def _stream(self, reply):
        if isinstance(reply, Reasoning):
            self._words("reasoning_content", reply.thought)
        if not isinstance(reply, Empty):
            self._words("content", reply if isinstance(reply, str) else reply.text)
        if isinstance(reply, Hang):
            self._hang(reply)
        elif isinstance(reply, Call):
            self._call(reply)
        elif not isinstance(reply, Cut):
            self._finish("length" if isinstance(reply, Truncated) else "stop")

    def _words(self, key, text):
        for word in re.findall(r"\s*\S+|\s+", text):
            self._write(event({key: word}))
            if pause := self.server.script.seconds_between_words:
                time.sleep(pause)

    def _call(self, call):
        opening = {"id": f"call_{len(self.server.script.requests)}", "type": "function"}
        self._write(event({"tool_calls": [{"index": 0, **opening, "function": {"name": call.name, "arguments": ""}}]}))
        text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        for piece in re.findall(r"(?s).{1,16}", text):
            self._write(event({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}))
        self._finish("tool_calls")

    def _finish(self, reason):
        self._write(event({}, reason))
        if self.body.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
            self._write(_data({"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}}))
        self._write("data: [DONE]\n\n")

    def _hang(self, reply):
        reply.started.set()
        while not self.server.script.closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0] and not self.connection.recv(1):
                reply.disconnected.set()
                return

    def _write(self, text):
        self.wfile.write(text.encode())
