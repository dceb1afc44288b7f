"""Writing a report to the file that the user named."""

from __future__ import annotations

from pathlib import Path

from chatfuzz.data.results import Report
from chatfuzz.storage import files


def write_output(path: Path, data: bytes) -> None:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        # Such as /dev/stdout or a named pipe, which an atomic rename would replace.
        with files.reporting(path, "write"):
            path.write_bytes(data)
    else:
        files.write_bytes(path, data)


def write_json(report: Report, path: Path) -> None:
    write_output(path, files.encode(report))
