"""The tries at one reply: what has arrived in the current one, what all have used, and their events in the trace."""

import time
from dataclasses import asdict

from modelnb.errors import Error
from modelnb.trace import Trace

from .draft import Draft
from .endpoint import Endpoint
from .items import Options, Reply, Usage
from .request import Body, prefill_of

MOST_TRIES = 4


class Attempts:
    def __init__(self, endpoint: Endpoint, options: Options, trace: Trace | None) -> None:
        self.count = 0
        self.prefill = prefill_of(endpoint, options)
        self.draft = Draft(self.prefill)
        self._endpoint = endpoint
        self._purpose = options.purpose
        self._trace = trace
        self._earlier = Usage()
        self._request: Body = {}
        self._started: float | None = None

    @property
    def usage(self) -> Usage:
        return self._earlier + self.draft.usage + Usage(calls=self.count)

    def begin(self, request: Body) -> None:
        """Note that `request` is being sent. It starts a new try, unless the current one has not ended."""
        self._request = request
        if self._started is None:
            self.count += 1
            self._earlier += self.draft.usage
            self.draft = Draft(self.prefill)
            self._started = time.monotonic()

    def end(self, reply: Reply, error: BaseException | None = None) -> None:
        """End the current try, if there is one, and trace it. After an error, `reply` is what had arrived."""
        started, self._started = self._started, None
        if started is None or not self._trace:
            return
        endpoint = self._endpoint
        self._trace.hide(endpoint.key)
        self._trace.add(
            "call",
            _outcome(reply, error),
            time.monotonic() - started,
            purpose=self._purpose,
            prompt_tokens=self.draft.usage.prompt_tokens,
            completion_tokens=self.draft.usage.completion_tokens,
            provider=endpoint.preset,
            endpoint=endpoint.place,
            left_machine=not (reply.cached or endpoint.on_this_machine),
            request=self._request,
            prefill=self.prefill,
            reply=reply.text,
            calls=[asdict(call) for call in reply.calls],
            finish_reason=reply.finish_reason,
            error={"code": error.code, "message": error.message} if isinstance(error, Error) else None,
        )


def _outcome(reply: Reply, error: BaseException | None) -> str:
    if error is None:
        return "cached" if reply.cached else "ok"
    return "failed" if isinstance(error, Exception) else "cancelled"
