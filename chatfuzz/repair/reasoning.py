"""Proposals for reasoning that stands inside a message's text."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from jinja2 import nodes

from chatfuzz.data.damage import Damage
from chatfuzz.loading.reference import Failure
from chatfuzz.locate.trace import subject_of
from chatfuzz.repair.draft import Draft, method_of
from chatfuzz.repair.edits import Proposal
from chatfuzz.repair.example import Example, example_of, plain
from chatfuzz.repair.messages import new_branch, texts_of

_OUTSIDE = "outside_reasoning"
_AS_SENT = "# It brings its own reasoning and may be a prefill, so it is written as it was sent."


def proposals(draft: Draft) -> Iterator[Proposal]:
    reasoning = draft.contract.reasoning
    if not (reasoning.open and reasoning.close) or "switch" not in draft.scene.rendering.features:
        return
    if draft.violation.damage == Damage.LOST:
        yield from _text_outside(draft)
    elif draft.scene.fault.case.mode == "prefill":
        yield from _last_as_sent(draft)


def _text_outside(draft: Draft) -> Iterator[Proposal]:
    """Keeping what follows the last block drops what stands before and between blocks."""
    opening, closing = map(draft.quoted, (draft.contract.reasoning.open, draft.contract.reasoning.close))
    edits: dict[bool, list[tuple[nodes.Node, str]]] = {}
    pieces = {draft.text(assign.target): assign.node for assign in draft.syntax.each(nodes.Assign)}
    for pick in draft.syntax.each(nodes.Getitem, nodes.Filter):
        split = subject_of(pick)
        index = draft.text(pick.arg) if isinstance(pick, nodes.Getitem) else getattr(pick, "name", "")
        rejoined = index == "join" and split is not None and draft.text(split).endswith("[1:]")
        split = subject_of(split) if rejoined and split else split
        split = pieces.get(split.name) if isinstance(split, nodes.Name) else split
        if not (isinstance(split, nodes.Call) and method_of(split) in ("split", "rsplit") and split.args):
            continue
        if (rejoined or index in ("-1", "1", "last")) and _is_closing(draft, split.args[0]):
            once = rejoined or (len(split.args) > 1 and method_of(split) == "split")
            edits.setdefault(once, []).append((pick, draft.bare(subject_of(split) or split)))
    for once, found in edits.items():
        name = draft.new_name(_OUTSIDE)
        before = f"piece.split({opening})[0]"
        macro = [
            f"macro {name}(text)",
            "# Text may also stand before a block of reasoning, or between two.",
            f"for piece in text.split({closing}{', 1' * once})",
            *("if loop.last", "= piece"),
            *(f"elif ({opening} in piece or not loop.first) and {before} | trim", f"= {before}"),
            *("endif", "endfor", "endmacro"),
        ]
        calls = [draft.swap(pick, f"{name}({text})") for pick, text in found]
        yield Proposal(
            "Keep the text before and between blocks of reasoning", [draft.tags.at_top(macro), *calls]
        )


def _is_closing(draft: Draft, node: nodes.Node) -> bool:
    """The template may keep the marker in a variable."""
    values = [event.text for event in draft.scene.evaluations.get(id(node), ())]
    return draft.contract.reasoning.close in (getattr(node, "value", None), *values)


def _last_as_sent(draft: Draft) -> Iterator[Proposal]:
    """A template cannot tell a prefill from the end of a transcript, so both are written as they came."""
    reasoning, q = draft.contract.reasoning, draft.quoted
    options = draft.scene.fault.case.chat_template_kwargs
    closed = plain(draft, "user assistant", chat_template_kwargs=options)
    answer, question = example_of(draft, closed, 1), example_of(draft, closed, 0)
    if answer is None or (branch := answer.branch) is None:
        return
    head, _, tail = answer.written_in(branch).partition(answer.mark)
    head = head.partition(reasoning.open if reasoning.open in head else reasoning.close)[0]
    lead, strip, rewrites = _habits(draft, answer)
    message, end = answer.message, draft.tags.following(branch).start
    masked = any(tag.word == "generation" and branch.end <= tag.start < end for tag in draft.tags.all)
    last = "loop.last", "not add_generation_prompt"
    others = (f"not {draft.get(message, key)}" for key in ("tool_calls", reasoning.field) if key)
    conditions = [draft.is_role(message, "assistant"), *last, *others]
    for text, macro in texts_of(draft, question, message):
        begun = (f"({text})" if "|" in text else text) + f".startswith({q(reasoning.open)})"
        closes = f"{q(reasoning.close)} in {text}"
        owns = (
            [f"({begun} or {closes})", closes]
            if rewrites
            else [f"{begun} and {closes.replace(' in ', ' not in ', 1)}"]
        )
        # Where reasoning is empty, the template may write the closing marker alone.
        bare = (
            f"{q(reasoning.open)} in {text}{more}"
            for more in ("", f" or {begun.replace(q(reasoning.open), q(reasoning.close))}")
        )
        openings = [[f"({q('')} if {test} else {q(lead)})"] for test in bare] if rewrites and lead else [[]]
        for opened, own, stripped in product(openings, owns, dict.fromkeys(["", strip])):
            values = [*opened, begun.rpartition(".startswith")[0] + stripped if stripped else text]
            lines = [draft.written(head, values, tail)]
            if masked:
                lines = [draft.written(head), "generation", draft.written("", values, tail), "endgeneration"]
            edits = new_branch(draft, branch, " and ".join([*conditions, own]), [_AS_SENT, *lines])
            yield Proposal("Write a last message that has its own reasoning as it was sent", [*macro, *edits])


def _habits(draft: Draft, answer: Example) -> tuple[str, str, bool]:
    """What opens reasoning that has no opening marker, what strips an answer, and if blocks are redone."""
    reasoning, subject = draft.contract.reasoning, draft.scene.subject
    case = plain(draft, "user assistant", chat_template_kwargs=draft.scene.fault.case.chat_template_kwargs)

    def outcome(text: str, prefill: bool) -> str | Failure:
        messages = [case.messages[0], {**case.messages[1], "content": text}]
        return subject.prompt(case.replace(messages=messages, continue_final_message=prefill))

    shown = outcome(f"{answer.mark}{reasoning.close}A1", False)
    before = shown.partition(answer.mark)[0] if isinstance(shown, str) and answer.mark in shown else None
    lead = (
        reasoning.open + before.rpartition(reasoning.open)[2]
        if before and before.rstrip().endswith(reasoning.open)
        else ""
    )
    blocks = (f"{reasoning.open}T1{reasoning.close}{gap}A1" for gap in ("", "\n\n\n"))
    rejected = any(isinstance(outcome(text, True), Failure) for text in blocks)
    spaced = str(outcome(f"{reasoning.open}T1{reasoning.close}A1 \n", False))
    strip = "" if "A1 \n" in spaced else f".rstrip({draft.quoted(chr(10)) if 'A1 ' in spaced else ''})"
    return lead, strip, draft.violation.damage == Damage.REJECTED or (rejected and before is not None)
