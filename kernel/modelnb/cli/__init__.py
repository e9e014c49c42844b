"""The command line. A command's module is imported only when it runs, so that `--help` is fast."""

import importlib
import os
import sys
from collections.abc import Sequence

from modelnb.errors import Error, refuse_windows, refused_by_system

from .arguments import parse
from .printing import fail

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = parse(words)
        refuse_windows()
        code: int = importlib.import_module(f"{__name__}.{arguments.command}").run(arguments)
        sys.stdout.flush()
        return code
    except Error as error:
        return fail(error, as_json="--json" in words)
    except KeyboardInterrupt:
        fail(Error("interrupted", "Interrupted."), as_json="--json" in words)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as after `| head`; the interpreter would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return fail(refused_by_system(error), as_json="--json" in words)
