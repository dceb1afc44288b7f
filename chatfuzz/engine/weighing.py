"""What a reduced violation amounts to: which features name it, whether it counts, and how much."""

from __future__ import annotations

from collections.abc import Iterable
from typing import get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.results import Finding, Severity
from chatfuzz.data.situations import Situation
from chatfuzz.properties.base import Property, Violation

# Damage that names its cause. Any input that shows it shows the same fault, so the reducer may swap inputs.
_NAMED = (
    *("unescaped", "escaped", "escaped_twice", "ascii_escaped", "html_escaped", "python_repr", "retyped"),
    *("trimmed", "malformed", "laid_out", "raw_json", "sentencepiece", "tokenized differently", "ids"),
)
# Damage that no argument or message key can excuse.
_GARBLED = ("altered", "truncated", "normalised", "ascii_escaped", "html_escaped", "mutated")
_ABOUT_MARKERS = ("turns_open_and_close", "answer_is_opened", "transcript_is_closed")
_LARGE = ("long_text", "long_history", "many_tools", "many_calls")
_UNEVEN = ("consecutive_user", "consecutive_assistant", "assistant_first", "late_system")
_RARE = ("system_only", "unanswered_call")


def names_its_cause(violation: Violation) -> bool:
    return violation.damage in _NAMED or violation.site is not None


def naming_features(violation: Violation, features: frozenset[str]) -> frozenset[str]:
    """A serving path's limit is passed as well by one kind of size as by another."""
    return (
        frozenset({"large"})
        if violation.path != "reference" and not features.isdisjoint(_LARGE)
        else features
    )


def is_echo(
    prop: Property, violation: Violation, features: frozenset[str], earlier: Iterable[Finding]
) -> bool:
    """Whether an earlier finding about the turn markers already names this one's cause."""
    causes = [f for f in earlier if f.property in _ABOUT_MARKERS and f.property != prop.name]
    if violation.echo and any(set(cause.features) == features for cause in causes):
        return True
    # A header that is written with the user's turn is out of place wherever turns do not alternate.
    attached = any(cause.damage == "start_unasked" and cause.features == ["flag_off"] for cause in causes)
    about_header = prop.topic in ("turns", "assistant_start") and violation.field == "assistant"
    return attached and about_header and not features.isdisjoint(_UNEVEN)


def is_guesswork(prop: Property, violation: Violation, features: frozenset[str]) -> bool:
    """What a template's own arguments and message keys should do, only the contract's examples can say."""
    general = prop.check.__module__.startswith("chatfuzz.") and prop.topic != "layout"
    excusable = violation.damage not in _GARBLED or violation.field == "ids"
    special = not features.isdisjoint({"option", "extra_key"})
    return general and excusable and special and violation.path == "reference"


def severity_of(
    prop: Property, violation: Violation, features: frozenset[str], contract: Contract
) -> Severity:
    """A fault is only a hazard if it needs a request that servers rewrite, or that hardly anyone sends."""
    converted = [name for name in get_args(Situation) if contract.roles.rule(name).policy == "convert"]
    unusual = not features.isdisjoint({*converted, *_RARE}) or is_guesswork(prop, violation, features)
    if unusual and violation.path == "reference" and prop.topic != "layout":
        return "warning"
    return violation.severity or prop.severity
