"""The proposal that lets a template take content as text parts, or as null."""

from __future__ import annotations

from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.data.case import Json
from chatfuzz.repair.content import content_reads, is_text, string_guard
from chatfuzz.repair.draft import Draft, key_of, reads, whole
from chatfuzz.repair.edits import Edit, Proposal
from chatfuzz.repair.example import plain

_PLACES = (
    *("user assistant user", "system user assistant", "system system user system user"),
    *("user call result assistant", "tools system user call result"),
)
_PICTURE = {"type": "image", "url": "picture.png"}


def text_parts(draft: Draft) -> Iterator[Proposal]:
    """Where content is used as text, it goes through one macro."""
    edits: dict[int, list[Edit]] = {}
    encoded = []
    for read in content_reads(draft):
        parent, guard = draft.syntax.parent(read), string_guard(draft, read)
        call = f"{draft.text_macro[0]}({draft.bare(key_of(read)[0])})"  # type: ignore[index]
        if isinstance(parent, nodes.Getitem) and reads(draft.syntax.parent(parent), "text"):
            parent = draft.syntax.parent(parent)
        if reads(parent, "text"):
            edits[id(read)] = _for_first_part(draft, read, parent, guard and guard[0], call)
        elif guard and any(map(_takes_parts, _loops_over(draft, read, guard[0]))):
            continue
        elif isinstance(parent, nodes.For) or (isinstance(parent, nodes.Filter) and parent.name == "tojson"):
            encoded += _for_text_parts_only(draft, read, guard, call)
        elif guard and _loops_over(draft, read, guard[0]):
            continue
        elif is_text(draft, read):
            unguarded = _unguarded(draft, *guard, call) if guard else []
            if unguarded or not guard or not _is_string_side(draft, read, guard):
                edits[id(read)] = [*unguarded, draft.swap(_with_fallbacks(draft, read), call)]
    known = set(map(id, draft.syntax.each(nodes.Expr))) & draft.scene.evaluations.keys()
    macro = text_macro(draft)
    every = [edit for own in edits.values() for edit in own]
    reached = [edit for key, own in edits.items() if key in known for edit in own]
    for chosen in (every + encoded, every, reached):
        if chosen:
            yield Proposal(
                "Take content as a string, as text parts or as null", [*macro, *_outermost(chosen)]
            )


def _loops_over(draft: Draft, read: nodes.Node, inside: nodes.Node) -> list[nodes.For]:
    return [loop for loop in inside.find_all(nodes.For) if draft.text(read) in draft.text(loop.iter)]


def _takes_parts(loop: nodes.For) -> bool:
    return any(reads(node, "text") for node in whole(loop))


def _for_text_parts_only(
    draft: Draft, read: nodes.Node, guard: tuple[nodes.Node, nodes.Test] | None, call: str
) -> list[Edit]:
    """Other lists have a meaning of their own here, and keep it."""
    own = draft.text(read)
    parts = f"{own} and {own}[0] is mapping and {draft.get(f'{own}[0]', 'type')} == {draft.quoted('text')}"
    link = draft.syntax.parent(guard[1]) if guard else None
    if guard and isinstance(link, nodes.If):
        strings = [
            node for statement in link.body for node in whole(statement) if key_of(node) == key_of(read)
        ]
        return [draft.joined(guard[1], "or", parts), *(draft.swap(node, call) for node in strings)]
    looped = isinstance(draft.syntax.parent(read), nodes.For)
    return [] if looped else [draft.swap(read, f"({call} if {parts} else {own})")]


def _is_string_side(draft: Draft, read: nodes.Node, guard: tuple[nodes.Node, nodes.Test]) -> bool:
    link = draft.syntax.parent(guard[1])
    side = (
        link.body if isinstance(link, nodes.If) else [link.expr1] if isinstance(link, nodes.CondExpr) else []
    )
    return any(node is read for statement in side for node in whole(statement))


def _with_fallbacks(draft: Draft, node: nodes.Node) -> nodes.Node:
    """A read with what only makes a string of it, which the macro does too."""
    parent = draft.syntax.parent(node)
    empty = [getattr(other, "value", None) == "" for other in parent.iter_child_nodes() if other is not node]
    if isinstance(parent, nodes.Filter):
        idle = parent.name == "string" or (parent.name == "default" and empty[:1] == [True])
    elif isinstance(parent, nodes.CondExpr):
        idle = empty[-1] and draft.text(node) in draft.text(parent.test)
    else:
        idle = isinstance(parent, nodes.Or) and empty[0]
    return _with_fallbacks(draft, parent) if idle else node


