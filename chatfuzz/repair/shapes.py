"""Proposals for the wire shapes: content as parts or null, arguments in either form, and empty lists."""

from __future__ import annotations

from collections.abc import Iterator

from jinja2 import Undefined, nodes

from chatfuzz.locate.trace import subject_of
from chatfuzz.repair.content import content_reads, is_text, iterates, string_guard
from chatfuzz.repair.draft import Draft, reads, whole
from chatfuzz.repair.edits import Proposal
from chatfuzz.repair.parts import text_parts


def proposals(draft: Draft) -> Iterator[Proposal]:
    if not draft.scene.of_shape:
        return
    field = draft.violation.field
    if field in ("parts", "content") and not draft.contract.content.parts_for:
        listed = any(iterates(draft, draft.text(read)) for read in content_reads(draft))
        if field == "parts" or not (listed or draft.text_macro[1]):
            yield from text_parts(draft)
    if field == "parts":
        yield from _strings(draft)
    if field == "content":
        yield from _nulls(draft)
    if field == "argument":
        yield from _arguments(draft)
    if field in ("tool_calls", "tools"):
        yield from empty_lists(draft, field)


def _strings(draft: Draft) -> Iterator[Proposal]:
    """A template that is written for parts also gets plain strings."""
    edits = []
    for loop in draft.syntax.each(nodes.For):
        for read in (
            node for node in whole(loop.iter) if reads(node, "content") and not string_guard(draft, node)
        ):
            q, own = draft.quoted, draft.text(read)
            listed = f"[{{{q('type')}: {q('text')}, {q('text')}: {own}}}]"
            edits.append(draft.swap(read, f"({listed} if {own} is string else {own})"))
    if edits:
        yield Proposal("Take content as a string too", edits)


def _nulls(draft: Draft) -> Iterator[Proposal]:
    edits = {}
    for read in content_reads(draft):
        parent, guard = draft.syntax.parent(read), string_guard(draft, read)
        if isinstance(parent, nodes.For) and parent.iter is read:
            edits[id(read)] = draft.swap(read, f"{draft.text(read)} or []")
        elif (is_text(draft, read) and not guard) or isinstance(parent, nodes.Assign):
            edits[id(read)] = draft.swap(read, f"{draft.text(read)} or {draft.quoted('')}", loose=True)
    events = [*draft.scene.trace.events, *getattr(draft.scene.trace.unfinished, "children", ())]
    null = {
        id(event.node): event.node
        for event in events
        if event.value is None or isinstance(event.value, Undefined)
    }
    printed = [
        draft.swap(node, f"{draft.text(node)} if {draft.text(node)} is not none else {draft.quoted('')}")
        for node in null.values()
        if isinstance(node, nodes.Name) and isinstance(draft.syntax.parent(node), nodes.Output)
    ]
    for chosen in ([edit for key, edit in edits.items() if key in null], list(edits.values()), printed):
        if chosen:
            yield Proposal("Take null content for an empty string", chosen)


def _arguments(draft: Draft) -> Iterator[Proposal]:
    edits = []
    for read in draft.syntax.each(nodes.Expr):
        if not (reads(read, "arguments") or getattr(read, "name", "") == "arguments") or string_guard(
            draft, read
        ):
            continue
        parent, own = draft.syntax.parent(read), draft.text(read)
        if isinstance(parent, nodes.Filter) and parent.name == "tojson" and subject_of(parent) is read:
            edits.append(
                draft.swap(parent, f"{own} if {own} is string else {draft.bare(parent)}", loose=True)
            )
        elif isinstance(parent, nodes.Add | nodes.Concat | nodes.Output):
            edits.append(draft.swap(read, f"{own} if {own} is string else {own} | tojson", loose=True))
    if edits:
        yield Proposal("Take arguments as an object or as JSON text", edits)


def empty_lists(draft: Draft, key: str) -> Iterator[Proposal]:
    """Ask whether there are any, and not whether the key is there."""
    edits = []
    for node in draft.syntax.each(nodes.Test, nodes.Compare):
        if isinstance(node, nodes.Compare):
            asked = node.ops[0].op in ("in", "notin") and getattr(node.expr, "value", None) == key
            value, present = draft.get(draft.text(node.ops[0].expr), key), node.ops[0].op == "in"
        else:
            assert isinstance(node, nodes.Test)
            named = reads(node.node, key) or getattr(node.node, "name", "") == key
            asked = named and (node.name == "none" or (node.name == "defined" and key != "tools"))
            value, present = draft.text(node.node), node.name == "defined"
        if not asked:
            continue
        outer: nodes.Node = node
        if isinstance(draft.syntax.parent(node), nodes.Not):
            outer, present = draft.syntax.parent(node), not present
        pair = draft.syntax.parent(outer)
        if isinstance(pair, nodes.And) and pair.right is not outer and value in draft.text(pair.right):
            continue  # It only shields the test that follows.
        edits.append(draft.swap(outer, value if present else f"not {value}"))
    if edits:
        yield Proposal(f"Take empty {key} for none", edits)
