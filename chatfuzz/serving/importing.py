"""Find the function that `module:function` names."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from chatfuzz.data.errors import ServingError
from chatfuzz.serving.patience import answered_within

IMPORT_SECONDS = 90.0

_origins: dict[str, str | None] = {}
"""The user's top-level modules that were imported here, each with its file."""


def names_function(spec: str) -> bool:
    module, _, function = spec.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *function.split(".")])


def import_function(spec: str, root: Path | None) -> Callable[..., Any]:
    """Import from `root`, the current folder or the installed packages, in that order."""
    module, _, name = spec.partition(":")
    folders = [str(folder.resolve()) for folder in (root, Path.cwd()) if folder is not None]
    importlib.invalidate_caches()
    _forget_namesake(module.partition(".")[0], folders)
    # The folders stay on the path, because the function may import its neighbours when it is called.
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    try:
        with answered_within(IMPORT_SECONDS, f"it did not finish in {IMPORT_SECONDS:g} seconds"):
            imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ServingError(
            f"{spec}: importing {module} failed with {type(error).__name__}: {error}. "
            f"It must be importable from {' or '.join(dict.fromkeys(folders))}."
        ) from error
    try:
        function: object = reduce(getattr, name.split("."), imported)
    except AttributeError:
        function = None
    if not callable(function):
        raise ServingError(f"{spec}: {imported.__file__ or module} has no function called {name}.")
    return function


def _forget_namesake(top: str, folders: list[str]) -> None:
    """Two families may each have a `gateway.py`; the second must not get the first one's."""
    found = PathFinder.find_spec(top, folders)
    if found is None or (top in sys.modules and top not in _origins):
        return
    if _origins.setdefault(top, found.origin) != found.origin:
        _origins[top] = found.origin
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]
