"""The corpus in two parts: one to tune repairs on, and one only to measure them."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from tests.corpus import FOLDER

_ALIKE = 0.8


def part(name: str) -> list[Path]:
    """`tuning` or `held_out`, in an order that makes any first part a fair sample.

    A template goes where the first one that is much like it went, so that no copy of it is on the other side.
    """
    seen: list[tuple[set[int], bool]] = []
    chosen = []
    for path in sorted(FOLDER.glob("*.jinja"), key=_digest):
        words = re.findall(r"\w+", path.read_text("utf-8"))
        runs = set(map(hash, zip(words, words[1:], words[2:], strict=False)))
        alike = (held for other, held in seen if _share(runs, other) >= _ALIKE)
        held_out = next(alike, _digest(path)[-1] % 2 == 1)
        seen.append((runs, held_out))
        if held_out == (name == "held_out"):
            chosen.append(path)
    return chosen


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.stem.encode()).digest()


def _share(one: set[int], other: set[int]) -> float:
    common = len(one & other)
    return common / max(len(one) + len(other) - common, 1)
