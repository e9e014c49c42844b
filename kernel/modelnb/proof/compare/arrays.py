"""Comparing NumPy and Parquet files by their values. Both functions raise on a file that is broken or too large."""

import io
from typing import Any

from .archives import MAX_BYTES
from .result import SAME, Comparison, differs, titled, worst
from .structured import compare_values

_MAX_VALUES = 5_000_000


def compare_npy(old: bytes, new: bytes) -> Comparison:
    import numpy as np

    before, after = (np.load(io.BytesIO(content), allow_pickle=False) for content in (old, new))
    if (before.dtype, before.shape) != (after.dtype, after.shape):
        return differs(f"{before.dtype} {before.shape} → {after.dtype} {after.shape}")
    if before.tobytes() == after.tobytes():
        return SAME
    if before.size > _MAX_VALUES:
        raise ValueError("too large")
    return compare_values(before.tolist(), after.tolist())


def compare_parquet(old: bytes, new: bytes) -> Comparison:
    before, after = _table(old), _table(new)
    if not before.schema.equals(after.schema):
        was, now = (", ".join(f"{field.name} {field.type}" for field in table.schema) for table in (before, after))
        return differs("columns:", f"-{was}", f"+{now}")
    if _index(before) != _index(after):
        return differs(f"index: {_index(before)} → {_index(after)}")
    return worst(
        titled(f"column {name}", compare_values(one.to_pylist(), other.to_pylist()))
        for name, one, other in zip(before.column_names, before.columns, after.columns, strict=True)
        if not one.equals(other)
    )


def _table(content: bytes) -> Any:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
    groups = [file.metadata.row_group(place) for place in range(file.num_row_groups)]
    values = sum(group.column(place).num_values for group in groups for place in range(group.num_columns))
    if values > _MAX_VALUES or sum(group.total_byte_size for group in groups) > MAX_BYTES:
        raise ValueError("too large")
    # A dictionary lets a small file repeat a long value, so the size is also checked while reading.
    batches, size = [], 0
    for batch in file.iter_batches(batch_size=256, use_threads=False):
        batches.append(batch)
        if (size := size + batch.nbytes) > MAX_BYTES:
            raise ValueError("too large")
    return pyarrow.Table.from_batches(batches, file.schema_arrow)


def _index(table: Any) -> object:
    """Return the index's description, since pandas keeps a range index in the metadata and not in a column."""
    return (table.schema.pandas_metadata or {}).get("index_columns")
