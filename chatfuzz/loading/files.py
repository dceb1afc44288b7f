"""Read a source's files, or say what is wrong with them."""

from __future__ import annotations

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import SourceError

MAX_TEMPLATE_BYTES = 1 << 20
MAX_JSON_BYTES = 64 << 20

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SourceError(
            f"{error.filename or path}: cannot be read ({error.strerror}). Check its path and permissions."
        ) from error


def head_of(path: Path) -> bytes:
    """A file's first bytes. Refuses the stub that a clone without Git LFS leaves in a file's place."""
    with reading(path), path.open("rb") as file:
        head = file.read(256)
    if head.startswith(_LFS_POINTER):
        raise SourceError(
            f"{path}: is a Git LFS pointer, not the file. Run `git lfs pull` in its repository."
        )
    return head


def read_text(path: Path, limit: int, *, keep_bom: bool = False) -> str:
    """Text with universal newlines, as transformers reads it."""
    head_of(path)
    with reading(path), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise _too_large(path, limit)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8" if keep_bom else "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError(f"{path}, line {line}: is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise SourceError(f"{path}: holds NUL bytes, so it is UTF-16 or no text at all. Save it as UTF-8.")
    return text


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(read_text(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise SourceError(
            f"{path}, line {error.lineno}, column {error.colno}: broken JSON ({error.msg}). "
            "Mend it or download it again."
        ) from None
    except (RecursionError, ValueError):
        raise SourceError(
            f"{path}: broken JSON (too deep, or a number too long). Download it again."
        ) from None
    if not isinstance(value, dict):
        raise SourceError(
            f"{path}: is not a JSON object. Give a tokenizer_config.json or chat_template.json."
        )
    return value


def refuse_bom(path: Path) -> None:
    if head_of(path).startswith(codecs.BOM_UTF8):
        raise SourceError(
            f"{path}: starts with a byte order mark, which transformers cannot read in a JSON file. "
            "Save it as UTF-8 without BOM."
        )


def check_template(text: str, path: Path) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise SourceError(f"{path}: the template holds half a surrogate pair. Mend its \\u escape.") from None
    if size > MAX_TEMPLATE_BYTES:
        raise _too_large(f"the template in {path}", MAX_TEMPLATE_BYTES)


def stamp(path: Path) -> tuple[int, ...]:
    """A value that changes whenever the file does, for cache keys."""
    with reading(path):
        status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _too_large(what: Path | str, limit: int) -> SourceError:
    return SourceError(
        f"{what}: is larger than the limit of {limit >> 20} MiB. Check that it is the right file."
    )
