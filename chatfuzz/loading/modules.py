"""The source of a user's function, and of the modules of the same project that it imports."""

from __future__ import annotations

import ast
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

MOST_MODULES = 60
_OWN = ("chatfuzz", "__main__")


class Module(NamedTuple):
    name: str
    tree: ast.Module
    values: dict[str, Any]
    """Its globals. Empty if it is only imported inside a function, which may or may not have run yet."""


def modules_of(function: Callable[..., Any]) -> Iterator[Module]:
    """The nearest first. They are found by reading imports, so the result does not depend on what has run."""
    homes = list(dict.fromkeys(_homes(function, 0)))
    packages = {name.partition(".")[0] for name in homes[:1]}
    pending = deque((name, True) for name in homes)
    seen: set[str] = set()
    while pending and len(seen) < MOST_MODULES:
        name, loaded = pending.popleft()
        path = None if name in seen else _file_of(name, packages)
        if path is None:
            continue
        seen.add(name)
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        yield Module(name, tree, getattr(sys.modules.get(name), "__dict__", {}) if loaded else {})
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(tree):
            pending.extend((other, loaded and node in tree.body) for other in _imported(node, package))


def _homes(function: Any, depth: int) -> Iterator[str]:
    """Where a callable was written, and the callables that it wraps or closes over."""
    if depth > 3 or not callable(function):
        return
    inner: list[Any] = [getattr(function, "__wrapped__", None)]
    if isinstance(function, partial):
        inner += [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        inner += [type(function.__self__), function.__func__]
    elif isinstance(name := getattr(function, "__module__", None), str):
        yield name
    for cell in function.__closure__ or () if inspect.isfunction(function) else ():
        with suppress(ValueError):
            inner.append(cell.cell_contents)
    for other in inner:
        yield from _homes(other, depth + 1)


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _file_of(name: str, packages: set[str]) -> Path | None:
    """Where a module of the project is: in one of `packages`, or anywhere but among installed libraries."""
    top, *rest = name.split(".")
    if top in _OWN:
        return None
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    options = [Path(spec.origin)] if spec.origin and not rest else []
    for folder in spec.submodule_search_locations or () if rest else ():
        options += [Path(folder, *rest, "__init__.py"), Path(folder, *rest).with_suffix(".py")]
    path = next((path for path in options if path.suffix == ".py" and path.is_file()), None)
    if path is None or (path.is_relative_to(sysconfig.get_path("stdlib")) and not _is_installed(path)):
        return None
    return path if top in packages or not _is_installed(path) else None


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
