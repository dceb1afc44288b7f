"""Proposals for messages that are lost: system messages, tool results, and the text beside a call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jinja2 import nodes

from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import markers
from chatfuzz.repair.draft import Draft, reads, whole
from chatfuzz.repair.edits import Edit, Proposal
from chatfuzz.repair.example import Example, branch_of, example_of, loop_around, plain
from chatfuzz.repair.parts import text_macro
from chatfuzz.repair.shapes import empty_lists
from chatfuzz.repair.tags import Tag


def proposals(draft: Draft) -> Iterator[Proposal]:
    violation = draft.violation
    if (violation.field, violation.damage) == ("system", Damage.DUPLICATED):
        yield from _written_once(draft)
    if violation.damage != Damage.LOST or violation.at is None or draft.scene.of_shape:
        return
    message = draft.scene.case.messages[violation.at]
    if message["role"] == "developer":
        yield from _as_system(draft)
    elif violation.field == "system":
        yield from _overwritten(draft)
    if violation.field in ("system", "result"):
        yield from _own_turn(draft, message["role"])
    if violation.field == "assistant" and calls_of(message):
        yield from _beside_calls(draft, violation.at)


def texts_of(draft: Draft, model: Example | None, message: str) -> Iterator[tuple[str, list[Edit]]]:
    """Ways to write a message's text, each with the macro that it needs. The template's own comes first."""
    if model is not None and not isinstance(model.text, nodes.CondExpr):
        yield draft.bare(model.text), []
    if not draft.text_macro[1]:
        yield draft.get(message, "content"), []
    yield f"{draft.text_macro[0]}({message})", text_macro(draft)


def new_branch(draft: Draft, before: Tag, condition: str, lines: Sequence[str]) -> list[Edit]:
    """A branch of an `if` statement, ahead of one that it has or of its end."""
    if before.word != "if":
        return [draft.tags.before(before, [f"elif {condition}", *lines])]
    keyword = draft.source.index("if", before.start)
    return [draft.tags.before(before, [f"if {condition}", *lines]), Edit(keyword, keyword, "el")]


def _overwritten(draft: Draft) -> Iterator[Proposal]:
    """Each system message takes the place of the one before."""
    for assign in draft.syntax.each(nodes.Assign):
        events = draft.scene.evaluations.get(id(assign.node), [])
        if isinstance(assign.target, nodes.NSRef) and any(
            m in e.text for m in draft.scene.lost for e in events[:-1]
        ):
            name, gap = f"{assign.target.name}.{assign.target.attr}", draft.quoted("\n\n")
            earlier = f"({name} + {gap} if {name} else {draft.quoted('')})"
            own = draft.bare(assign.node)
            yield Proposal("Join the system messages", [draft.swap(assign.node, f"{earlier} ~ {own}")])


def _as_system(draft: Draft) -> Iterator[Proposal]:
    edits = []
    for node in draft.syntax.each(nodes.Compare):
        word = {"eq": "in", "ne": "not in"}.get(node.ops[0].op)
        if word and reads(node.expr, "role") and getattr(node.ops[0].expr, "value", None) == "system":
            roles = f"{word} [{draft.quoted('system')}, {draft.quoted('developer')}]"
            edits.append(
                Edit(draft.syntax.span(node.expr).end, draft.syntax.span(node.ops[0].expr).end, f" {roles}")
            )
    yield Proposal("Take a developer message for a system message", edits)


def _written_once(draft: Draft) -> Iterator[Proposal]:
    """The loop writes a system message again that stands at the top already."""
    again = example_of(draft, plain(draft, "system user"), 0)
    if again is None or (branch := again.branch) is None:
        return
    other = draft.is_role(again.message, "system", "!=")
    for condition in (f"{other} or not loop.first", other):
        if branch.word == "else":
            start = draft.source.index("else", branch.start)
            edits = [Edit(start, start + len("else"), f"elif {condition}")]
        else:
            edits = [
                draft.joined(n.test, "and", condition)
                for n in draft.syntax.each(nodes.If)
                if draft.tags.of(n) == branch
            ]
        yield Proposal("Write a system message once", edits)


def _own_turn(draft: Draft, role: str) -> Iterator[Proposal]:
    """With the role's own markers, or else in a user's turn. No marker is made up."""
    user = example_of(draft, plain(draft, "user assistant user"), 2)
    if user is None:
        return
    turns, branch, message = draft.contract.turns, user.branch, user.message
    own = turns.tool if role == "tool" else turns.system
    condition = draft.is_role(message, role)
    title = "Write tool results" if role == "tool" else "Write every system message"
    first = draft.scene.tracer.follow(plain(draft, "system user"))
    looped = any(event.node is user.loop and event.message == 0 for event in first.events)
    if role != "tool" and looped and "S1" in first.text:
        condition += " and not loop.first"
    tests = [link.test for link in draft.syntax.each(nodes.If) if branch and draft.tags.of(link) == branch]
    by_name = any(reads(event.node, "role") for event, _ in user.trace.writers(user.trace.text.rfind("user")))
    widened = [Proposal(title, [draft.joined(test, "or", condition)]) for test in tests]
    if by_name and role != "tool":
        yield from _no_longer_excluded(draft, tests, title)
        yield from widened
    frames = [(own.open, own.close)] if own and own.open.strip() else []
    head, _, tail = user.written_in(branch).partition(user.mark) if branch else ("", "", "")
    if frames and head and turns.user and turns.user.open.endswith(head):
        # The inferred header may begin with the end of the turn before.
        frames.append((frames[0][0].removeprefix(turns.user.open.removesuffix(head)), tail))
    if not frames and turns.user and turns.user.open.strip():
        renamed = turns.user.open.replace("user", role)
        if renamed != turns.user.open and renamed.strip() in draft.source:
            frames.append((renamed, turns.user.close))
        elif role == "tool" and "<tool_response>" in draft.source:
            frames.append((turns.user.open + "<tool_response>\n", "\n</tool_response>" + turns.user.close))
    for opening, closing in frames:
        for text, macro in texts_of(draft, user, message):
            lines = [draft.written(opening, [text], closing)]
            if branch is not None and branch.word != "else":
                yield Proposal(
                    title, [*macro, *new_branch(draft, draft.tags.following(branch), condition, lines)]
                )
            if top := draft.tags.after(draft.tags.of(user.loop)):
                yield Proposal(title, [*macro, draft.tags.before(top, [f"if {condition}", *lines, "endif"])])
    if not frames and not by_name:
        yield from (Proposal(f"{title}, as a user's turn", proposal.edits) for proposal in widened)


def _no_longer_excluded(draft: Draft, tests: list[nodes.Node], title: str) -> Iterator[Proposal]:
    for node in (node for test in tests for node in whole(test)):
        if isinstance(node, nodes.Compare) and node.ops[0].op == "ne" and "system" in draft.text(node):
            yield Proposal(title, [draft.joined(node, "or", "not loop.first")])


def _beside_calls(draft: Draft, index: int) -> Iterator[Proposal]:
    """The text goes where an answer's would: after the header, and before the first call."""
    trace, turn = draft.scene.trace, draft.contract.turns.assistant
    header = turn.open.strip() if turn else ""
    answer = example_of(draft, plain(draft, "user assistant"), 1)
    earlier = max((end for n in range(index) for _, end in draft.scene.shown(n)), default=0)
    for at, event in trace.writes:
        found = loop_around(draft, trace, event.node) if event.message == index else None
        if (
            found is None
            or header not in trace.text[earlier:at]
            or isinstance(event.node, nodes.TemplateData)
        ):
            continue
        tag, message = draft.tags.of(event.node), found[1]
        inner = [outer for outer in draft.syntax.above(event.node) if isinstance(outer, nodes.For)][:-1]
        tag = draft.tags.of(inner[-1]) if inner else tag
        gap = "" if any(event.text.lstrip().startswith(m) for m in markers(event.text)) else "\n"
        for text, macro in texts_of(draft, answer, message):
            lines = [f"if {text}", draft.written("", [text], gap), "endif"]
            edits = [*macro, draft.tags.before(tag, lines)]
            yield Proposal("Write the text beside a call", edits)
            # A message with an empty list of calls may take this branch too, and belongs in another.
            branch = branch_of(draft, found[0], event.node)
            asked = [
                e
                for p in empty_lists(draft, "tool_calls")
                for e in p.edits
                if branch and branch.start < e.start < branch.end
            ]
            yield Proposal("Write the text beside a call", [*edits, *asked])
        return
