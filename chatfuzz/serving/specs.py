"""What adapter specs and parser specs share."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from chatfuzz.contracts.serving import Connection
from chatfuzz.loading.bundle import Bundle


def public_spec(spec: str) -> str:
    """A spec that is safe to print and to store: without a URL's credentials or any query but the model."""
    if "//" not in spec:
        return re.sub(r"(?s)(?<=:).*@", "", spec) if spec.count(":") > 1 else spec
    address, _, query = re.sub(r"(?s)(?<=//).*@", "", spec).partition("#")[0].partition("?")
    return address + "".join(f"?{pair}" for pair in query.split("&") if pair.startswith("model="))


@dataclass(frozen=True)
class Spec:
    """What an adapter or a parser is opened with."""

    text: str
    bundle: Bundle
    root: Path | None
    """The family's project."""
    settings: Connection

    @property
    def rest(self) -> str:
        return self.text.partition(":")[2]

    @property
    def file(self) -> Path:
        """The file that it names: in the project, or else in the current folder."""
        beside = self.root / self.rest if self.root else None
        return beside if beside and beside.exists() else Path(self.rest)
