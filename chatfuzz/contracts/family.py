"""Find and read families."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.errors import ContractError
from chatfuzz.data.migrations import migrated, newest

FILE = "family.toml"
MAX_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Family:
    name: str
    folder: Path
    contract: Contract
    base: Family | None = None
    """The family that it extends."""


def bundled_folder() -> Path:
    return Path(str(files("chatfuzz.families")))


def family_folders(families: Path) -> list[Path]:
    return sorted(path.parent for path in families.glob(f"*/{FILE}"))


def load_family(name: str | Path, families: Path | None = None) -> Family:
    """Read a family by its folder, or by its name in `families` (by default `./families`) or in chatfuzz."""
    return _load(_find(str(name), Path(), families or Path("families")), ())[0]


def _find(name: str, base: Path, families: Path, skip: Path | None = None) -> Path:
    given = base / name
    candidates = [families / name, given.parent if given.name == FILE else given, bundled_folder() / name]
    for folder in candidates:
        if (folder / FILE).is_file() and folder.resolve() != skip:
            return folder.resolve()
    names = sorted({f.name for root in (families, bundled_folder()) for f in family_folders(root)})
    hint = "".join(f" Did you mean '{near}'?" for near in get_close_matches(name, names, n=1))
    raise ContractError(
        f"There is no family '{name}': no folder of that name holds a {FILE}.{hint} "
        f"Known families: {', '.join(names)}."
    )


def _load(folder: Path, children: tuple[Path, ...]) -> tuple[Family, dict[str, Any]]:
    """The family, and its tables merged with those that it extends."""
    path = folder / FILE
    if folder in children:
        raise ContractError(f"{path}: `extends` goes round in a circle. Remove it from one of the families.")
    tables, base = _read(path), None
    if isinstance(extends := tables.get("extends"), str):
        try:
            # A project's family may carry the name of the bundled one that it extends.
            parent = _find(extends, folder, folder.parent, skip=folder if extends == folder.name else None)
        except ContractError as error:
            raise ContractError(f"{path}: extends: {error}") from None
        base, inherited = _load(parent, (*children, folder))
        inherited.pop("source", None)
        tables = overlay(inherited, tables)
    return Family(folder.name, folder, _validated(tables, path), base), tables


def overlay(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, two levels deep in `turns`. Any other value replaces the base's."""
    merged = base | own
    for key, value in own.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = overlay(base[key], value) if key == "turns" else base[key] | value
    return merged


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ContractError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB for a contract.")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ContractError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ContractError(f"{path}: not valid TOML: {error}. Mend the file at that place.") from None
    except OSError as error:
        raise ContractError(f"{path}: cannot be read: {error.strerror}.") from None
    if not table:
        raise ContractError(f"{path}: it declares nothing. Write a contract with `chatfuzz init`.")
    version = table.get("format", 1)
    if type(version) is not int or version < 1:
        raise ContractError(f"{path}: format: must be a whole number from 1 to {newest('family')}.")
    if version > newest("family"):
        raise ContractError(f"{path}: format {version} is newer than this chatfuzz reads. Upgrade chatfuzz.")
    return migrated("family", table, version)


def _validated(table: dict[str, Any], path: Path) -> Contract:
    try:
        return Contract.model_validate(table)
    except ValidationError as failure:
        lines = []
        for error in failure.errors():
            place = [*error["loc"], error["ctx"]["key"]] if error["type"] == "unknown_key" else error["loc"]
            lines.append(f"{path}: {'.'.join(map(str, place))}: {error['msg'].removeprefix('Value error, ')}")
        raise ContractError("\n".join(lines)) from None
