"""A contract as a `family.toml` that a person can review."""

from __future__ import annotations

import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.table import Table

_UNPRINTABLE = re.compile(r"[^\x20-\x7e]")


def to_toml(contract: Contract, base: Contract | None = None, notes: Iterable[str] = ()) -> str:
    """Every key with its meaning. With a `base`, which the contract extends, only what differs from it."""
    lines = [line for note in notes for line in _comment(f"To review: {note}")]
    for name, field in Contract.model_fields.items():
        value = getattr(contract, name)
        if isinstance(value, Table) or name == "serving" or value in (None, ""):
            continue
        lines += [*_comment(field.description), f"{name} = {_value(value)}"]
    for name, field in Contract.model_fields.items():
        value = getattr(contract, name)
        if name == "serving":
            examples = [] if value else ['# runtime = "vllm 0.36"']
            lines += ["", *_comment(field.description), "[serving]", *examples, *_pairs(value)]
        elif isinstance(value, Table):
            body = list(_table(value, getattr(base, name) if base and name != "source" else None))
            lines += ["", *_comment(inspect.getdoc(value)), f"[{name}]", *body] if body else []
    return "\n".join(lines) + "\n"


def _table(table: Table, base: Table | None) -> Iterator[str]:
    dumped = table.model_dump(exclude_none=True)
    for name, field in type(table).model_fields.items():
        value = getattr(table, name)
        if value is None or (base is not None and value == getattr(base, name)):
            continue
        yield from _comment(field.description)
        if isinstance(dumped[name], dict) and base is None:
            dumped[name] = {key: item for key, item in dumped[name].items() if item != []}
        yield f"{name} = {_value(dumped[name])}"


def _comment(text: str | None) -> list[str]:
    plain = "".join(char if char.isprintable() else " " for char in " ".join((text or "").split()))
    return [f"# {line}" for line in textwrap.wrap(plain, 108)]


def _pairs(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _value(key)} = {_value(v)}"
        for key, v in table.items()
    ]


def _value(value: Any) -> str:
    """Inline TOML. Text is written on one line, with each invisible character as an escape."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(
        lambda match: match[0] if match[0].isprintable() else f"\\U{ord(match[0]):08X}", text
    )
