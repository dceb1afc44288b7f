"""A prompt depends on its request alone."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator
from datetime import datetime

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, require
from chatfuzz.rendering.rendering import Rendering

_OTHER = Case([{"role": "user", "content": "Another conversation."}])
_LATER = datetime(2031, 11, 25, 23, 47, 19)
_NAMES = [*calendar.month_name[1:], *calendar.day_name, *calendar.month_abbr[1:], *calendar.day_abbr]
_DATE = re.compile(rf"\d+|{'|'.join(_NAMES)}|[AP]M")


@invariant(every=16)
def rendering_is_pure(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The same request gives different prompts, or comes back changed, so no cache or test can be trusted."""
    reference = rendering.subject.reference
    copy = Case.from_dict(rendering.case.to_dict())
    reference.render(_OTHER)
    again = reference.render(copy)
    if copy.key != rendering.case.key:
        yield Violation("request", Damage.MUTATED, "Rendering changes the request that it is given.")
    elif again != rendering.text:
        expected = again if isinstance(again, str) else None
        message = "The same request gives another prompt the second time."
        yield Violation("request", Damage.UNSTABLE, message, expected=expected, labels=("first", "second"))


def _alike_but_for_dates(first: str, second: str) -> bool:
    lines = zip(first.split("\n"), second.split("\n"), strict=True)
    return first.count("\n") == second.count("\n") and all(
        one == other or _DATE.sub("", one) == _DATE.sub("", other) for one, other in lines
    )


@invariant(every=16)
def clock_changes_only_the_date(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The prompt changes overnight in ways that no snapshot shows."""
    reference = rendering.subject.reference
    require(reference.reads_clock, "the template does not read the clock")
    later = reference.render(rendering.case, now=_LATER)
    if later == rendering.text:
        return
    if not isinstance(later, str) or not _alike_but_for_dates(later, rendering.text):
        message, damage = "At another time, more than the date changes.", Damage.MORE_THAN_DATE
    elif not contract.generation.date:
        message, damage = (
            "The prompt holds the date, which the contract does not declare.",
            Damage.UNDECLARED_DATE,
        )
    else:
        return
    expected = later if isinstance(later, str) else None
    yield Violation("clock", damage, message, expected=expected, labels=("now", "later"))
