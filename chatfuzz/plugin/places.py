"""Which paths belong to a project. `Project` would cost every pytest run the import of pydantic."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

PROPERTIES = "properties"
REGRESSIONS = "regressions"
_CONTRACTS = "families/*/family.toml"


def named(here: Path, arguments: Iterable[str]) -> list[Path]:
    """The files and folders among command-line arguments."""
    paths = (here / text.partition("::")[0] for text in arguments if text and not text.startswith("-"))
    # Unlike `Path.exists`, this takes any text, such as a `-k` expression too long for a file name.
    return [Path(os.path.normpath(path)) for path in paths if os.path.exists(path)]  # noqa: PTH110


def is_root(folder: Path) -> bool:
    return os.path.isdir(folder / "families") and any(folder.glob(_CONTRACTS))  # noqa: PTH112 - never raises


def root_above(path: Path) -> Path | None:
    return next(filter(is_root, (path, *path.parents)), None)


def has_project_below(folder: Path) -> bool:
    return any(any(folder.glob("*/" * depth + _CONTRACTS)) for depth in (1, 2))


def is_ours(path: Path, folders: tuple[str, ...] = (PROPERTIES, REGRESSIONS)) -> bool:
    root = root_above(path)
    return root is not None and any(path.is_relative_to(root / folder) for folder in folders)


def roots_in_reach(paths: Iterable[Path]) -> list[Path]:
    """The projects whose properties or regressions a run over these paths collects."""
    roots = (root_above(path) for path in paths if is_root(path) or is_ours(path))
    return [root for root in dict.fromkeys(roots) if root is not None]


def root_of_module(path: Path) -> Path | None:
    if path.parent.name != PROPERTIES or path.suffix != ".py":
        return None
    plain = path.stem not in ("__init__", "conftest") and "." not in path.stem
    return path.parent.parent if plain and is_root(path.parent.parent) else None


def root_of_regression(path: Path) -> Path | None:
    """A file directly in `regressions/` counts too, so that a misplaced one is an error and not forgotten."""
    if path.suffix != ".json" or path.name.startswith("."):
        return None
    return next((f.parent for f in path.parents[:2] if f.name == REGRESSIONS and is_root(f.parent)), None)
