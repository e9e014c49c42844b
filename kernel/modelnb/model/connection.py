"""Requests to one endpoint through the openai library. Importing this module is slow."""

import contextlib
import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from modelnb.errors import UnavailableError

from . import failures
from .chunks import Chunk, read_chunk
from .endpoint import Endpoint
from .request import Body

# Each token comes in about 300 bytes of JSON, and a model may reason for 100,000 tokens.
MOST_BYTES = 64 * 2**20
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "modelnb"}


class Connection:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        # The body of the latest request, for the trace.
        self.sent: Body = {}
        self._asks_for_usage = True
        try:
            self._client = self._build_client()
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise UnavailableError(
                "model-unreachable",
                f"Can't set up a connection to {endpoint.place} ({type(error).__name__}). "
                "Check the URL, and the variables HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
            ) from None

    async def complete(self, body: Body) -> AsyncGenerator[Chunk, None]:
        """One streamed completion. Whatever goes wrong is raised as a Failure."""
        finished = False
        try:
            async with await self._open(body) as stream, contextlib.aclosing(self._read(stream)) as events:
                async for event in events:
                    chunk = read_chunk(event)
                    finished = finished or bool(chunk.finish_reason)
                    yield chunk
        except (openai.APIError, httpx2.RequestError, OSError, ValueError, RecursionError) as error:
            # After the finish_reason only the usage can be lost, which is not worth a second request.
            if not finished:
                raise self._explain(error) from None

    async def aclose(self) -> None:
        await self._client.close()

    def _build_client(self) -> openai.AsyncOpenAI:
        url = urlsplit(self._endpoint.url)
        http = httpx2.AsyncClient(
            verify=_tls_context(url.scheme),
            trust_env=not self._endpoint.on_this_machine,
            follow_redirects=False,
            # llama.cpp silently drops a connection after a stream, which would fail the next request.
            limits=httpx2.Limits(max_keepalive_connections=0 if self._endpoint.embedded else 1),
            event_hooks={"request": [self._set_headers], "response": [self._limit_size]},
        )
        return openai.AsyncOpenAI(
            # Without a key the library would take OPENAI_API_KEY. The real one is set in _set_headers.
            api_key="unused",
            base_url=self._endpoint.place,
            default_query=dict(parse_qsl(url.query)),
            timeout=httpx2.Timeout(self._timeout, connect=min(self._timeout, 10.0)),
            max_retries=0,
            http_client=http,
        )

    async def _set_headers(self, request: httpx2.Request) -> None:
        """The library adds headers from OPENAI_* variables. Only OpenAI's preset may carry those."""
        if self._endpoint.preset != "openai":
            for name in set(request.headers) - {"host", "content-length"}:
                del request.headers[name]
            request.headers.update(_HEADERS)
        if self._endpoint.key:
            request.headers["Authorization"] = f"Bearer {self._endpoint.key}"

    async def _limit_size(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _LimitedStream(response.stream, self._endpoint)

    async def _open(self, body: Body) -> openai.AsyncStream[object]:
        if self._asks_for_usage:
            try:
                return await self._post(body | {"stream_options": {"include_usage": True}})
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not any(word in str(error.body) for word in ("stream_options", "include_usage")):
                    raise
                self._asks_for_usage = False
        return await self._post(body)

    async def _post(self, body: Body) -> openai.AsyncStream[object]:
        self.sent = body | {"stream": True}
        # Plain JSON: `chat.completions` would import more and build models that fit only OpenAI's answers.
        return await self._client.post(
            "/chat/completions",
            body=self.sent,
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )

    async def _read(self, stream: openai.AsyncStream[object]) -> AsyncGenerator[object, None]:
        if "event-stream" in stream.response.headers.get("content-type", "").lower():
            async for event in stream:
                yield event
        else:
            events = _events_in(await stream.response.aread())
            if not events:
                raise failures.not_a_completion(self._endpoint)
            for event in events:
                yield event

    def _explain(self, error: Exception) -> failures.Failure:
        if isinstance(error, openai.APIStatusError):
            retry_after = error.response.headers.get("retry-after")
            return failures.refused(self._endpoint, error.status_code, error.body, retry_after)
        cause = error.__cause__ if isinstance(error, openai.APIConnectionError) and error.__cause__ else error
        if isinstance(cause, httpx2.ReadTimeout):
            return failures.silent(self._endpoint, self._timeout)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return failures.unreachable(self._endpoint, cause)
        if isinstance(cause, openai.APIError):
            return failures.reported(self._endpoint, cause.body)
        return failures.cut_short(self._endpoint)


class _LimitedStream(httpx2.AsyncByteStream):
    """Bounds what the library would hold in memory: an error page, or a line that never ends."""

    def __init__(self, stream: httpx2.AsyncByteStream, endpoint: Endpoint) -> None:
        self._stream = stream
        self._endpoint = endpoint

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            size += len(block)
            if size > MOST_BYTES:
                await self.aclose()
                raise failures.endless(self._endpoint)
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()


def _events_in(body: bytes) -> list[Any]:
    """An answer that is not marked as a stream: a whole completion, or a stream all the same."""
    if lines := [line[5:] for line in body.splitlines() if line.startswith(b"data:")]:
        return [json.loads(line) for line in lines if line.strip() != b"[DONE]"]
    try:
        whole = json.loads(body)
    except ValueError:
        return []
    match whole:
        case {"choices": [dict() as choice, *_]}:
            # JSON that parses is complete, whether or not it says so.
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
            return [whole]
        case {"error": error} if error:
            return [whole]
    return []


def _tls_context(scheme: str) -> ssl.SSLContext:
    """Plain HTTP need not spend time loading certificates. An empty context trusts nobody."""
    return httpx2.create_ssl_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
