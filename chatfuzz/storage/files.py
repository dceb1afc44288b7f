"""Atomic writes, and the versioned JSON that every stored format shares."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from chatfuzz.data.errors import StorageError
from chatfuzz.data.migrations import migrated, newest
from chatfuzz.data.visible import readable_json

STATE = ".chatfuzz"
"""The git-ignored folder for what is not committed."""

_REMEDY = "Correct the file, restore it from version control, or delete it."

_TOKEN_LIST = re.compile(r'^( *)("(?:ids|tokens|pieces|special)": \[)\n((?:\1  \S.*\n)+)\1\]', re.MULTILINE)
"""Lists of IDs and tokens read better on one line. No JSON string holds a raw line break."""

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """A misspelt key in a stored file is an error, and never silently dropped."""

    model_config = ConfigDict(extra="forbid")


class Stored(Strict):
    kind_of_file: ClassVar[str] = ""
    """Its name among the migrations, once it has any."""
    format: int = 1


def dumps(value: Any, indent: int | None = 2) -> str:
    """JSON that a person can read. Keys keep their order, because templates can see it."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return readable_json(_TOKEN_LIST.sub(_one_line, text))


def _one_line(match: re.Match[str]) -> str:
    items = " ".join(line.lstrip(" ") for line in match[3].split("\n")[:-1])
    return f"{match[1]}{match[2]}{items}]"


def sha256(data: str | bytes) -> str:
    return hashlib.sha256(
        data.encode("utf-8", "surrogatepass") if isinstance(data, str) else data
    ).hexdigest()


def as_on_unix(data: bytes) -> bytes:
    """Undo what a Windows checkout or editor does to a text file."""
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


@contextmanager
def reporting(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"{path}: cannot {verb} it: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error


def write_bytes(path: Path, data: bytes) -> None:
    """A reader, or a kill at any moment, finds the whole old file or the whole new one."""
    with reporting(path, "write"):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def encode(model: BaseModel) -> bytes:
    return f"{dumps(model.model_dump())}\n".encode()


def write_model(path: Path, model: BaseModel) -> None:
    write_bytes(path, encode(model))


def remove(path: Path) -> None:
    with reporting(path, "delete"):
        path.unlink(missing_ok=True)


def read_bytes(path: Path) -> bytes:
    with reporting(path, "read"):
        return path.read_bytes()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise StorageError(f"{path}: it is not valid JSON: {error}. {_REMEDY}") from error


def parse(path: Path, data: Any, model: type[Model], key: str = "format") -> Model:
    """Validate the content of `path`, whose version stands under `key`."""
    version = data.get(key) if isinstance(data, dict) else None
    kind = getattr(model, "kind_of_file", "")
    if type(version) is not int or version < 1:
        raise StorageError(f'{path}: it has no "{key}" number, so chatfuzz did not write it. {_REMEDY}')
    if version > newest(kind):
        raise StorageError(
            f"{path}: it has the newer format {version}, and this chatfuzz reads format {newest(kind)}. "
            "Upgrade chatfuzz."
        )
    try:
        return model.model_validate(migrated(kind, data, version))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"]) or "content"
        raise StorageError(f"{path}: {where}: {first['msg']}. {_REMEDY}") from error


def read_model(path: Path, model: type[Model]) -> Model:
    return parse(path, read_json(path), model)


def listing(folder: Path, pattern: str = "*.json") -> list[Path]:
    """Hidden files are left out: editors and archivers put their own beside ours."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """One process at a time changes what `folder` stores. The system frees the lock of one that dies."""
    from filelock import FileLock

    state = folder / STATE
    if not (state / ".gitignore").exists():
        write_bytes(state / ".gitignore", b"*\n")
    with reporting(state / "mutex", "lock"):
        held = FileLock(state / "mutex").acquire(poll_interval=0.005)
    with held:
        yield
