"""A source's other templates: the named ones, and the copy that a processor would use.

Each is a target of its own, with an inferred contract. Its findings join those of the source's own template,
so a fault that several share stays one finding.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation, plain_tool
from chatfuzz.data.case import Case
from chatfuzz.data.results import Tally, TargetResult
from chatfuzz.engine.target import Target
from chatfuzz.inference.infer import infer
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference

_CHOSEN = ("default", "tool_use")
"""transformers chooses between these itself, so the source's own target covers both."""
_USUAL = {"documents": [{"title": "Notes", "text": "Nothing to add."}], "tools": [plain_tool(9)]}


def with_siblings(target: Target, work: Callable[[Target], TargetResult]) -> TargetResult:
    """What `work` gives for the target, and then for each of its other templates."""
    result = work(target)
    if "tool_use" in target.subject.bundle.templates:
        for finding in result.findings:
            if finding.case.get("tools") is not None:
                finding.message = f"In the template named 'tool_use': {finding.message}"
    for label, sibling in _siblings(target):
        _join(result, work(sibling), label)
    return result


def _siblings(target: Target) -> Iterator[tuple[str, Target]]:
    bundle = target.subject.bundle
    named = {f"the template named {n!r}": text for n, text in bundle.templates.items() if n not in _CHOSEN}
    copies = {f"the processor's template in {n}": text for n, text in bundle.processor_templates.items()}
    for label, text in (named | copies).items():
        if label in copies:
            reference = Reference(bundle.with_template(text))
        else:
            # A processor is not given a named template unless asked, so its configs say nothing of this one.
            reference = _supplied(replace(bundle.with_template(text), packaging=None))
        subject, _ = infer(reference)
        if not target.subject.inferred:
            subject = subject.under(_excusing(subject.contract, target.subject.contract), inferred=True)
        yield label, replace(target, subject=subject, notes=[])


def _excusing(inferred: Contract, declared: Contract) -> Contract:
    """What a family never sends to its model, it does not send to any of its templates."""
    unsent = {
        name: rule for name, rule in declared.roles if getattr(rule, "policy", None) in ("refuse", "convert")
    }
    return inferred.having("roles", **unsent)


class _Supplying(Reference):
    """A template that is only meant for requests with documents or tools gets some with every request."""

    def __init__(self, bundle: Bundle, needs: list[str]) -> None:
        super().__init__(bundle)
        self._needs = needs

    def _arguments(self, case: Case) -> dict[str, Any]:
        arguments = super()._arguments(case)
        return arguments | {name: _USUAL[name] for name in self._needs if not arguments[name]}


def _supplied(bundle: Bundle) -> Reference:
    """With the least that makes it give a prompt. If nothing does, with all that it reads."""
    read = [name for name in _USUAL if re.search(rf"\b{name}\b", bundle.templates["default"])]
    for needs in ([], *([name] for name in read)):
        if isinstance(_Supplying(bundle, needs).render(conversation("user")), str):
            return _Supplying(bundle, needs)
    return _Supplying(bundle, read)


def _join(result: TargetResult, other: TargetResult, label: str) -> None:
    known = {finding.id for finding in result.findings}
    new = [finding for finding in other.findings if finding.id not in known]
    for finding in new:
        finding.message = f"In {label}: {finding.message}"
    result.findings = sorted([*result.findings, *new], key=lambda f: (f.known, f.severity != "error"))
    # An open regression holds as long as it fails in any of the templates.
    failing = {finding.id for finding in new}
    result.problems = [p for p in result.problems if p.kind != "regression" or p.name not in failing]
    result.cases += other.cases
    for name, tally in other.properties.items():
        own = result.properties.get(name, Tally())
        checked = own.checked + tally.checked
        result.properties[name] = Tally(
            checked=checked,
            violated=own.violated + tally.violated,
            not_applicable=result.cases - checked,
            not_run=None if checked else own.not_run,
        )
    shared = [f.id for f in other.findings if f.id in known and f.severity == "error"]
    note = f"{other.cases:,} of the cases went to {label}."
    note += f" It also shows {', '.join(shared)}." if shared else ""
    note += "".join(f" {problem.message}" for problem in other.problems if problem.kind == "unchecked")
    result.notes.append(note)
