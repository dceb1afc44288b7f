"""Proposals for tool calls that are lost."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.data.damage import Damage
from chatfuzz.repair.draft import Draft, reads
from chatfuzz.repair.edits import Proposal
from chatfuzz.repair.example import example_of, plain

_INSTRUCTION = re.compile(
    r"""<(?P<tag>[^<>\s/]+)>(?P<lead>\s*\[?\s*)(?=\{[^\n]*["']name["']:)"""
    r"""[^\n]*?["'](?P<key>arguments|parameters)["']:.*?(?P<trail>\s*\]?\s*)</(?P=tag)>""",
    re.DOTALL,
)
_OUTLINES = ("tools user assistant", "tools user assistant user", "user assistant", "user assistant user")


def proposals(draft: Draft) -> Iterator[Proposal]:
    if (draft.violation.field, draft.violation.damage) == ("call", Damage.LOST):
        yield from _every_call(draft)
        yield from _as_instructed(draft)


def _as_instructed(draft: Draft) -> Iterator[Proposal]:
    """The template tells the model how to write a call, so that is how its past calls are written."""
    prompt = draft.scene.subject.prompt(plain(draft, "tools system user"))
    # A listed tool has a name and parameters too, but it is the request's.
    forms = _INSTRUCTION.finditer(prompt if isinstance(prompt, str) else "")
    form = next((form for form in forms if '"f1"' not in form[0] and "'f1'" not in form[0]), None)
    if form is None or any(reads(node, "arguments") for node in draft.syntax.each(nodes.Expr)):
        return
    switch = draft.contract.reasoning.switch
    options = [{}, *({switch: value} for value in (True, False) if switch)]
    examples = [
        example_of(draft, plain(draft, o, chat_template_kwargs=k), 1) for o in _OUTLINES for k in options
    ]
    name, q, get = draft.new_name("calls_of"), draft.quoted, draft.get
    opening, closing = f"<{form['tag']}>{form['lead']}", f"{form['trail']}</{form['tag']}>"
    arguments, calls = get("function", "arguments"), get("message", "tool_calls")
    listed = "[" in form["lead"]
    gap = f"= {q(chr(10))} if {get('message', 'content')} or not loop.first else {q('')}"
    lines = [
        f"macro {name}(message)",
        f"for tool_call in {calls} or []",
        f"set function = {get('tool_call', 'function')} or tool_call",
        *(
            [f"= {q(opening)} if loop.first else {q(',' + (form['lead'].partition('[')[2] or ' '))}"]
            if listed
            else [gap]
        ),
        draft.written(
            ("" if listed else opening) + '{"name": ',
            [f"{get('function', 'name')} | tojson"],
            f', "{form["key"]}": ',
        ),
        f"= {arguments} if {arguments} is string else ({arguments} or {{}}) | tojson",
        f"= {q('}' + closing)} if loop.last else {q('}')}" if listed else draft.written("}" + closing),
        *("endfor", "endmacro"),
    ]
    edits = [draft.beside(e.text, after=[f"{name}({e.message})"]) for e in examples if e is not None]
    if edits:
        yield Proposal(
            "Write tool calls in the form that the prompt asks for", [draft.tags.at_top(lines), *edits]
        )


def _every_call(draft: Draft) -> Iterator[Proposal]:
    """A template that takes `tool_calls[0]` gets a loop around the statements that use it."""
    tags = draft.tags
    for pick in draft.syntax.each(nodes.Getitem):
        if (
            _is_first_call(pick)
            and id(pick) in draft.scene.evaluations
            and (own := tags.of(pick)).word == "="
        ):
            item = draft.new_name("each_call")
            loop = tags.around(own, own, [f"for {item} in {draft.text(pick.node)}"], ["endfor"])
            yield Proposal("Write every call of a message", [*loop, draft.swap(pick, item)])
    for assign in draft.syntax.each(nodes.Assign):
        picks = [n for n in assign.find_all(nodes.Getitem) if _is_first_call(n)]
        if (
            not picks
            or id(assign.node) not in draft.scene.evaluations
            or not isinstance(assign.target, nodes.Name)
        ):
            continue
        own, name = tags.of(assign), assign.target.name
        later, tag = [], tags.after(own)
        while tag is not None and tag.word not in ("elif", "else") and not tag.word.startswith("end"):
            later.append(tag)
            tag = tags.after(tags.last(tag))
        texts = [draft.source[tag.start : tags.last(tag).end] for tag in later]
        # What speaks of the message itself, such as its text, is written once.
        once = [n for n, text in enumerate(texts) if "content" in text and name not in text]
        if not later or (once and once[-1] == len(later) - 1):
            continue
        start = once[-1] + 1 if once else 0
        moved = [tag for tag, text in zip(later[:start], texts, strict=False) if name in text]
        item = name if picks[0] is assign.node else draft.new_name("each_call")
        opening = [f"for {item} in {draft.text(picks[0].node)}"]
        if item != name:
            opening.append(f"set {name} = {draft.text(assign.node).replace(draft.text(picks[0]), item)}")
        for tag in moved:
            opening += [
                _line(draft.source[t.start : t.end])
                for t in tags.all
                if tag.start <= t.start <= tags.last(tag).start
            ]
        edits = [tags.removed(tag, tags.last(tag)) for tag in (own, *moved)]
        yield Proposal(
            "Write every call of a message",
            [*edits, *tags.around(later[start], tags.last(later[-1]), opening, ["endfor"])],
        )


def _is_first_call(node: nodes.Getitem) -> bool:
    return reads(node.node, "tool_calls") and isinstance(node.arg, nodes.Const) and node.arg.value == 0


def _line(tag: str) -> str:
    return ("= " if tag.startswith("{{") else "") + tag[2:-2].strip("-+").strip()
