"""What adapter specs and parser specs share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.contracts.serving import Connection

if TYPE_CHECKING:
    from chatfuzz.serving.http import Server


def public_spec(spec: str) -> str:
    """A spec that is safe to print and to store: without a URL's credentials or any query but the model."""
    if "//" not in spec:
        return re.sub(r"(?s)(?<=:).*@", "", spec) if spec.count(":") > 1 else spec
    address, _, query = re.sub(r"(?s)(?<=//).*@", "", spec).partition("#")[0].partition("?")
    return address + "".join(f"?{pair}" for pair in query.split("&") if pair.startswith("model="))


def connect(spec: str, settings: Connection) -> Server:
    from chatfuzz.serving.http import Server

    kind, _, address = spec.partition(":")
    return Server(kind, address, settings)


def locate(name: str, root: Path | None) -> Path:
    """A file beside the family, or else in the current folder."""
    return root / name if root is not None and (root / name).exists() else Path(name)
