"""A family's `[adapter]` and `[parser]` tables."""

from __future__ import annotations

from pydantic import Field

from chatfuzz.contracts.table import Table
from chatfuzz.data.promises import PLACES, Place, Promises
from chatfuzz.data.serving import Conversion


class Connection(Table):
    """What both tables say about reaching a server."""

    model: str | None = None
    """The served model's name, where the server has several."""
    key_env: str = Field(default="CHATFUZZ_API_KEY", pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The environment variable that holds the API key."""
    timeout: float = Field(default=15, gt=0, le=3600)
    """Seconds to wait for an answer. A function has twice as long for its first."""
    retries: int = Field(default=5, ge=0, le=10)
    """How often a request is sent again after a broken connection, a time-out or a busy server."""
    arguments: list[str] = Field(default_factory=list)
    """Further arguments for a server that chatfuzz starts."""


class AdapterTable(Connection):
    """Your own code or server, whose prompts must equal the reference's."""

    spec: str | None = None
    """As for `--adapter`."""
    conversions: list[Conversion] = Field(default_factory=list)
    """What the adapter does to a request on purpose, besides what its server is documented to do."""
    expected: str | None = None
    """As for `--expected`: the function that turns a request into the one that the gateway means to send."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The gateway's budget: no prompt that it serves has more tokens."""
    sanitises: bool | list[Place] = False
    """Where no text can become a control token: everywhere, or in these groups of fields."""
    replaces_system: bool = False
    """The gateway drops a request's own system prompt on purpose."""
    validates: bool = False
    """The adapter must refuse all that the contract refuses, also where the template would render it."""
    engines: list[str] = Field(default_factory=list)
    """Other implementations to compare as well: `minijinja[:SERVER]`, `mistral-common:FILE`."""

    @property
    def promises(self) -> Promises:
        places = PLACES if self.sanitises is True else self.sanitises or ()
        return Promises(self.max_tokens, frozenset(places), self.replaces_system)


class ParserTable(Connection):
    """What turns the model's output back into a message."""

    spec: str | None = None
    """As for `--parser`."""
