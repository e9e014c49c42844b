"""The command line. A command's module is imported only when it runs, so that `--help` is fast."""

import atexit
import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from modelnb.errors import Error, refuse_windows, refused_by_system

from .arguments import SERVERS, parse
from .printing import fail

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # The collection at exit would take a fifth of a second once the model's client is loaded.
    atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = parse(words)
        refuse_windows()
        # An agent's time limit ends `turn` with SIGTERM, and its step must go on.
        keeps_sigterm = arguments.command in (*SERVERS, "turn")
        with contextlib.nullcontext() if keeps_sigterm else _sigterm_as_interrupt():
            code: int = importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return code
    except Error as error:
        return fail(error, as_json="--json" in words)
    except BrokenPipeError:
        # The reader has gone, as after `| head`; the interpreter would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return fail(refused_by_system(error), as_json="--json" in words)
    except BaseException as error:
        if not _is_interruption(error):
            raise
        fail(Error("interrupted", "Interrupted."), as_json="--json" in words)
        return INTERRUPTED


def _is_interruption(error: BaseException) -> bool:
    """This imports nothing, since the interrupt may have left a package half imported."""
    # Python 3.11 wraps an interrupt that comes while a class is being made.
    if isinstance(error, KeyboardInterrupt) or isinstance(error.__cause__, KeyboardInterrupt):
        return True
    return isinstance(error, getattr(sys.modules.get("asyncio"), "CancelledError", ()))


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Make SIGTERM save the work as Ctrl-C does. A second one ends the command at once."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.raise_signal(signal.SIGINT)
        else:
            # A script's `&` makes SIGINT ignored, and asyncio then installs no handler for it.
            from modelnb.waiting import interrupt_main

            interrupt_main()

    with contextlib.ExitStack() as stack:
        # Only the main thread may set a handler.
        with contextlib.suppress(ValueError):
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt))
        yield
