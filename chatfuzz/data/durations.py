"""Spans of time as people write them."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_DURATION = re.compile("".join(rf"(?:([0-9]{{1,9}}(?:\.[0-9]+)?){unit})?" for unit in _UNITS))


def duration(text: str) -> float:
    """The seconds in `90s`, `20m` or `1h30m`, as a type for argparse. A bare number could be any of them."""
    match = _DURATION.fullmatch(text.replace(" ", "").lower())
    if match is None or not any(match.groups()):
        raise ArgumentTypeError(f"{text!r} is not a duration; write it with units: 90s, 20m, 8h or 1h30m")
    return sum(float(n) * unit for n, unit in zip(match.groups(), _UNITS.values(), strict=True) if n)


def clock(seconds: float) -> str:
    """Such as `1:05:09`."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
