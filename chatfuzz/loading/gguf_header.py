"""Read a GGUF file's metadata, and none of its tensors.

The `gguf` package's reader makes several arrays for each token, which takes seconds on a large vocabulary.
"""

from __future__ import annotations

import hashlib
import mmap
import struct
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.files import reading

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 128 << 20
MAX_ITEMS = 2_000_000
NAME, ARCHITECTURE, PART, PARTS = "general.name", "general.architecture", "split.no", "split.count"

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_ALIGNMENT = 32


@dataclass(frozen=True)
class Header:
    metadata: dict[str, Any]
    """The keys under `tokenizer.`, without that prefix."""
    sha256: str
    """Of those entries alone, so that all quantisations of a model share it."""
    general: dict[str, Any]
    """The name, the architecture and the place among the parts of a split file, by their whole keys."""
    excerpt: bytes
    """A GGUF file of its own with the tokenizer, the name and the architecture, and no tensors."""


class CutShort(SourceError):
    pass


def read_header(path: Path) -> Header:
    with reading(path), path.open("rb") as file:
        if not file.read(1):
            return parse_header(b"", path)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return parse_header(data, path)


def parse_header(data: mmap.mmap | bytes, path: Path | str, *, whole: bool = True) -> Header:
    """Unless the data is the `whole` file, it need only reach to the end of the metadata."""
    if data[: len(MAGIC)] != MAGIC:
        raise SourceError(f"{path}: is not a GGUF file. Check the path, or download it again.")
    try:
        return _Reader(data).header(whole)
    except (EOFError, struct.error):
        raise CutShort(f"{path}: the GGUF file is cut short. Download it again.") from None
    except (ValueError, RecursionError) as error:
        cause = "text that is not UTF-8" if isinstance(error, UnicodeError) else error
        raise SourceError(
            f"{path}: the GGUF file is unreadable ({cause}). Download or convert it again."
        ) from None


class _Reader:
    def __init__(self, data: mmap.mmap | bytes) -> None:
        self.data = data
        self.at = len(MAGIC)
        self.order = ">" if data[4:6] == b"\0\0" else "<"

    def header(self, whole: bool) -> Header:
        version = self.number("I")
        if version not in (2, 3):
            raise ValueError(f"version {version}, where 2 and 3 are supported")
        tensors, entries = self.count(), self.count()
        metadata, general, kept, digest, alignment = {}, {}, [], hashlib.sha256(), _ALIGNMENT
        for _ in range(entries):
            start = self.at
            key = self.strings(1)[0].decode()
            value = self.value(self.number("I"))
            if key.startswith("tokenizer."):
                metadata[key.removeprefix("tokenizer.")] = value
                kept.append(self.data[start : self.at])
                digest.update(kept[-1])
            elif key in (NAME, ARCHITECTURE):
                general[key] = value
                kept.append(self.data[start : self.at])
            elif key in (PART, PARTS):
                general[key] = value
            elif key == "general.alignment" and isinstance(value, int) and value > 0:
                alignment = value
        end = max((self.tensor_end() for _ in range(tensors if whole else 0)), default=0)
        if end and self.at + -self.at % alignment + end > len(self.data):
            raise EOFError
        excerpt = b"".join([MAGIC, struct.pack(f"{self.order}IQQ", version, 0, len(kept)), *kept])
        return Header(metadata, digest.hexdigest(), general, excerpt + bytes(-len(excerpt) % _ALIGNMENT))

    def tensor_end(self) -> int:
        from gguf import GGML_QUANT_SIZES

        self.strings(1)
        rank = self.number("I")
        if rank > 8:
            raise ValueError(f"a tensor with {rank} dimensions")
        elements = prod(self.numbers("Q", rank))
        block, size = GGML_QUANT_SIZES.get(self.number("I"), (1, 0))
        return int(self.number("Q") + elements // block * size)

    def value(self, kind: int) -> Any:
        """Strings stay bytes: a vocabulary that is not UTF-8 should not cost the template."""
        if kind in _NUMBERS:
            return self.number(_NUMBERS[kind])
        if kind == _STRING:
            return self.strings(1)[0]
        if kind != _ARRAY:
            raise ValueError(f"unknown value type {kind}")
        kind, count = self.number("I"), self.count()
        if kind in _NUMBERS:
            return self.numbers(_NUMBERS[kind], count)
        return self.strings(count) if kind == _STRING else [self.value(kind) for _ in range(count)]

    def count(self) -> int:
        count: int = self.number("Q")
        if count > MAX_ITEMS:
            raise ValueError(f"a list past the limit of {MAX_ITEMS:,} items")
        return count

    def number(self, code: str) -> Any:
        return self.numbers(code, 1)[0]

    def numbers(self, code: str, count: int) -> list[Any]:
        layout = struct.Struct(f"{self.order}{count}{code}")
        start, self.at = self.at, self.at + layout.size
        self.check(self.at)
        return list(layout.unpack_from(self.data, start))

    def strings(self, count: int) -> list[bytes]:
        data, at, found = self.data, self.at, []
        length_at = struct.Struct(f"{self.order}Q").unpack_from
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0]
            self.check(at)
            found.append(data[start:at])
        self.at = at
        return found

    def check(self, end: int) -> None:
        if end > len(self.data):
            raise EOFError
        if end > MAX_HEADER_BYTES:
            raise ValueError(f"metadata past the limit of {MAX_HEADER_BYTES >> 20} MiB")
