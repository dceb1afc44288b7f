"""The interfaces of the paths that are compared with the reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from chatfuzz.data.case import Case, Json
from chatfuzz.data.outcome import Outcome

Conversion = Literal[
    "tool_key_order",
    "tool_defaults",
    "developer_as_system",
    "system_first",
    "join_parts",
    "concatenate_parts",
    "text_as_parts",
    "null_content",
    "parse_arguments",
    "reasoning_field",
    "empty_lists",
    "merge_consecutive",
    "final_assistant_prefill",
]
"""The rewritings of a request that an adapter may declare. The list is closed: none of them loses text."""


class Adapter(Protocol):
    """Builds a prompt from a case as a user's gateway or a server does."""

    label: str
    """The spec without credentials: safe to print and to store."""
    conversions: frozenset[Conversion] = frozenset()
    """What it is documented to do to a request before rendering."""
    function: Callable[..., object] | None = None
    """The user's own code behind it, from whose constants cases are made."""
    remote: bool = False
    """Each case costs a request."""
    engine: bool = False
    """Another implementation of the template or the format, which is not expected to validate requests."""
    text_only: bool = False
    """It has answered with text and no IDs, so its tokenization is not checked."""
    omits_bos: bool = False
    """Its text may lack a leading BOS, which its tokenizer adds later."""
    note: str | None = None
    """For the report: how it was asked, and what that leaves unchecked."""
    caveat: str | None = None
    """What had to be changed before it would take the template at all."""

    def equivalent(self, case: Case) -> Case | None:
        """The case that the reference must get to be asked the same thing; None if the adapter cannot be."""
        return case

    def serve(self, case: Case) -> Outcome:
        """Raises ServingError if the adapter cannot be reached; any other failure is a refusal."""

    def close(self) -> None:
        """Release connections."""
        return


@dataclass(frozen=True)
class Output:
    """An assistant turn as a model would generate it."""

    request: Case
    """What the model was asked."""
    prompt: str
    text: str
    """What follows the prompt, without the token that stops generation."""
    stop: str = ""


@dataclass(frozen=True)
class Parsed:
    """What a parser made of an output."""

    content: str = ""
    reasoning: str = ""
    calls: tuple[tuple[str, Json], ...] = ()
    """Each call's name and arguments. Arguments that are not JSON stay a string."""
    error: str | None = None
    declined: str | None = None
    """What a server said that would not take the request, so that nothing was parsed."""


class Parser(Protocol):
    """Turns a model's raw output back into a message."""

    label: str
    """The spec without credentials: safe to print and to store."""
    function: Callable[..., object] | None = None
    """The user's own code behind it, from whose constants cases are made."""
    remote: bool = False
    """Each piece costs a request."""
    note: str | None = None
    """For the report: how it was asked."""

    def parse(self, output: Output) -> Parsed | None:
        """None if this output cannot be put to the parser. Raises ServingError if it cannot be reached."""

    def stream(self, output: Output, cuts: Sequence[float]) -> Parsed | None:
        """Parse piece by piece, cutting at these fractions of the output. None if it does not stream."""
        return None

    def close(self) -> None:
        """Release connections."""
        return
