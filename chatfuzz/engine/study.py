"""Complete an inferred contract from thousands of cases, so that any later change in behaviour shows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from random import Random
from typing import Any, get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Layout, Shape, TextKind
from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER
from chatfuzz.data.fields import MESSAGE_KINDS, Field, rewrite
from chatfuzz.data.situations import Place, Situation, reasoning_place
from chatfuzz.engine.examples import examples_of
from chatfuzz.engine.judge import violations
from chatfuzz.engine.reducer import reduce
from chatfuzz.engine.stream import fixed_cases, generated_cases
from chatfuzz.inference.seams import SeamLearner
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.properties.reasoning import reasoning_kept_as_declared
from chatfuzz.properties.rendering import refusals_enforced, template_renders
from chatfuzz.rendering.alignment import trimmed_edges
from chatfuzz.rendering.rendering import NotApplicable
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.conversations import Plan, make_case
from chatfuzz.strategies.sweeps import sweeps
from chatfuzz.strategies.transitions import matrix, regular_histories

_SAMPLE = 900
_SHAPES = 2200


def study(subject: Subject) -> Contract:
    """The contract that `init` writes. It takes a few seconds."""
    contract = subject.contract
    refused = [name for name in get_args(Situation) if contract.roles.rule(name).policy == "refuse"]
    # Begin with the strictest claims, and withdraw each that some case disproves.
    contract = _changed(contract, "roles", enforced=refused)
    contract = _changed(contract, "content", shapes=list(get_args(Shape)))
    contract = _changed(contract, "tools", exact_descriptions=contract.tools.supported)
    strict = subject.under(contract)
    sample = [*fixed_cases(strict), *generated_cases(strict, _SAMPLE, seed=-1)]
    contract = _with_refusals(strict, sample)
    contract = _withdrawn(subject.under(contract), sample)
    return with_layout(subject.under(contract))


def with_layout(subject: Subject) -> Contract:
    """The subject's contract, with the layout of its template as it is now."""
    subject = subject.under(subject.contract.model_copy(update={"layout": Layout()}))
    learner = SeamLearner()
    fixed = [*matrix(subject.contract), *islice(sweeps(subject.contract), 400)]
    for case in chain(fixed, _shapes(subject)):
        rendering = subject.render(case)
        if rendering.refusal is None:
            learner.observe(rendering.canonical)
    examples = examples_of(subject, fixed)
    return subject.contract.model_copy(
        update={"layout": learner.layout().model_copy(update={"examples": examples})}
    )


def _changed(contract: Contract, table: str, **values: Any) -> Contract:
    return contract.model_copy(update={table: getattr(contract, table).model_copy(update=values)})


def _with_refusals(subject: Subject, sample: list[Case]) -> Contract:
    def refused(case: Case) -> bool:
        return any(v.damage == "refused" for v in violations(template_renders, subject.render(case)))

    found: list[frozenset[str]] = []
    for case in sample:
        if refused(case) and not any(known <= subject.render(case).features for known in found):
            needed = reduce(case, refused, subject.contract).sufficient
            found = [*(known for known in found if not needed <= known), needed]
    listed = [[name for name in ORDER if name in features] for features in found if features]
    return _changed(subject.contract, "refusals", features=[*subject.contract.refusals.features, *listed])


def _withdrawn(subject: Subject, sample: list[Case]) -> Contract:
    contract = subject.contract
    enforced, shapes = set(contract.roles.enforced), set(contract.content.shapes)
    unsure: set[Place] = set()
    seen: set[Shape] = set()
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
                    contract = _changed(contract, "tools", exact_descriptions=False)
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
    contract = _changed(
        contract, "roles", enforced=[name for name in contract.roles.enforced if name in enforced]
    )
    contract = _changed(contract, "content", trim=trim, shapes=sorted(shapes & seen))
    keep, drop = (
        [place for place in places if place not in unsure] for places in (reasoning.keep, reasoning.drop)
    )
    contract = _changed(contract, "reasoning", keep=keep, drop=drop)
    return contract if writes_eos else _changed(contract, "tokens", eos="never")


def _shapes(subject: Subject) -> Iterator[Case]:
    """Many histories with plain tools, and with edges on every text that show how it is trimmed."""
    random, contract = Random(0), subject.contract

    def edged(field: Field) -> str:
        spoken = field.kind in MESSAGE_KINDS or field.kind == "reasoning"
        return f"\n X{field.message} \n" if spoken and field.text else field.text

    yield from (rewrite(case, edged) for case in regular_histories(contract))
    for number in range(_SHAPES):
        tools, reasoning, extras = (random.random() < share for share in (0.6, 0.7, 0.3))
        plan = Plan(tools, reasoning, irregular=False, shapes=False, extras=extras, plain_tools=True)
        case = make_case(random, contract, plan)
        if len(case.messages) < 12 or number % 4 == 0:
            yield rewrite(case, edged)
