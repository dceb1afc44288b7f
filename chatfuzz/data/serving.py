"""The interfaces of the paths that are compared with the reference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from chatfuzz.data.case import Case


@dataclass(frozen=True)
class Reply:
    """An adapter's answer to one case: IDs, text, both, or a refusal."""

    ids: list[int] | None = None
    text: str | None = None
    refusal: str | None = None


class Adapter(Protocol):
    """Builds a prompt from a case as a user's gateway or a server does."""

    def serve(self, case: Case) -> Reply:
        """Raises ServingError if the adapter cannot be reached; any other failure is a refusal."""

    def close(self) -> None: ...


class Parser(Protocol):
    """Turns a model's raw output back into a message."""

    def close(self) -> None: ...
