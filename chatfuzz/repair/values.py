"""Proposals for values that are changed on their way into the prompt, or crash the template."""

from __future__ import annotations

import json
from collections.abc import Iterator

from jinja2 import Undefined, nodes

from chatfuzz.data.damage import Damage
from chatfuzz.locate.suspects import is_printed
from chatfuzz.locate.trace import Event
from chatfuzz.repair.draft import Draft
from chatfuzz.repair.edits import Proposal

_MISSPELT = (Damage.PYTHON_REPR, Damage.RETYPED, Damage.MALFORMED, Damage.NULL_PRINTED)


def proposals(draft: Draft) -> Iterator[Proposal]:
    damage = draft.violation.damage
    if damage in _MISSPELT and draft.violation.field not in ("parts", "content"):
        yield from _as_json(draft)
    if damage in (Damage.UNESCAPED, Damage.OVERRUN):
        yield from _escaped(draft)
    if damage == Damage.CRASHED and not draft.scene.of_shape:
        yield from _made_fit(draft)
    if damage == Damage.ASCII_ESCAPED:
        calls = [f for f in draft.syntax.each(nodes.Filter) if f.name == "tojson" and (f.args or f.kwargs)]
        edits = []
        for call in calls:
            options = [f"{k.key}={draft.text(k.value)}" for k in call.kwargs if k.key != "ensure_ascii"]
            if call.node is not None and (call.args or len(options) < len(call.kwargs)):
                listed = f"({', '.join(options)})" if options else ""
                edits.append(draft.swap(call, f"{draft.text(call.node)} | tojson{listed}"))
        yield Proposal("Write text beyond ASCII as it is", edits)


def _made_fit(draft: Draft) -> Iterator[Proposal]:
    """A value is missing, or of a type that the expression cannot take."""
    trace = draft.scene.trace
    given = trace.unfinished.children if trace.unfinished else trace.events[-1:]
    for event in (event for event in given if not isinstance(event.value, str)):
        node, own = event.node, draft.text(event.node)
        parent = draft.syntax.parent(node)
        if event.value is not None and not isinstance(event.value, Undefined):
            if isinstance(parent, nodes.Add):
                for text in (f"{own} | tojson", f"({own} if {own} is string else {own} | tojson)"):
                    yield Proposal(f"Write {own} as JSON", [draft.swap(node, text)])
            continue
        title = f"Allow for a missing {own}"
        for nothing in (draft.quoted(""), "[]", "{}")[isinstance(parent, nodes.For) :]:
            yield Proposal(title, [draft.swap(node, f"{own} or {nothing}", loose=True)])
        if (tag := draft.tags.of(node)).word == "=":
            yield Proposal(title, draft.tags.around(tag, tag, [f"if {own}"], ["endif"]))


def _as_json(draft: Draft) -> Iterator[Proposal]:
    printed = {id(e.node): e.node for e in draft.scene.trace.events if is_printed(draft.scene, e)}
    for node in printed.values():
        own, parent = draft.text(node), draft.syntax.parent(node)
        outer = parent if isinstance(parent, nodes.Filter) and parent.name == "string" else node
        either, title = f"{own} if {own} is string else {own} | tojson", f"Write {own} as JSON"
        choice = draft.syntax.parent(outer)
        if isinstance(choice, nodes.CondExpr) and "tojson" in draft.text(choice):
            yield Proposal(title, [draft.swap(choice, either, loose=True)])
        yield Proposal(
            title, [draft.swap(outer, f"{own} | tojson", loose=draft.text(outer) != draft.bare(outer))]
        )
        yield Proposal(title, [draft.swap(outer, either, loose=True)])


def _escaped(draft: Draft) -> Iterator[Proposal]:
    """A value stands between quotes that the template writes by hand."""
    trace = draft.scene.trace
    odd = [
        f.text
        for f in draft.scene.rendering.twin.fields
        if json.dumps(f.text)[1:-1] != f.text or "'" in f.text
    ]
    for number, event in enumerate(trace.events):
        node, parent = event.node, draft.syntax.parent(event.node)
        if event.value not in odd or not isinstance(parent, nodes.Add | nodes.Concat | nodes.Output):
            continue
        own, title = draft.text(node), f"Escape {draft.text(node)} between its quotes"
        if f"'{event.value}'" in trace.text:
            pairs = (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r"))
            replaced = "".join(f" | replace({draft.quoted(old)}, {draft.quoted(new)})" for old, new in pairs)
            yield Proposal(title, [draft.swap(node, own + replaced)])
            continue
        lead = next((e for e in trace.events[:number][::-1] if _is_literal(e)), event)
        trail = next((e for e in trace.events[number:] if _is_literal(e)), event)
        if lead.text.endswith('"') and trail.text.startswith('"') and event not in (lead, trail):
            quotes = (
                draft.without(lead.node, len(lead.text) - 1, len(lead.text)),
                draft.without(trail.node, 0, 1),
            )
            for filters in ("tojson", f"default({draft.quoted('')}) | tojson", "string | tojson"):
                yield Proposal(title, [*quotes, draft.swap(node, f"{own} | {filters}")])
        yield Proposal(title, [draft.swap(node, f"({own} | tojson)[1:-1]")])


def _is_literal(event: Event) -> bool:
    return isinstance(event.node, nodes.Const | nodes.TemplateData)
