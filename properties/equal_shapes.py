"""Requests that mean the same give the same prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.data.results import Severity
from chatfuzz.data.shapes import SHAPES, canonical
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Violation, invariant, need
from chatfuzz.rendering.arguments import read_call
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering


@invariant(severity="warning", given="accepted")
def equal_shapes_render_alike(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Clients send any of these shapes. Most servers convert them first; a direct caller gets the fault."""
    need(rendering.shapes, "the case has no other wire shape")
    plain = rendering.canonical
    wanted = plain.text
    for shape, index in rendering.shapes.items():
        variant = rendering
        if len(rendering.shapes) > 1:
            variant = rendering.variant(canonical(rendering.case, contract.usual, keep=shape)[0])
        nulls = any(value is None for message in variant.case.messages for value in message.values())
        for keep_nulls in (True, False) if nulls else (False,):
            reference = rendering.subject.reference
            outcome = reference.render_keeping_nulls(variant.case) if keep_nulls else variant.outcome
            declared = shape in contract.content.shapes
            if outcome == wanted or not (
                damage := _damage(shape, outcome, variant, plain, keep_nulls, declared)
            ):
                continue
            field, words = SHAPES[shape].field, SHAPES[shape].words
            message = f"{words.capitalize()} {damage.message}"
            if isinstance(outcome, Failure):
                message += f" ({outcome.error}: {outcome.message[:160]})"
            if keep_nulls:
                message += ", where nulls reach the template, as in transformers 4"
            silent = damage == Damage.LOST and shape in ("parts", "string")
            severity: Severity = "error" if declared or silent else "warning"
            violation = Violation(field, damage, f"{message}.", severity, index)
            if isinstance(outcome, str):
                yield replace(
                    violation, actual=outcome, expected=wanted, labels=("this shape", "usual shape")
                )
            else:
                yield replace(violation, actual=wanted, labels=("usual shape", ""))


def _damage(
    shape: str,
    outcome: str | Failure,
    variant: Rendering,
    plain: Rendering,
    keep_nulls: bool,
    declared: bool,
) -> Damage | None:
    if isinstance(outcome, Failure):
        if outcome.kind == "crashed":
            return Damage.CRASHED
        return Damage.REFUSED if declared and outcome.kind == "refused" else None
    if plain.twin.switched or plain.twin.inline:
        return None
    located = _located(variant, keep_nulls)
    if located is None:
        return None
    usual, field = plain.located, SHAPES[shape].field
    kept = {
        (a.kind, a.message) for a in usual.anchors if a.kind in MESSAGE_KINDS or a.kind.startswith("argu")
    }
    kept |= {(a.kind, a.message) for a in usual.anchors if a.kind in ("call_name", field)}
    lost_before = sum(
        n not in usual.shown and (f.kind, f.message) in kept for n, f in enumerate(plain.twin.fields)
    )
    lost = sum(
        n not in located.shown and (f.kind, f.message) in kept for n, f in enumerate(variant.twin.fields)
    )
    if lost > lost_before:
        return Damage.LOST
    if shape == "arguments":
        return _arguments(located, usual) or (Damage.DIFFERS if _garbles(variant, plain) else None)
    for damage, pattern in (
        (Damage.PYTHON_REPR, r"""\{\\?['"](type|text)\\?['"]: \\?['"](text|zq)"""),
        (Damage.NULL_PRINTED, "None|null"),
    ):
        if len(re.findall(pattern, located.text)) > len(re.findall(pattern, usual.text)):
            return damage
    if len(variant.twin.fields) != len(plain.twin.fields) or _has_several_parts(variant):
        return (
            Damage.DIFFERS if _garbles(variant, plain) else None
        )  # How parts are joined is the template's choice.
    spaced = "".join(outcome.split()) == "".join(plain.text.split())
    return Damage.DIFFERS if declared or not spaced or _garbles(variant, plain) else None


def _garbles(variant: Rendering, plain: Rendering) -> bool:
    def damaged(rendering: Rendering) -> bool:
        alignment = rendering.alignment
        return bool(alignment.reframing) or any(damage.kind != Damage.TRIMMED for damage in alignment.damage)

    return isinstance(variant.outcome, str) and damaged(variant) and not damaged(plain)


def _has_several_parts(variant: Rendering) -> bool:
    return any(isinstance(m.get("content"), list) and len(m["content"]) != 1 for m in variant.case.messages)


def _located(variant: Rendering, keep_nulls: bool) -> Located | None:
    if not keep_nulls:
        return variant.located
    text = variant.subject.reference.render_keeping_nulls(variant.twin.case)
    return Located(variant.twin, text, variant.contract) if isinstance(text, str) else None


def _arguments(located: Located, usual: Located) -> Damage | None:
    """A string is passed through as the client spaced it, so only what reads back is compared."""
    for index, message in enumerate(located.case.messages):
        for group in range(len(calls_of(message))):
            found, before = read_call(located, index, group), read_call(usual, index, group)
            if found and before and not before[0].spellings:
                for damage in (Damage.ESCAPED_TWICE, Damage.PYTHON_REPR):
                    if damage in found[0].spellings:
                        return damage
                if found[0].spellings or (found[0].syntax, found[0].value) != (
                    before[0].syntax,
                    before[0].value,
                ):
                    return Damage.DIFFERS
    return None
