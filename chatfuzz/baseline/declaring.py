"""Make an inferred contract strict: declare the trimming, refusals and wire shapes that many cases show."""

from __future__ import annotations

from typing import get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import TextKind
from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER
from chatfuzz.data.shapes import SHAPES
from chatfuzz.data.situations import Place, Situation, reasoning_place
from chatfuzz.engine.judge import violations
from chatfuzz.engine.stream import gate_cases
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.properties.reasoning import reasoning_kept_as_declared
from chatfuzz.properties.rendering import refusals_enforced, template_renders
from chatfuzz.reduce.reducer import reduce
from chatfuzz.rendering.rendering import NotApplicable
from chatfuzz.rendering.spellings import trimmed_edges
from chatfuzz.rendering.subject import Subject

_SAMPLE = 900


def declared(subject: Subject) -> Contract:
    """The contract that `init` writes."""
    contract = subject.contract
    refused = [name for name in get_args(Situation) if contract.roles.rule(name).policy == "refuse"]
    # Begin with the strictest claims, and withdraw each that some case disproves.
    contract = contract.having("roles", enforced=refused)
    contract = contract.having("content", shapes=list(SHAPES))
    contract = contract.having("tools", exact_descriptions=contract.tools.supported)
    strict = subject.under(contract)
    sample = list(gate_cases(strict, _SAMPLE, seed=-1))
    contract = _with_refusals(strict, sample)
    return _withdrawn(subject.under(contract), sample)


def _with_refusals(subject: Subject, sample: list[Case]) -> Contract:
    def refused(case: Case) -> bool:
        return any(v.damage == "refused" for v in violations(template_renders, subject.render(case)))

    found: list[frozenset[str]] = []
    for case in sample:
        if refused(case) and not any(known <= subject.render(case).features for known in found):
            needed = reduce(case, refused, subject.contract).sufficient
            found = [*(known for known in found if not needed <= known), needed]
    listed = [[name for name in ORDER if name in features] for features in found if features]
    return subject.contract.having("refusals", features=[*subject.contract.refusals.features, *listed])


def _withdrawn(subject: Subject, sample: list[Case]) -> Contract:
    contract = subject.contract
    enforced, shapes = set(contract.roles.enforced), set(contract.content.shapes)
    unsure: set[Place] = set()
    seen: set[str] = set()
    trimmed: set[tuple[str, str]] = set()
    eos = subject.bundle.special_tokens.get("eos_token")
    writes_eos = not eos
    for case in sample:
        rendering = subject.render(case)
        if rendering.refusal is not None:
            if violations(refusals_enforced, rendering):
                enforced.discard(rendering.refusal.situation)
            continue
        for shape in rendering.shapes.keys() & shapes if len(rendering.shapes) == 1 else ():
            seen.add(shape)
            if violations(equal_shapes_render_alike, rendering):
                shapes.discard(shape)
        unsure.update(
            reasoning_place(case.messages, v.at or 0)
            for v in violations(reasoning_kept_as_declared, rendering)
            if v.damage != "duplicated"
        )
        try:
            rendering = rendering.canonical
            writes_eos = writes_eos or str(eos) in rendering.frame.text
            for damage in rendering.alignment.damage:
                if damage.kind == "laid_out":
                    contract = contract.having("tools", exact_descriptions=False)
                if damage.kind == "trimmed":
                    trimmed.update(
                        (damage.field.kind, edge) for edge in trimmed_edges(damage.field.text, damage.shown)
                    )
        except NotApplicable:
            continue
    trim: dict[str, str] = {}
    for kind in get_args(TextKind):
        # A developer message takes a system message's path, but is seen too seldom to speak for itself.
        edges = [
            edge
            for edge in ("start", "end")
            if trimmed & {(kind, edge), ("system" if kind == "developer" else kind, edge)}
        ]
        if edges:
            trim[kind] = edges[0] if len(edges) == 1 else "both"
    reasoning = contract.reasoning
    contract = contract.having(
        "roles", enforced=[name for name in contract.roles.enforced if name in enforced]
    )
    contract = contract.having("content", trim=trim, shapes=sorted(shapes & seen))
    keep, drop = (
        [place for place in places if place not in unsure] for places in (reasoning.keep, reasoning.drop)
    )
    contract = contract.having("reasoning", keep=keep, drop=drop)
    return contract if writes_eos else contract.having("tokens", eos="never")
