"""The rows of a Parquet file. It needs the extra `parquet`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import CaseError

_BATCH = 256


def is_parquet(path: Path) -> bool:
    """A pipe is not looked into: that would use up its start."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parquet_rows(path: Path) -> Iterator[tuple[str, Any, str | None, float]]:
    """Each row's place, its value or why it has none, and the share of the file that has been read."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise CaseError(
            f"{path}: is a Parquet file, which needs pyarrow. Install chatfuzz with its extra `parquet`."
        ) from None
    number = 0
    try:
        with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            total, kind = file.metadata.num_rows, pyarrow.struct(file.schema_arrow)
            for batch in file.iter_batches(_BATCH, use_threads=False):
                for row in batch.to_pylist():
                    value = dict.fromkeys(row) | _plain(row, kind)
                    number += 1
                    yield f"{path}, row {number}", value, None, number / total
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        # The library's own words may quote a value.
        where = f"{path}, row {number + 1}"
        yield where, None, f"{where}: is damaged ({type(error).__name__}). Nothing after it could be read.", 1


def _plain(value: Any, kind: Any) -> Any:
    """Parquet gives each object the keys of all others, as nulls. It keeps values of mixed types as JSON."""
    if isinstance(value, dict):
        return {key: _plain(item, kind.field(key).type) for key, item in value.items() if item is not None}
    if isinstance(value, list) and hasattr(kind, "item_type"):
        return {key: _plain(item, kind.item_type) for key, item in value}
    if isinstance(value, list):
        return [_plain(item, kind.value_type) for item in value]
    return json.loads(value) if value and getattr(kind, "extension_name", "") == "arrow.json" else value
