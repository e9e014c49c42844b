"""Requests to one endpoint through the openai library, which also retries them. Importing this module is slow."""

import contextlib
import json
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from modelnb.errors import UnavailableError

from . import failures
from .attempts import MOST_TRIES, Attempts
from .draft import read_chunk
from .endpoint import Endpoint
from .failures import Failure
from .request import Body

# Each token comes in about 300 bytes of JSON, and a model may reason for 100,000 tokens.
MOST_BYTES = 64 * 2**20
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "modelnb"}

# Called with what went wrong, and the seconds that the library is about to wait.
OnRetry = Callable[[Failure, float], Awaitable[None]]


class Connection:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._asks_for_usage = True
        try:
            self._http = _HttpClient(endpoint, timeout)
            self._client = openai.AsyncOpenAI(
                # Without a key the library would take OPENAI_API_KEY. The real one is set by _HttpClient.
                api_key="unused",
                base_url=endpoint.place,
                default_query=dict(parse_qsl(urlsplit(endpoint.url).query)),
                timeout=httpx2.Timeout(timeout, connect=min(timeout, 10.0)),
                http_client=self._http,
                on_retry=lambda event: self._on_retry(self._http.failure, event.planned_delay),
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise UnavailableError(
                "model-unreachable",
                f"Can't set up a connection to {endpoint.place} ({type(error).__name__}). "
                "Check the URL, and the variables HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
            ) from None

    async def complete(self, body: Body, attempts: Attempts, on_retry: OnRetry) -> AsyncGenerator[str, None]:
        """Stream one completion into `attempts.draft`, and yield each chunk's text. Raises only Failure."""
        self._on_retry: OnRetry = on_retry
        try:
            async with await self._open(body, attempts) as stream, contextlib.aclosing(self._read(stream)) as events:
                async for event in events:
                    chunk, draft = read_chunk(event), attempts.draft
                    draft.usage = chunk.usage or draft.usage
                    if chunk.error:
                        raise failures.reported(self._endpoint, chunk.error)
                    yield draft.add(chunk)
                    if draft.full:
                        break
        except (openai.APIError, httpx2.RequestError, OSError, ValueError, RecursionError) as error:
            # After the finish_reason only the usage can be lost, which is not worth a second request.
            if attempts.draft.reason is None:
                raise self._http.explain(error) from None
        if attempts.draft.reason is None:
            raise failures.cut_short(self._endpoint)

    async def aclose(self) -> None:
        await self._client.close()

    async def _open(self, body: Body, attempts: Attempts) -> openai.AsyncStream[object]:
        if self._asks_for_usage:
            try:
                return await self._post(body | {"stream_options": {"include_usage": True}}, attempts)
            except Failure as failure:
                if not any(word in failure.details for word in ("stream_options", "include_usage")):
                    raise
                self._asks_for_usage = False
        return await self._post(body, attempts)

    async def _post(self, body: Body, attempts: Attempts) -> openai.AsyncStream[object]:
        body = body | {"stream": True}
        attempts.begin(body)
        self._http.before_send = lambda: attempts.begin(body)
        try:
            # Plain JSON: `chat.completions` would import more and build models that fit only OpenAI's answers.
            return await self._client.post(
                "/chat/completions",
                body=body,
                options={"max_retries": MOST_TRIES - attempts.count},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
        except (openai.APIStatusError, openai.APIConnectionError):
            # The library has used up the tries, or the server has asked for too long a wait.
            self._http.failure.transient = False
            raise self._http.failure from None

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


class _HttpClient(httpx2.AsyncClient):
    """Sends each of the library's tries, and keeps in `failure` why the last one failed."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        # Plain HTTP need not spend time loading certificates. An empty context trusts nobody.
        is_secure = urlsplit(endpoint.url).scheme == "https"
        super().__init__(
            verify=httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=not endpoint.on_this_machine,
            follow_redirects=False,
            # llama.cpp silently drops a connection after a stream, which would fail the next request.
            limits=httpx2.Limits(max_keepalive_connections=0 if endpoint.embedded else 1),
        )
        self.before_send: Callable[[], None] = lambda: None
        self.failure = failures.cut_short(endpoint)
        self._endpoint = endpoint
        self._seconds = timeout

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        self.before_send()
        self._set_headers(request)
        try:
            response = await super().send(request, **options)
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _LimitedStream(response.stream, self._endpoint)
            if not response.is_success:
                await response.aread()
                retry_after = response.headers.get("retry-after", "")
                self._note(failures.refused(self._endpoint, response.status_code, response.text, retry_after))
        except httpx2.RequestError as error:
            self._note(self.explain(error))
            raise
        return response

    def explain(self, error: BaseException) -> Failure:
        if isinstance(error, openai.APIConnectionError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, httpx2.ReadTimeout):
            return failures.silent(self._endpoint, self._seconds)
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return failures.unreachable(self._endpoint, error)
        if isinstance(error, openai.APIError):
            return failures.reported(self._endpoint, error.body)
        return failures.cut_short(self._endpoint)

    def _note(self, failure: Failure) -> None:
        """Keep the failure, and raise it past the library if sending the same request again can't help.

        The library would wait out a silence again, and it can't restart an embedded model that has died.
        """
        self.failure = failure
        if not failure.transient or self._endpoint.embedded:
            raise failure

    def _set_headers(self, request: httpx2.Request) -> None:
        """Send only this endpoint's key. The library always adds OPENAI_* variables, which are for OpenAI alone."""
        if self._endpoint.preset != "openai":
            for name in set(request.headers) - {"host", "content-length"}:
                del request.headers[name]
            request.headers.update(_HEADERS)
        if self._endpoint.key:
            request.headers["Authorization"] = f"Bearer {self._endpoint.key}"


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
    """Return the events of an answer that is not marked as a stream: a whole completion, or a stream all the same."""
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
