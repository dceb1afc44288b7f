"""What a reduced violation amounts to: the features that name it, whose echo it is, and its severity."""

from __future__ import annotations

from collections.abc import Iterable
from typing import get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage, Trait, has
from chatfuzz.data.results import Finding, Severity
from chatfuzz.data.situations import Situation
from chatfuzz.properties.base import Property, Violation

_LARGE = ("long_text", "long_history", "many_tools", "many_calls")
_UNEVEN = (
    "consecutive_user",
    "consecutive_assistant",
    "assistant_first",
    "late_system",
    "answer_after_assistant",
)
_RARE = ("system_only", "unanswered_call")
_VALUES = ("number", "float", "boolean", "null", "array", "object")
_PARTS_OF_A_TURN = frozenset({"answer", "reasoning", "calls", "text_beside_call", "tools"})
_TEMPLATES_OWN = ("option", "extra_key")


def naming_features(violation: Violation, features: frozenset[str]) -> frozenset[str]:
    """A limit, of a serving path or of time, is passed as well by one kind of size as by another."""
    if violation.field == "template" and violation.damage == Damage.RUNAWAY:
        return frozenset()
    large = violation.path != "reference" and not features.isdisjoint(_LARGE)
    return frozenset({"large"}) if large else features


def echoed(
    prop: Property, violation: Violation, features: frozenset[str], earlier: Iterable[Finding]
) -> Finding | None:
    """The finding about the turn markers of which this violation is only another symptom."""
    about_header = violation.field == "assistant" and has(violation.damage, Trait.MARKERS)
    for cause in earlier:
        if cause.property != prop.name and has(cause.damage, Trait.MARKERS):
            # A header that is written with the user's turn is out of place wherever turns do not alternate.
            attached = cause.damage == Damage.START_UNASKED and cause.features == ["flag_off"]
            if (violation.echo and features == set(cause.features)) or (
                attached and about_header and not features.isdisjoint(_UNEVEN)
            ):
                return cause
    return None


def misread_alike(
    prop: Property, violation: Violation, features: frozenset[str], earlier: Iterable[Finding]
) -> Finding | None:
    """The finding in which a parser trips over the same thing, in another part of the turn.

    One routine reads the whole turn, and one reads every type of value.
    """

    def trigger(needs: Iterable[str]) -> frozenset[str]:
        return frozenset("value" if name in _VALUES else name for name in needs) - _PARTS_OF_A_TURN

    if violation.path != "parser" or not trigger(features):
        return None
    same = (f for f in earlier if f.property == prop.name and trigger(f.features) == trigger(features))
    return next(same, None)


def severity_of(
    prop: Property, violation: Violation, features: frozenset[str], contract: Contract
) -> Severity:
    """A fault of the template is only a hazard if it needs an unusual request.

    That is one which servers rewrite, or which hardly anyone sends. An argument or a key of the template's
    own may also change the format on purpose, though it never excuses a loss.
    """
    unusual = {
        *_RARE,
        *(name for name in get_args(Situation) if contract.roles.rule(name).policy == "convert"),
    }
    if isinstance(violation.damage, Damage) and not has(violation.damage, Trait.LOSS):
        unusual.update(_TEMPLATES_OWN)
    if violation.path == "reference" and not prop.compares and not features.isdisjoint(unusual):
        return "warning"
    return violation.severity or prop.severity
