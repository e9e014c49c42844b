"""Whether two lists of outputs are the same, once noise is masked."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from modelnb.files import digest
from modelnb.notebook.cells import Output

_NOISE = (
    (re.compile(r"(?m)^modelnb: .*\n"), ""),
    (re.compile(r"\x1b\[[0-9;]*[A-Za-z]"), ""),
    (re.compile(r"(?<!\r)\r+\n"), "\n"),
    (re.compile(r"(?<= at )0x[0-9a-fA-F]{6,16}(?=[>,;) ])"), "0x"),
    (re.compile(r"/ipykernel_\d+/\d+\.py"), "/<cell>"),
)


@dataclass(frozen=True)
class Comparison:
    status: Literal["same", "close", "differs"]
    diff: str = ""


def compare(expected: Sequence[Output], actual: Sequence[Output]) -> Comparison:
    old, new = _normalised(expected), _normalised(actual)
    if old == new:
        return Comparison("same")
    before, after = _lines(old), _lines(new)
    first = next((place for place, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), 0)
    window = slice(max(0, first - 1), first + 100)
    lines = difflib.unified_diff(before[window], after[window], lineterm="", n=1)
    return Comparison("differs", "\n".join(list(lines)[2:22]))


def compare_files(name: str, old: bytes, new: bytes) -> Comparison:
    return Comparison("same") if old == new else Comparison("differs")


def outputs_digest(outputs: Sequence[Output]) -> str:
    return digest(_normalised(outputs))


def _normalised(outputs: Sequence[Output]) -> list[dict[str, Any]]:
    streams = {"stdout": "", "stderr": ""}
    rest = []
    for output in outputs:
        if output["output_type"] == "stream":
            streams[output["name"]] = streams.get(output["name"], "") + output["text"]
        elif output["output_type"] == "error":
            rest.append({"error": _masked(f"{output['ename']}: {output['evalue']}")})
        else:
            data = output["data"].items()
            rest.append({kind: _masked(value) for kind, value in data if "widget" not in kind})
    return [{name: _masked(text)} for name, text in streams.items() if _masked(text)] + rest


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        for pattern, mask in _NOISE:
            value = pattern.sub(mask, value)
    return value


def _lines(outputs: list[dict[str, Any]]) -> list[str]:
    return [line[:200] for output in outputs for value in output.values() for line in str(value).splitlines()]
