"""Where a template uses a message's content, and how."""

from __future__ import annotations

from jinja2 import nodes

from chatfuzz.repair.draft import Draft, key_of, method_of, whole
from chatfuzz.repair.example import plain

_OUTLINES = (
    "system user assistant user",
    "tools system user assistant+call result assistant",
    "user system user",
)
_TEXT_FILTERS = ("trim", "string", "replace", "lower", "upper", "indent", "safe")


def content_reads(draft: Draft) -> list[nodes.Node]:
    """Each use of a message's content. A part or a document may have a key of that name too."""
    traces = [draft.scene.trace, *(draft.scene.tracer.follow(plain(draft, outline)) for outline in _OUTLINES)]
    events = (event for trace in traces for event in trace.events)
    values = {id(e.node): e for e in events if isinstance(e.value, dict) and "role" in e.value}
    messages = {draft.bare(event.node) for event in values.values() if isinstance(event.node, nodes.Expr)}
    found = ((node, key_of(node)) for node in draft.syntax.each(nodes.Expr))
    return [node for node, key in found if key and key[1] == "content" and draft.bare(key[0]) in messages]


def iterates(draft: Draft, text: str, inside: nodes.Node | None = None) -> bool:
    return any(draft.text(loop.iter) == text for loop in (inside or draft.syntax.tree).find_all(nodes.For))


def is_text(draft: Draft, node: nodes.Node) -> bool:
    """Whether a value is used as text, and not tested or taken apart."""
    parent = draft.syntax.parent(node)
    if isinstance(parent, nodes.Filter):
        return parent.name in _TEXT_FILTERS or (parent.name in ("default", "d") and is_text(draft, parent))
    if isinstance(parent, nodes.Or) or (isinstance(parent, nodes.CondExpr) and parent.test is not node):
        return is_text(draft, parent)
    if isinstance(parent, nodes.Getattr):
        return method_of(draft.syntax.parent(parent)) == parent.attr != "get" and hasattr("", parent.attr)
    if isinstance(parent, nodes.Getitem):
        return isinstance(parent.arg, nodes.Slice)
    if isinstance(parent, nodes.Operand):
        return parent.op in ("in", "notin")
    if isinstance(parent, nodes.Assign):
        return _stays_text(draft, draft.text(parent.target))
    if isinstance(parent, nodes.Call) and isinstance(parent.node, nodes.Name):
        macro = next((m for m in draft.syntax.each(nodes.Macro) if m.name == parent.node.name), None)
        place = next((n for n, given in enumerate(parent.args) if given is node), None)
        return bool(
            macro and place is not None and macro.args[place:] and _stays_text(draft, macro.args[place].name)
        )
    return isinstance(parent, nodes.Output | nodes.Add | nodes.Concat)


def _stays_text(draft: Draft, name: str) -> bool:
    uses = draft.syntax.each(nodes.Filter, nodes.Test)
    structured = any(n.name in ("tojson", "mapping") and n.node and draft.text(n.node) == name for n in uses)
    return not (structured or iterates(draft, name))


def string_guard(draft: Draft, read: nodes.Node) -> tuple[nodes.Node, nodes.Test] | None:
    """The nearest statement or expression around a read that asks whether the same value is a string."""
    for owner in draft.syntax.above(read):
        for link in (
            (owner, *getattr(owner, "elif_", ())) if isinstance(owner, nodes.If | nodes.CondExpr) else ()
        ):
            for test in whole(link.test):
                if (
                    isinstance(test, nodes.Test)
                    and test.name == "string"
                    and key_of(test.node) == key_of(read)
                ):
                    return owner, test
    return None
