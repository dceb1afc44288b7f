"""A project's own properties and strategies."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from inspect import unwrap
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from chatfuzz.contracts.family import family_folders
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.storage.files import listing, sha256
from chatfuzz.storage.project import Project
from chatfuzz.strategies.custom import CaseStrategy

_FOLDERS = ("properties", "strategies")


class Extensions(NamedTuple):
    properties: tuple[Property, ...]
    """The built-in ones, then the project's."""
    strategies: tuple[CaseStrategy, ...]


def load_extensions(project: Project) -> Extensions:
    """Import `properties/*.py` and `strategies/*.py`. A folder with no family is no project."""
    properties = {prop.name: prop for prop in built_in()}
    strategies: dict[str, CaseStrategy] = {}
    for module in _modules(project) if family_folders(project.families_dir) else ():
        for value in vars(module).values():
            if isinstance(value, Property):
                _same(value.name, properties.setdefault(value.name, value).check, value.check)
            elif isinstance(value, CaseStrategy):
                _same(value.name, strategies.setdefault(value.name, value).factory, value.factory)
    return Extensions(tuple(properties.values()), tuple(strategies.values()))


def _modules(project: Project) -> Iterator[ModuleType]:
    # Under a package of its own, a project's `properties` meets neither another project's nor a library.
    package = f"_chatfuzz_project_{sha256(str(project.root))[:12]}"
    for name in _FOLDERS:
        folder = project.root / name
        paths = [path for path in listing(folder, "*.py") if path.stem not in ("__init__", "conftest")]
        if not paths or _is_built_in(folder):
            continue
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(project.root)]
            sys.modules[package] = module_from_spec(spec)
        # As under pytest, a file may import its neighbours and the project's own code.
        sys.path += [place for place in (str(project.root), str(folder)) if place not in sys.path]
        importlib.invalidate_caches()
        yield from (_import(f"{package}.{name}.{path.stem}", path) for path in paths if "." not in path.stem)


def _is_built_in(folder: Path) -> bool:
    """In chatfuzz's own checkout, these folders are the installed packages."""
    return any(
        folder.samefile(place) for place in importlib.import_module(f"chatfuzz.{folder.name}").__path__
    )


def _import(name: str, path: Path) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise ChatfuzzError(
            f"{where}: importing it failed with {type(error).__name__}: {error}. "
            f"Mend the file, or move it out of {path.parent.name}/."
        ) from error


def _same(name: str, first: Callable[..., Any], second: Callable[..., Any]) -> None:
    """One definition may be imported under several module names. Two of one name would hide each other."""
    one, other = (unwrap(function).__code__ for function in (first, second))
    if (Path(one.co_filename).name, one.co_firstlineno) != (
        Path(other.co_filename).name,
        other.co_firstlineno,
    ):
        raise ChatfuzzError(
            f"{other.co_filename}, line {other.co_firstlineno}: the name {name} is already taken in "
            f"{one.co_filename}. Rename it."
        )
