"""Writing a report to the file that the user named."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from chatfuzz.data.results import Report
from chatfuzz.storage import files


def write_output(path: Path, data: bytes) -> None:
    if not (path.is_symlink() or (path.exists() and not path.is_file())):
        return files.write_bytes(path, data)
    # An atomic rename would replace a link, a device or a pipe. One of our own streams is written where it
    # stands: opened afresh, the file behind it would be emptied.
    with files.reporting(path, "write"):
        number = _stream_of(path)
        sys.stdout.flush()
        with path.open("wb") if number is None else os.fdopen(number, "wb", closefd=False) as file:
            file.write(data)
    return None


def _stream_of(path: Path) -> int | None:
    named = {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(numbered[1]) if numbered else named


def write_json(report: Report, path: Path) -> None:
    write_output(path, files.encode(report))
