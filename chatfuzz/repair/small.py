"""Small edits at the suspected places, for faults of any kind."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.data.damage import Damage
from chatfuzz.locate.suspects import Suspect
from chatfuzz.locate.trace import subject_of
from chatfuzz.repair.draft import Draft, key_of, method_of, reads, whole
from chatfuzz.repair.edits import Edit, Proposal
from chatfuzz.repair.example import loop_around

_OTHER_WORDS = {
    "==": ("!=",),
    "!=": ("==",),
    "and": ("or",),
    "or": ("and",),
    "<": ("<=",),
    "<=": ("<",),
    ">": (">=",),
    ">=": (">",),
    "first": ("last",),
    "last": ("first",),
    "index": ("index0",),
    "index0": ("index",),
    "true": ("false",),
    "false": ("true",),
}
_CURING, _OTHERS = 6, 3
_OF_VALUES = (
    *(Damage.ALTERED, Damage.NORMALISED, Damage.TRIMMED, Damage.HTML_ESCAPED, Damage.ASCII_ESCAPED),
    *(Damage.UNESCAPED, Damage.OVERRUN, Damage.MALFORMED),
)


def simplifications(draft: Draft, suspects: list[Suspect]) -> Iterator[Proposal]:
    """Take something out, or put a word right. The changes that were seen to end the fault come first."""
    chosen, tests = _chosen(suspects), set(map(id, draft.scene.tests))
    for suspect in chosen:
        node = suspect.node.iter if isinstance(suspect.node, nodes.For) else suspect.node
        owner = draft.syntax.parent(node)
        if id(node) not in tests:
            yield from _of_value(draft, node)
        elif (
            isinstance(owner, nodes.CondExpr)
            and suspect.cure is not None
            and (kept := owner.expr1 if suspect.cure else owner.expr2)
        ):
            yield _about(draft, node, draft.give_way(owner, kept))
    # A test that leads around an expression which spoils a value would only hide that fault.
    if draft.violation.damage not in _OF_VALUES or draft.scene.of_shape:
        for edits in (_with_less, _with_other_words):
            yield from (p for s in chosen if id(s.node) in tests for p in edits(draft, s.node, s.cure))


def conditions(draft: Draft, suspects: list[Suspect]) -> Iterator[Proposal]:
    """Make a test wider or narrower, or ask another question."""
    for suspect in _chosen(suspects):
        test = suspect.node
        if draft.violation.damage in _OF_VALUES or not (
            suspect.cures and any(test is other for other in draft.scene.tests)
        ):
            continue
        yield from _only_for_one_caller(draft, test)
        for condition in _questions(draft, test):
            if isinstance(test, nodes.Const):
                yield _about(draft, test, draft.swap(test, condition))
            elif suspect.cure and re.search(r"role\W*==", draft.text(test)):
                continue  # One role's message would get another's markers.
            elif suspect.cure is not None and draft.violation.field not in ("argument", "call", "schema"):
                yield _about(draft, test, draft.joined(test, "or" if suspect.cure else "and", condition))


def _chosen(suspects: list[Suspect]) -> list[Suspect]:
    return [s for s in suspects if s.cures][:_CURING] + [s for s in suspects if not s.cures][:_OTHERS]


def _about(draft: Draft, node: nodes.Node, *edits: Edit) -> Proposal:
    own = " ".join(draft.bare(node).split())
    what = "condition" if any(node is test for test in draft.scene.tests) else "expression"
    return Proposal(f"Correct the {what} `{own if len(own) < 60 else own[:57] + '...'}`", edits)


def _with_less(draft: Draft, test: nodes.Node, cure: bool | None) -> Iterator[Proposal]:
    owner = draft.syntax.parent(test)
    if cure and isinstance(test, nodes.Or) and draft.text(test).count("loop.last") > 1:
        yield from _one_branch(draft, test, cure)  # Without an operand it would only be always true.
    for node in whole(test):
        if isinstance(node, nodes.Not) and draft.bare(node).startswith("not"):
            yield _about(draft, test, draft.give_way(node, node.node))
    for node in whole(test):
        if isinstance(node, nodes.And | nodes.Or):
            yield from (_about(draft, test, draft.give_way(node, kept)) for kept in (node.left, node.right))
        yield from (_about(draft, test, draft.swap(node, text)) for text in _meant(draft, node))
    if isinstance(owner, nodes.For) and cure:
        yield _about(draft, test, Edit(draft.syntax.span(owner.iter).end, draft.syntax.span(test).end, ""))


def _with_other_words(draft: Draft, test: nodes.Node, cure: bool | None) -> Iterator[Proposal]:
    yield from _other_words(draft, test)
    if not isinstance(test, nodes.Const):
        yield from _one_branch(draft, test, cure)
    if cure is None and not isinstance(test, nodes.Not | nodes.Compare | nodes.Const):
        own = f"({draft.bare(test)})" if isinstance(test, nodes.And | nodes.Or) else draft.bare(test)
        yield _about(draft, test, draft.swap(test, f"not {own}"))


def _one_branch(draft: Draft, test: nodes.Node, cure: bool | None) -> Iterator[Proposal]:
    owner, tags = draft.syntax.parent(test), draft.tags
    if isinstance(owner, nodes.If) and (tag := tags.of(owner)).word == "if" and not owner.elif_:
        other = tags.following(tag)
        if cure or (cure is False and other.word == "else"):
            yield _about(draft, test, *tags.only(tag, tag if cure else other))


def _meant(draft: Draft, node: nodes.Node) -> Iterator[str]:
    """Tests that often stand in for another."""
    found = loop_around(draft, draft.scene.trace, node)
    if found is None:
        return
    loop, message = found
    last = isinstance(node, nodes.Compare) and draft.text(node.expr) == message and "[-1]" in draft.text(node)
    if (last or draft.bare(node) == "loop.last") and isinstance(loop.iter, nodes.Name):
        users = ", ".join(map(draft.quoted, ("role", "equalto", "user")))
        yield f"{loop.iter.name}[loop.index:] | selectattr({users}) | list | length == 0"
    if isinstance(node, nodes.Test) and node.name == "none" and reads(node.node, "content"):
        yield draft.get(message, "tool_calls")


def _other_words(draft: Draft, node: nodes.Node) -> Iterator[Proposal]:
    start, end = draft.syntax.span(node)
    for token in (token for token in draft.syntax.tokens if start <= token.start < end):
        others: tuple[str, ...] = (
            _OTHER_WORDS.get(token.text, ()) if token.kind in ("name", "operator") else ()
        )
        if token.kind == "integer" and token.text.isdigit():
            others = tuple(str(n) for n in (int(token.text) - 1, int(token.text) + 1) if n >= 0)
        if not (isinstance(node, nodes.Const) and token.kind == "name"):
            yield from (_about(draft, node, Edit(*token.span, other)) for other in others)


def _of_value(draft: Draft, value: nodes.Node) -> Iterator[Proposal]:
    """Without one of its filters, methods or slices, or without a run of them."""
    if isinstance(value, nodes.TemplateData):
        return
    for node in whole(value)[:40]:
        if not _processes(node):
            continue
        inner: list[nodes.Node] = []
        while _processes(kept := subject_of(inner[-1] if inner else node)) and kept is not None:
            inner.append(kept)
        inner += [kept] if kept is not None else []
        # `| list` only served the slice that goes.
        inner.sort(key=lambda link: isinstance(link, nodes.Filter) and link.name == "list")
        yield from (_about(draft, node, draft.give_way(node, link)) for link in inner[:3])
    yield from _other_words(draft, value)


def _processes(node: nodes.Node | None) -> bool:
    if isinstance(node, nodes.Getitem):
        return key_of(node) is None
    return node is not None and (isinstance(node, nodes.Filter) or method_of(node) not in (None, "get"))


def _questions(draft: Draft, test: nodes.Node) -> Iterator[str]:
    """What a template can ask about the request at this place."""
    found = loop_around(draft, draft.scene.trace, test)
    case, at = draft.scene.case, draft.violation.at
    if found is not None:
        message = found[1]
        own = [case.messages[at]["role"]] if at is not None else []
        yield from (draft.is_role(message, role) for role in dict.fromkeys([*own, "assistant", "user"]))
        yield from (draft.is_role(message, role, "!=") for role in own)
        yield from ("not loop.first", "not loop.last", "loop.first", "loop.last")
        if "calls" in draft.scene.rendering.features:
            calls = draft.get(message, "tool_calls")
            yield from (calls, f"not {calls}", draft.get(message, "content"))
        for flag in dict.fromkeys(f"{ref.name}.{ref.attr}" for ref in draft.syntax.each(nodes.NSRef)):
            if f"set {flag} = true" in draft.source and flag not in draft.text(test):
                yield from (f"not {flag}", flag)
    elif isinstance(test, nodes.Const):
        yield draft.is_role("messages[0]", "system")
    if draft.violation.damage in (Damage.START_MISSING, Damage.START_UNASKED):
        yield "add_generation_prompt"
    if case.tools and (isinstance(test, nodes.Const) or draft.violation.field in ("tool", "schema")):
        yield "tools"


def _only_for_one_caller(draft: Draft, test: nodes.Node) -> Iterator[Proposal]:
    """A macro's test may be meant for one of its callers, and harm the others."""
    macro = next((outer for outer in draft.syntax.above(test) if isinstance(outer, nodes.Macro)), None)
    if macro is None or not macro.args or not (isinstance(test, nodes.Compare) and test.ops[0].op == "notin"):
        return
    name, tag = draft.new_name("filtered"), draft.tags.of(macro)
    end = draft.source.rindex(")", tag.start, tag.end)
    for call in draft.syntax.each(nodes.Call):
        if getattr(call.node, "name", None) == macro.name:
            last = (
                draft.syntax.span(call).start
                + draft.text(call).index(draft.bare(call))
                + len(draft.bare(call))
                - 1
            )
            edits = Edit(end, end, f", {name}=false"), Edit(last, last, f", {name}=true")
            yield _about(draft, test, draft.swap(test, f"not {name} or {draft.bare(test)}"), *edits)
