"""How long to wait before a request is sent again, to a server or to the Hub."""

from __future__ import annotations

import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

BUSY = frozenset({408, 429, 502, 503, 504})
LONGEST_ASKED = 300.0


def asked_pause(headers: Mapping[str, str]) -> float:
    """The seconds that `Retry-After` asks for, as a number or as a date; 0 without one."""
    asked = headers.get("Retry-After", "").strip()
    try:
        seconds = int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    except ValueError:
        return 0.0
    return min(max(seconds, 0.0), LONGEST_ASKED)
