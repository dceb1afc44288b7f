"""How a property is written."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.extent import Extent
from chatfuzz.data.results import Severity
from chatfuzz.rendering.rendering import NotApplicable, Rendering

__all__ = ["NotApplicable", "Property", "Violation", "invariant", "need", "need_tokenizer", "require"]

Given = Literal["canonical", "accepted", "any"]


@dataclass(frozen=True)
class Violation:
    """One thing wrong with one case. `field`, `damage` and `path` go into the finding's id: no free text."""

    field: str
    """The kind of field, such as `user` or `argument`."""
    damage: str
    """The kind of damage: a member of `Damage`, or a project's own word."""
    message: str
    severity: Severity | None = None
    """In place of the property's own."""
    at: int | None = None
    """The index of the message concerned."""
    char: int | None = None
    """The place of the damage in the prompt."""
    twin_char: int | None = None
    """The same, where it was found in the twin's prompt."""
    actual: str | list[int] | None = None
    """The faulty prompt or IDs, if they are not the reference's."""
    expected: str | list[int] | None = None
    labels: tuple[str, str] = ("actual", "expected")
    path: str = "reference"
    site: object = None
    """Tells causes apart within one run, as a template's line does. It is no part of the id."""
    echo: bool = False
    """It counts under a finding about the turn markers that needs the same features, if there is one."""
    case: Case | None = None
    """The request that fails, where the property made it from the one that it was given."""
    extent: Extent = frozenset()
    """The places and characters that it touches, where `field` does not tell."""
    trained: list[int] | None = None
    """The positions in the IDs of `actual` that have a label."""


Check = Callable[[Rendering, Contract], Iterable[Violation]]


@dataclass(frozen=True)
class Property:
    """A property is known by its name: pytest imports its module a second time."""

    name: str
    why: str
    check: Check
    severity: Severity
    given: Given
    every: int
    once: bool
    tokenizes: bool
    compares: bool


def invariant(
    *,
    severity: Severity = "error",
    given: Given = "canonical",
    every: int = 1,
    once: bool = False,
    tokenizes: bool = False,
    compares: bool = False,
) -> Callable[[Check], Property]:
    """Make a property of a function that yields every violation. Its docstring says what breaks.

    `given` chooses the renderings: `canonical`, accepted cases that rendered, in the template's own wire
    shapes; `accepted`, accepted cases as they came, rendered or not; `any`, refused ones too.
    A costly property may look at one generated case in `every`; one that judges the bundle runs `once`.
    One that `tokenizes` the prompt gets only a share of the very long generated cases.
    One that `compares` it with another prompt needs no rule for what is right. So it also gets the guesses
    at a template's own arguments and keys, and an unusual request does not lower its findings to warnings.
    """

    def decorate(check: Check) -> Property:
        why = " ".join((inspect.getdoc(check) or "").split())
        return Property(check.__name__, why, check, severity, given, every, once, tokenizes, compares)

    return decorate


def need(condition: object, reason: str) -> None:
    """Leave the property, as not applicable, unless the condition holds."""
    if not condition:
        raise NotApplicable(reason)


class Unsupported(NotApplicable):
    """The property has nothing to say about any case of this subject."""


def require(condition: object, reason: str) -> None:
    """Like `need`, for a condition on the bundle or the contract: the property is not asked again."""
    if not condition:
        raise Unsupported(reason)


def need_tokenizer(rendering: Rendering) -> None:
    require(rendering.subject.bundle.tokenizer is not None, "there is no tokenizer")
