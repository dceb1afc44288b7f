"""Complete an inferred contract from thousands of cases, so that any later change in behaviour shows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from random import Random
from typing import Any, get_args

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.schema import Example, Layout, Shape, TextKind
from chatfuzz.data.case import Case
from chatfuzz.data.features import ORDER
from chatfuzz.data.fields import MESSAGE_KINDS, Field, rewrite
from chatfuzz.data.situations import Situation, reasoning_place
from chatfuzz.engine.judge import violations
from chatfuzz.engine.reducer import reduce
from chatfuzz.engine.stream import fixed_cases, generated_cases
from chatfuzz.engine.texts import with_placeholders
from chatfuzz.inference.seams import SeamLearner
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Property
from chatfuzz.properties.content import text_intact
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.properties.reasoning import reasoning_kept_as_declared
from chatfuzz.properties.rendering import refusals_enforced, template_renders
from chatfuzz.properties.roles import messages_kept
from chatfuzz.properties.tool_calls import arguments_read_back, calls_kept
from chatfuzz.rendering.alignment import trimmed_edges
from chatfuzz.rendering.layout import effect_of, lost_fields, plain_counterpart
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER
from chatfuzz.strategies.conversations import Plan, make_case
from chatfuzz.strategies.probes import template_probes
from chatfuzz.strategies.sweeps import sweeps
from chatfuzz.strategies.transitions import irregular_histories, matrix

_SAMPLE = 900
_SHAPES = 3000
_MOST_EXAMPLES = 300


def study(subject: Subject) -> Contract:
    """The contract that `init` writes. It takes a few seconds."""
    contract = subject.contract
    refused = [name for name in get_args(Situation) if contract.roles.rule(name).policy == "refuse"]
    # Begin with the strictest claims, and withdraw each that some case disproves.
    contract = _changed(contract, "roles", enforced=refused)
    contract = _changed(contract, "content", shapes=list(get_args(Shape)))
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
    candidates = chain(
        fixed, irregular_histories(subject.contract), template_probes(subject.contract, subject.analysis)
    )
    examples = list(islice(_examples(subject, candidates), _MOST_EXAMPLES))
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
    unsure, seen, trimmed = set(), set(), set()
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

    for number in range(_SHAPES):
        plan = Plan(*(random.random() < share for share in (0.6, 0.7, 0, 0, 0.3, 0)), plain_tools=True)
        case = make_case(random, contract, plan)
        if len(case.messages) < 12 or number % 4 == 0:
            yield rewrite(case, edged)


def _examples(subject: Subject, candidates: Iterable[Case]) -> Iterator[Example]:
    """The cases that no seam describes, and that show something which no earlier one does."""
    seen = set()
    for candidate in candidates:
        rendering = subject.render(_short(candidate, subject))
        if len(rendering.case.messages) > 6 or len(rendering.case.key) > 1500:
            continue
        if isinstance(rendering.outcome, Failure) and rendering.outcome.kind != "refused":
            continue
        effect = effect_of(rendering)
        group = (effect, rendering.outcome.line) if isinstance(rendering.outcome, Failure) else effect
        if group in seen or not _is_telling(rendering) or _has_own_fault(rendering):
            continue
        seen.add(group)
        request = rendering.case.to_dict()
        yield Example(
            case=json.dumps(request, ensure_ascii=False), effect=effect, lost=len(lost_fields(rendering))
        )


def _short(case: Case, subject: Subject) -> Case:
    """The case with a placeholder for each marker of its twin, so that switches stay where they are."""
    twin = subject.render(case).twin
    if twin.switched or twin.inline:
        return case
    return with_placeholders(
        case, subject.contract.tools.call_id, lambda field: bool(field.text.strip()), distinct=True
    )


def _is_telling(rendering: Rendering) -> bool:
    if isinstance(rendering.outcome, Failure):
        return True
    if rendering.refusal is not None:
        return rendering.refusal.situation not in ("tools", "documents", "conflicting_modes")
    try:
        plain = plain_counterpart(rendering)
        text = rendering.located.text
        # Text with a switch that the template only passes on.
        for message in rendering.twin.case.messages:
            if isinstance(content := message.get("content"), str) and (first := MARKER.search(content)):
                text = text.replace(content, first[0])
        if MARKER.sub("", text) == MARKER.sub("", plain.located.text):
            return False
        tools = rendering.contract.tools
        constructs = rendering.features - {"answer", "tools", "calls", "results"}
        if tools.schemas == "json" and rendering.case.tools and len(rendering.case.messages) == 1:
            if constructs and not constructs & {
                "option",
                "bare_function",
                "schema_extra",
                "no_description",
                "no_parameters",
            }:
                return False  # A schema in JSON is read back whole.
        return True
    except NotApplicable:
        return False


_OWN_FAULTS: tuple[Property, ...] = (
    equal_shapes_render_alike,
    arguments_read_back,
    text_intact,
    calls_kept,
    messages_kept,
)


def _has_own_fault(rendering: Rendering) -> bool:
    """A defect must not be recorded as the right wording. One that every such case has, says nothing here."""
    if rendering.refusal is not None or not rendering.features.isdisjoint({"option", "extra_key"}):
        return False
    plain = plain_counterpart(rendering)
    return any(len(violations(prop, rendering)) > len(violations(prop, plain)) for prop in _OWN_FAULTS)