def _for_first_part(
    draft: Draft, read: nodes.Node, pick: nodes.Node, guard: nodes.Node | None, call: str
) -> list[Edit]:
    """In place of `content[0].text`. If a string is treated just the same beside it, one branch is enough."""
    if isinstance(guard, nodes.CondExpr) and guard.expr2 is pick and key_of(guard.expr1):
        return [draft.swap(guard, call)]
    if isinstance(guard, nodes.If) and len(guard.elif_) + bool(guard.else_) == 1:
        first, second = guard.body, guard.else_ or guard.elif_[0].body
        texts = [
            "".join(map(draft.text, body)).replace(draft.text(pick), draft.text(read))
            for body in (first, second)
        ]
        tag = draft.tags.of(guard)
        if texts[0] == texts[1] and tag.word == "if":
            own = [node for statement in first for node in whole(statement) if key_of(node) == key_of(read)]
            return [*draft.tags.only(tag, tag), *(draft.swap(node, call) for node in own)]
    return [draft.swap(pick, call)]


def _outermost(edits: list[Edit]) -> list[Edit]:
    return [
        e for e in edits if not any(o[:2] != e[:2] and o.start <= e.start and e.end <= o.end for o in edits)
    ]


def _unguarded(draft: Draft, owner: nodes.Node, test: nodes.Test, call: str) -> list[Edit]:
    """The macro always gives a string, so the test that kept all else out can go."""
    parent = draft.syntax.parent(test)
    if (
        isinstance(owner, nodes.CondExpr)
        and owner.test is test
        and isinstance(owner.expr2, nodes.Const | None)
    ):
        return [draft.swap(owner, call)] if key_of(owner.expr1) else []
    if isinstance(parent, nodes.And) and parent.right is test:
        return [Edit(draft.syntax.span(parent.left).end, draft.syntax.span(test).end, "")]
    if isinstance(parent, nodes.And):
        return [Edit(draft.syntax.span(test).start, draft.syntax.span(parent.right).start, "")]
    if isinstance(owner, nodes.If) and owner.test is test and not owner.elif_:
        rest = [node for statement in owner.else_ for node in whole(statement)]
        if not any(isinstance(node, nodes.Call) or key_of(node) for node in rest):
            return draft.tags.only(draft.tags.of(owner), draft.tags.of(owner))
    return []


def text_macro(draft: Draft) -> list[Edit]:
    """What is no text fares as it did: it is refused, printed or left out."""
    if draft.text_macro[1]:
        return []
    q, content = draft.quoted, "content"
    fates = _fates_of(draft, [{"type": "text", "text": "A"}, _PICTURE])
    refused = [role for role, fate in fates.items() if fate == "refused" and role != "system"]
    printed = "printed" in (*fates.values(), *_fates_of(draft, _PICTURE).values())
    typed = f"{draft.get('part', 'type')} == {q('text')}"
    other = "" if printed or refused else f" if {typed}"
    body = [f"= ({q('')} if loop.first else {q(chr(10))}) ~ "]
    body[0] += f"({draft.get('part', 'text')} if {typed} else part)" if printed else draft.get("part", "text")
    if refused:
        named = f"== {q(refused[0])}" if len(refused) == 1 else f"in [{', '.join(map(q, refused))}]"
        roles = "" if set(fates.values()) == {"refused"} else f" and {draft.get('message', 'role')} {named}"
        refusal = f"= raise_exception({q('Only text content is supported.')})"
        body = [f"if {typed.replace('==', '!=')}{roles}", refusal, "endif", *body]
    loop = [f"for part in {content}{other}", *body, "endfor"]
    if printed:
        first = f"{content}[0]"
        parts = f"{content} is not string and {content} and {first} is mapping and {q('type')} in {first}"
        lines = [f"if {parts}", *loop, f"elif {content} is not none and {content} != []", f"= {content}"]
    else:
        lines = [f"if {content} is string", f"= {content}", f"elif {content} is iterable", *loop]
    return [
        draft.tags.at_top(
            [
                f"macro {draft.text_macro[0]}(message)",
                f"set content = {draft.get('message', 'content')}",
                *lines,
                "endif",
                "endmacro",
            ]
        )
    ]


def _fates_of(draft: Draft, content: Json) -> dict[str, str]:
    """What becomes of this content, by the role of its message. It is refused only if it always is."""
    fates: dict[str, set[str]] = {}
    for case in (plain(draft, outline) for outline in _PLACES):
        for index, message in enumerate(
            case.messages if isinstance(draft.scene.subject.prompt(case), str) else ()
        ):
            messages = [*case.messages[:index], {**message, "content": content}, *case.messages[index + 1 :]]
            outcome = draft.scene.subject.prompt(case.replace(messages=messages))
            fate = (
                "refused"
                if not isinstance(outcome, str)
                else "printed"
                if _PICTURE["url"] in outcome
                else "left"
            )
            fates.setdefault(message["role"], set()).add(fate)
    return {role: min(found, key=("printed", "left", "refused").index) for role, found in fates.items()}
