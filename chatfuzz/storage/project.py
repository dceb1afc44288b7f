"""Where a project keeps its families, regressions and waiting findings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from chatfuzz.data.errors import StorageError
from chatfuzz.data.visible import quoted
from chatfuzz.storage.files import STATE

_NAME = re.compile(r"\w([\w.+-]*[\w+-])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_BYTES = 150


def check_name(name: str, what: str = "family name") -> str:
    """Return `name` if it is a single file name on every system, and raise StorageError if not."""
    if not _NAME.fullmatch(name) or len(name.encode()) > _MAX_BYTES:
        raise StorageError(
            f"{quoted(name[:_MAX_BYTES])} cannot be a {what}, because it names a file. Use up to "
            f"{_MAX_BYTES} bytes of letters, digits and '_', with '-', '+' or '.' between them."
        )
    if _WINDOWS_DEVICE.fullmatch(name):
        raise StorageError(f"{quoted(name)} cannot be a {what}, because Windows reserves it. Choose another.")
    return name


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls, start: Path | None = None) -> Project:
        """The nearest folder at or above `start` that has a family, or else `start` itself."""
        start = (start or Path.cwd()).resolve()
        for folder in (start, *start.parents):
            if any(folder.glob("families/*/family.toml")):
                return cls(folder)
        return cls(start)

    @property
    def families_dir(self) -> Path:
        return self.root / "families"

    @property
    def regressions_dir(self) -> Path:
        return self.root / "regressions"

    @property
    def findings_dir(self) -> Path:
        """Made on the first save, inside a folder that tells git to ignore it."""
        return self.root / STATE / "findings"

    def family_dir(self, family: str) -> Path:
        return self.families_dir / check_name(family)
