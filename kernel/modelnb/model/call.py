"""One try at a reply, as the trace tells it."""

import time
from dataclasses import asdict

from modelnb.errors import Error
from modelnb.trace import Trace

from .endpoint import Endpoint
from .items import Options, Reply, Usage
from .request import Body, prefill_of


class Call:
    def __init__(self, endpoint: Endpoint, options: Options, trace: Trace | None) -> None:
        self.usage = Usage()
        self._endpoint = endpoint
        self._options = options
        self._trace = trace
        self._started = time.monotonic()

    def record(self, request: Body, reply: Reply, error: BaseException | None = None) -> None:
        """After an error, `reply` is what had arrived."""
        if not self._trace:
            return
        endpoint = self._endpoint
        self._trace.hide(*endpoint.secrets)
        self._trace.add(
            "call",
            _outcome(reply, error),
            time.monotonic() - self._started,
            purpose=self._options.purpose,
            prompt_tokens=self.usage.prompt_tokens,
            completion_tokens=self.usage.completion_tokens,
            provider=endpoint.preset,
            endpoint=endpoint.place,
            left_machine=not (reply.cached or endpoint.on_this_machine),
            request=request,
            prefill=prefill_of(endpoint, self._options),
            reply=reply.text,
            calls=[asdict(call) for call in reply.calls],
            finish_reason=reply.finish_reason,
            error={"code": error.code, "message": error.message} if isinstance(error, Error) else None,
        )


def _outcome(reply: Reply, error: BaseException | None) -> str:
    if error is None:
        return "cached" if reply.cached else "ok"
    return "failed" if isinstance(error, Exception) else "cancelled"
