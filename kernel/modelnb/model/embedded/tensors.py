"""Reading safetensors files. The safetensors package can't give bfloat16 to NumPy."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    kind: str
    path: Path
    offset: int

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray[np.float32]:
        values = np.fromfile(self.path, _TYPES[self.kind], self.count, offset=self.offset).reshape(self.shape)
        if self.kind == "BF16":
            # A bfloat16 is the upper half of a float32.
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return np.asarray(values, np.float32)


def list_tensors(path: Path) -> list[Tensor]:
    """List a file's tensors. Raises ValueError if it is damaged, or holds numbers of an unknown type."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise ValueError(f"{path.name} is damaged")
        header = json.loads(file.read(start - 8))
    tensors = []
    for name, entry in header.items():
        if name == "__metadata__":
            continue
        if start + entry["data_offsets"][1] > size:
            raise ValueError(f"{path.name} is cut short")
        if entry["dtype"] not in _TYPES:
            raise ValueError(f"{path.name} holds numbers of type {entry['dtype']}")
        tensors.append(Tensor(name, tuple(entry["shape"]), entry["dtype"], path, start + entry["data_offsets"][0]))
    return tensors
