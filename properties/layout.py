"""The prompt has the exact wording that the contract records."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.conditions import context_of
from chatfuzz.rendering.effects import effect_of, lost_fields
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.seams import facts_of, flawed, without_markers


def _change(found: str, declared: str) -> str:
    """Both texts, from just before their first difference."""
    start = max(0, shared_length(found, declared) - 30)
    lead = "…" if start else ""
    found, declared = (lead + text[start : start + 100] for text in (found, declared))
    return f"{found!r}, where the contract has {declared!r}"


@invariant(given="any")
def layout_as_declared(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A model is trained on one exact wording: a changed space, header or instruction is another prompt."""
    layout, subject = contract.layout, rendering.subject
    require(layout.seams or layout.examples, "the contract records no layout")
    need(not rendering.refusal or rendering.refusal.situation != "malformed", "the case is malformed")
    if example := subject.examples.get(rendering.twin.case.key):
        effect = effect_of(rendering)
        if effect != example.effect and len(lost_fields(rendering)) >= example.lost:
            yield Violation("wording", "changed", f"This request gives {_change(effect, example.effect)}.")
        return
    need(rendering.refusal is None, "the contract refuses the case")
    rendering = rendering.canonical
    for fact in facts_of(rendering):
        seams = subject.seams.get(fact.at)
        if not seams:
            names = {name.partition(" ")[0] for name in fact.at.split(" > ")}
            if (
                fact.gap >= 0
                and "(" not in fact.at
                and names.isdisjoint(layout.lost)
                and set(lost_fields(rendering)) <= set(layout.lost)
            ):
                message = f"The prompt has fields in an order that the contract does not know: [{fact.at}]."
                yield Violation("wording", "changed", message, twin_char=fact.char)
            continue
        if all(seam.text == fact.text for seam in seams):
            continue
        located = rendering.located
        context = context_of(located, fact).items()
        seam = next((seam for seam in seams if seam.when.items() <= context), None)
        if seam is None or seam.text is None or seam.text == fact.text:
            continue
        alike = without_markers(seam.text, located) == without_markers(fact.text, located)
        if alike and seam.loose:
            continue
        echo = alike and flawed(located, fact)
        message = f"At [{fact.at}] the prompt has {_change(fact.text, seam.text)}."
        yield Violation("wording", "markers" if echo else "changed", message, twin_char=fact.char, echo=echo)
