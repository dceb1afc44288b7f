"""The exceptions that chatfuzz raises on purpose."""

from __future__ import annotations


class ChatfuzzError(Exception):
    """The run could not be made. The message names the file, the cause and the remedy."""


class SourceError(ChatfuzzError):
    """A model, tokenizer or template could not be loaded."""


class ContractError(ChatfuzzError):
    """A family's contract is missing or invalid."""


class CaseError(ChatfuzzError):
    """A case is malformed, or past a size limit."""


class StorageError(ChatfuzzError):
    """A stored finding, regression, lock or snapshot could not be read or written."""


class ServingError(ChatfuzzError):
    """An adapter or parser could not be set up or reached."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said
        """The server's own words within the message. They may quote a request."""


class Absent(ServingError):
    """A server does not offer a route."""


class LibraryError(ChatfuzzError):
    """The installed transformers or Jinja lacks a part that chatfuzz relies on."""


class MissingExtra(ChatfuzzError):
    """An optional dependency is not installed."""

    def __init__(self, package: str, extra: str) -> None:
        super().__init__(package, extra)

    def __str__(self) -> str:
        package, extra = self.args
        return f"{package} (the '{extra}' extra) is not installed. Install it with: pip install {package}"


class Refusal(ChatfuzzError, ValueError):
    """A contract does not accept a conversation."""

    def __init__(self, index: int | None, situation: str, reason: str) -> None:
        super().__init__(index, situation, reason)
        self.index = index
        self.situation = situation
        self.reason = reason

    def __str__(self) -> str:
        return self.reason if self.index is None else f"message {self.index}: {self.reason}"
