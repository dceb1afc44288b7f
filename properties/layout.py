"""The prompt has the exact wording of the approved template."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.sides import Side
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering


@invariant(given="any", compares=True)
def layout_as_declared(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A model is trained on one exact wording: a changed space, header or instruction is another prompt."""
    subject = rendering.subject
    require(subject.pinned, "the family has no approved template")
    if (approved := subject.approved) is None:
        return  # The two are the same, byte for byte.
    need(not rendering.refusal or rendering.refusal.situation != "malformed", "the case is malformed")
    comparison = subject.learnt(approved, lambda: Comparison(Side(approved), Side(subject)))
    pair = comparison.outcomes(rendering.case)
    assert pair is not None
    found = [d for d in comparison.between(rendering.case, *pair) if d.level != "calls"]
    if found:
        said = "; ".join(list(dict.fromkeys(difference.detail for difference in found))[:3])
        yield Violation(
            "wording",
            Damage.CHANGED,
            f"The prompt is not the approved template's: {said}.",
            expected=pair[0].text,
            labels=("now", "approved"),
            extent=frozenset(difference.name for difference in found),
        )
