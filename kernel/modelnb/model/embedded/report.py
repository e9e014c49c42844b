"""The child's messages to its parent: one JSON object a line."""

import json
import os
import time


class Report:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._last_progress = 0.0

    def send(self, **fields: object) -> None:
        os.write(self._descriptor, json.dumps(fields).encode() + b"\n")

    def notice(self, text: str) -> None:
        self.send(notice=text)

    def progress(self, label: str, done: int, total: int) -> None:
        if done in (0, total) or time.monotonic() - self._last_progress > 0.2:
            self._last_progress = time.monotonic()
            self.send(progress=[label, done, total])
