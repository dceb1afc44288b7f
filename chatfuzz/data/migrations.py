"""The version of each stored format, and the steps from older ones. Nothing else knows an old form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]


def _family_2(table: Stored) -> Stored:
    """The approved template itself has taken the place of the layout, which described it."""
    return {key: value for key, value in table.items() if key != "layout"}


def _lock_2(lock: Stored) -> Stored:
    """Neither is known until the next approval."""
    return lock | {"special_tokens": None, "samples": None}


def _approvals_2(record: Stored) -> Stored:
    """An approved layout was the family's own wording."""
    return record | {"own_wording": "family.toml [layout]" in str(record.get("approvals"))}


def _regression_2(regression: Stored) -> Stored:
    """It covers what its own case shows. The layout had a second name for changed markers."""
    wording = regression.get("property") == "layout_as_declared"
    return regression | {"covers": None} | ({"damage": "changed"} if wording else {})


_STEPS: dict[str, list[Callable[[Stored], Stored]]] = {
    "family": [_family_2],
    "lock": [_lock_2],
    "approvals": [_approvals_2],
    "regression": [_regression_2],
}
"""For each kind of file, the step from format 1 to 2, and so on. Any other kind is still in format 1."""


def newest(kind: str) -> int:
    return len(_STEPS.get(kind, ())) + 1


def migrated(kind: str, stored: Stored, version: int) -> Stored:
    """What was stored in a format from 1 to the newest, in the newest."""
    for number, step in enumerate(_STEPS.get(kind, [])[version - 1 :], version + 1):
        stored = step(stored) | {"format": number}
    return stored
