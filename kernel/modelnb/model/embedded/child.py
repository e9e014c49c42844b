"""The process that serves the embedded model. It reads its job from standard input, and ends when that closes."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from modelnb.errors import Error, UnavailableError
from modelnb.lifeline import when_closed

from .prepare import provide
from .report import Report
from .weights import locate

CONTEXT = 8192


def main() -> None:
    # Libraries print, so the parent's channel moves off standard output.
    report = Report(os.dup(1))
    os.dup2(2, 1)
    job = json.loads(sys.stdin.readline())
    when_closed(0, lambda: os._exit(0))
    try:
        server = _start(job, report)
    except Error as error:
        report.send(error=[error.code, error.message, error.exit_code])
    else:
        report.send(ready=server.listening_address)
    threading.Event().wait()


def _start(job: dict[str, Any], report: Report) -> Any:
    # First, so that nothing is downloaded for a runtime that can't load.
    runtime = _import_runtime()
    try:
        weights = locate(job["name"], job["model_dir"])
        provide(weights, report)
    except OSError as error:
        message = f"Can't prepare the model's weights: {error}. Check the folder's permissions and free space."
        raise UnavailableError("model-weights", message) from None
    try:
        return runtime.Server(_parameters(runtime, weights.file, job["key"]))
    except RuntimeError:
        fix = "Delete it to have it made again." if weights.folder or weights.repository else "Name another."
        message = f"Can't load {weights.file}: it is damaged, is no GGUF model, or needs more memory. {fix}"
        raise UnavailableError("model-weights", message) from None


def _import_runtime() -> Any:
    try:
        import xllamacpp
    except ImportError as error:
        fix = "apt install libgomp1" if "libgomp" in str(error) else "pip install --force-reinstall xllamacpp"
        raise UnavailableError("model-runtime", f"Can't load xllamacpp ({error}). Run `{fix}`.") from None
    return xllamacpp


def _parameters(runtime: Any, file: Path, key: str) -> Any:
    parameters = runtime.CommonParams()
    parameters.model.path = str(file)
    parameters.n_ctx = CONTEXT
    parameters.n_parallel = 1
    parameters.warmup = False
    # On a CPU, plain attention reads and writes about one and a half times as fast.
    parameters.flash_attn_type = type(parameters.flash_attn_type)(0)
    parameters.verbosity = 1
    # The one slot keeps its prefix, and a copy outlasts a call in a fresh context, such as a review.
    parameters.cache_prompt = True
    parameters.cache_ram_mib = 768
    # A closed request is noticed between batches.
    parameters.n_batch = parameters.n_ubatch = 256
    _close_to_others(parameters, key)
    return parameters


def _close_to_others(parameters: Any, key: str) -> None:
    """Listen on loopback only, with a key, no web interface and no cross-origin requests."""
    parameters.hostnames = ["127.0.0.1"]
    parameters.port = 0
    parameters.api_keys = [key]
    parameters.model_alias = {"embedded"}
    parameters.ui = False
    parameters.endpoint_slots = False
    parameters.cors_origins = ""
    parameters.cors_origins_explicit = True
    parameters.cors_credentials = False


if __name__ == "__main__":
    main()
