"""Ending a child process together with its parent."""

import os
import threading
from collections.abc import Callable


def when_closed(pipe: int, action: Callable[[], object]) -> None:
    """Call `action` on a thread of its own as soon as the parent closes its end of `pipe`.

    The pipe closes however the parent ends, even by SIGKILL. PDEATHSIG would also fire when only a thread of it ends.
    """

    def watch() -> None:
        os.read(pipe, 1)
        action()

    threading.Thread(target=watch, name="lifeline", daemon=True).start()
