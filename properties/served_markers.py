"""Where a gateway says that it sanitises, no text becomes a control token."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from chatfuzz.compare import texts
from chatfuzz.compare.meant import NOUNS
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import GROUPS, MESSAGE_KINDS, Field, rewrite
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.promises import PLACES
from chatfuzz.data.results import Severity
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.properties.served import about, served_of
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import any_of, contains_any
from chatfuzz.serving.intent import Intent

_FENCE = re.compile(rf"zq({'|'.join(PLACES)})(in|out)xz")
_REAL = "zqrealxz"


def _plain(text: str) -> str:
    """As it may be after a gateway has unescaped or normalised it, which it may do too late."""
    return texts.folded(text, (Damage.TEXT_ESCAPED, Damage.TEXT_NORMALISED))


def _fenced(rendering: Rendering, intent: Intent) -> Case:
    """The case with a word at each end of every text that holds a marker. Parts may hold one together."""
    case, signs = rendering.case, rendering.contract.signs
    markers = rendering.subject.learnt(_plain, lambda: any_of(tuple(map(_plain, intent.markers))))

    def fence(field: Field) -> str:
        place = GROUPS.get(field.kind, field.kind)
        # A template writes markers of its own where it finds a switch.
        if place not in intent.promises.sanitises or contains_any(field.text, signs):
            return field.text
        start, end = f"zq{place}inxz", f"zq{place}outxz"
        if markers.search(_plain(field.text)):
            return start + field.text + end
        parts = case.messages[field.message].get("content") if field.kind in MESSAGE_KINDS else None
        if not isinstance(parts, list) or not all(part.get("text") for part in parts):
            return field.text
        split = markers.search(_plain(text_of(case.messages[field.message]))) is not None
        first, last = split and field.group == 0, split and field.group == len(parts) - 1
        return start * first + field.text + end * last

    return rewrite(case, fence)


def _revealed(rendering: Rendering, intent: Intent, reply: Outcome) -> str:
    """The prompt with a word at each end of every real control token."""
    if reply.ids is None:
        return any_of(tuple(intent.markers)).sub(rf"{_REAL}\1{_REAL}", reply.text or "")
    reference, markers = rendering.subject.reference, set(intent.markers)
    controls = reference.control_tokens
    runs = groupby((n for n in reply.ids if n >= 0), lambda number: controls.get(number) in markers)
    return "".join(
        "".join(_REAL + controls[n] + _REAL for n in ids) if real else reference.decode(list(ids))
        for real, ids in runs
    )


@invariant(given="accepted")
def served_text_forges_no_token(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The sanitiser leaves a way through, so whoever writes that text can speak as the system."""
    intent = rendering.subject.intent
    require(intent and intent.promises.sanitises, "the gateway is not said to sanitise")
    assert intent is not None
    served, fenced = served_of(rendering), _fenced(rendering, intent)
    need(fenced.key != rendering.case.key, "no sanitised field holds a control token")
    reply = served.parity.adapter.serve(fenced)
    need(reply.refusal is None, "the adapter refuses the case")
    text = _revealed(rendering, intent, reply)
    for start, end in pairwise(_FENCE.finditer(text)):
        place = start[1]
        inside = text[start.end() : end.start()] if (start[2], end[1], end[2]) == ("in", place, "out") else ""
        for token in dict.fromkeys(inside.split(_REAL)[1::2]):
            # A token that the format never writes has no trained meaning to borrow.
            own = token in intent.own_markers
            severity: Severity = "error" if own else "warning"
            message = (
                f"The gateway is said to sanitise, but text in {NOUNS[place]} "
                f"becomes the control token {token!r}."
            )
            found = about(served, "text" if own else "other token", Damage.INJECTED, message)
            yield replace(found, severity=severity, extent=frozenset({place, token} if own else {place}))
