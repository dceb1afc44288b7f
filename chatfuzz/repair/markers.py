"""Proposals for markers that are missing, doubled, wrong or written at the wrong time."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import atoms, markers, shared_end, shared_start
from chatfuzz.rendering.twin import MARKER
from chatfuzz.repair.draft import Draft
from chatfuzz.repair.edits import Edit, Proposal
from chatfuzz.repair.example import example_of, loop_around, plain

_SURPLUS = (
    *(Damage.CLOSED_TWICE, Damage.OPENED_TWICE, Damage.DOUBLED, Damage.UNEXPECTED, Damage.START_EXTRA),
    Damage.ENDS_PROMPT,
)
FLAG = "add_generation_prompt"


def proposals(draft: Draft) -> Iterator[Proposal]:
    violation, scene = draft.violation, draft.scene
    damage, text, char = violation.damage, scene.trace.text, scene.char
    opening, closing = _markers_of(draft)
    shown = scene.shown(violation.at)
    if damage in (Damage.UNCLOSED, Damage.ENDLESS) and closing:
        yield from _hoisted(draft, closing)
        yield from _written_after(draft, closing, shown[-1][1] if shown else None)
    if damage in (Damage.UNOPENED, Damage.WRONG_ROLE, Damage.JOINED) and opening and shown:
        yield from _written_before(draft, opening, shown[0][0])
    if damage in _SURPLUS and char is not None:
        for start, end in _markers_in(draft, max(char - 60, 0), char + 60, near=char)[:2]:
            yield from _rewritten(draft, start, end, "", f"Leave out a stray {text[start:end]!r}")
    if damage == Damage.MISSING and violation.field == "bos":
        yield Proposal("Begin with the BOS token", [draft.tags.at_top(["= bos_token"])])
    if damage == Damage.START_UNASKED and char is not None:
        yield from _only_when_asked(draft, char)
    if damage == Damage.START_MISSING and not opening:
        for start, end in _markers_in(draft, max(len(text) - 60, 0), len(text), near=len(text))[:1]:
            yield from _rewritten(draft, start, end, "", f"Leave out a stray {text[start:end]!r}")
    if damage == Damage.START_MISSING and opening:
        if FLAG not in draft.source:
            lines = [f"if {FLAG}", draft.written(opening), "endif"]
            yield Proposal("Open an answer when one is asked for", [draft.tags.at_end(lines)])
        yield from _written_before(draft, opening, len(text))


def _markers_of(draft: Draft) -> tuple[str, str]:
    """Those of the turn or the block that the finding is about."""
    field, contract = draft.violation.field, draft.contract
    if field == "reasoning":
        return contract.reasoning.open, contract.reasoning.close
    eos = draft.scene.subject.bundle.special_tokens.get("eos_token", "")
    if turn := dict(contract.turns).get(field):
        return turn.open, turn.close or (eos if field == "assistant" else "")
    named = re.search(r"</?(\w+)>", draft.violation.message)
    return (f"<{named[1]}>", f"</{named[1]}>") if named else ("", "")


def _markers_in(draft: Draft, start: int, end: int, near: int) -> list[tuple[int, int]]:
    """The nearest first."""
    text = draft.scene.trace.text
    found = {
        m.span()
        for one in set(markers(text[start:end]))
        for m in re.compile(re.escape(one)).finditer(text, start, end)
    }
    return sorted(found, key=lambda span: (abs(span[0] - near), span))


def _rewritten(draft: Draft, start: int, end: int, new: str, title: str) -> Iterator[Proposal]:
    """A stretch of the prompt is to read otherwise, and one expression wrote it."""
    trace = draft.scene.trace
    for char, past in ((start, 0),) if start < end else ((start - 1, 1), (start, 0)):
        for event, offset in trace.writers(char):
            node, offset = event.node, offset + past
            last, literal = offset + end - start, isinstance(node, nodes.Const | nodes.TemplateData)
            piece = isinstance(draft.syntax.parent(node), nodes.Add | nodes.Concat | nodes.Output)
            edit: Edit | None = None
            if last > len(event.text):
                continue
            if not new and (literal or (piece and (offset, last) == (0, len(event.text)))):
                edit = draft.without(node, offset, last)
            elif literal and (isinstance(node, nodes.TemplateData) or not draft.holds_token(new)):
                edit = draft.within(node, offset, last, new)
            elif piece and start == end and offset in (0, len(event.text)):
                edit = draft.beside(
                    node, *((draft.pieces(new), ()) if not offset else ((), draft.pieces(new)))
                )
            elif piece and (offset, last) == (0, len(event.text)):
                edit = draft.swap(node, " + ".join(draft.pieces(new)))
            if edit is not None:
                yield Proposal(title, [edit])
                break


def _filled(draft: Draft, wanted: str, start: int, end: int) -> Iterator[Proposal]:
    """An expression that writes nothing at this place is to write the marker."""
    for at, event in draft.scene.trace.writes:
        for inner in (event, *event.children) if at <= end and start <= at + len(event.text) else ():
            if isinstance(inner.node, nodes.Const) and inner.value == "":
                yield Proposal(
                    f"Write {wanted.strip()!r}", [draft.swap(inner.node, " + ".join(draft.pieces(wanted)))]
                )


def _written_after(draft: Draft, closing: str, end: int | None) -> Iterator[Proposal]:
    """In place of a marker that does not belong there, or else where the message ends."""
    trace, char = draft.scene.trace, draft.scene.char
    text, title, core = trace.text, f"Close it with {closing.strip()!r}", closing.strip()
    start = end or char or len(text)
    own = [at + len(e.text) for at, e in trace.writes if e.message == draft.violation.at and e.text]
    following = MARKER.search(text, start)
    limit = following.start() if following else len(text)
    limit = char if char is not None and start <= char <= limit else limit
    yield from _filled(draft, core, start, limit)
    for first, last in _markers_in(draft, start, limit, near=limit)[:3]:
        if text.count(text[first:last].replace("</", "<"), 0, first) == 0 or "</" not in text[first:last]:
            yield from _rewritten(draft, first, last, core, title)
    spacing = closing.rpartition(core)[2]
    for place in dict.fromkeys(place for place in (*own[-1:], limit) if start <= place <= limit):
        if spacing and text.endswith(spacing, start, place):
            yield from _rewritten(draft, place - len(spacing), place - len(spacing), closing.rstrip(), title)
        yield from _rewritten(draft, place, place, closing, title)


def _written_before(draft: Draft, opening: str, end: int) -> Iterator[Proposal]:
    """What follows the turn before may lack a part of the marker, have another in its place, or have none."""
    text, title = draft.scene.trace.text, f"Open it with {opening.strip()!r}"
    start = max((match.end() for match in MARKER.finditer(text, 0, end)), default=0)
    closers = [turn.close for _, turn in draft.contract.turns if turn and turn.close]
    closers += [
        text for name, text in draft.scene.subject.bundle.special_tokens.items() if name == "bos_token"
    ]
    start = max([start, *(at + len(c) for c in closers if (at := text.rfind(c, start, end)) >= 0)])
    if draft.violation.field not in dict(draft.contract.turns):  # A block stands inside its turn.
        start = len(text[:end].rstrip())
    have = text[start:end]
    yield from _filled(draft, opening.strip(), start, end)
    head = shared_start(have, opening)
    tail = shared_end(have[len(head) :], opening[len(head) :])
    if len(atoms(have)) <= len(atoms(opening)) + 1:
        new = opening[len(head) : len(opening) - len(tail)]
        yield from _rewritten(draft, start + len(head), end - len(tail), new, title)
    yield from _rewritten(draft, start, start, opening, title)


def _hoisted(draft: Draft, closing: str) -> Iterator[Proposal]:
    """The marker is the last thing that a branch writes, and the case took another."""
    tags = draft.tags
    for test in draft.scene.tests:
        owner = draft.syntax.parent(test)
        if not isinstance(owner, nodes.If) or any(event.value for event in draft.scene.evaluations[id(test)]):
            continue
        body = list(tags.inside(tags.of(owner)))
        line = draft.source[body[-1].start : body[-1].end] if len(body) > 1 and body[-1].word == "=" else ""
        if closing.strip() not in line or tags.following(tags.of(owner)).word != "endif":
            continue
        title, after = f"Write {closing.strip()!r} on every path", tags.after(tags.last(tags.of(owner)))
        if after is not None and len(line) < len(closing) + 16:
            yield Proposal(
                title, [tags.removed(body[-1], body[-1]), tags.before(after, [draft.written(closing)])]
            )
        yield Proposal(title, [tags.before(tags.following(tags.of(owner)), ["else", draft.written(closing)])])


def _only_when_asked(draft: Draft, char: int) -> Iterator[Proposal]:
    title, trace, tags = "Open an answer only when one is asked for", draft.scene.trace, draft.tags
    chain = trace.writers(char)
    if not chain:
        return
    (leaf, offset), (write, at) = chain[0], chain[-1]
    looped = loop_around(draft, trace, write.node)
    asked = f"{FLAG} or not loop.last" if looped else FLAG
    if not write.text[:at].strip():
        for link in draft.links(write.node):
            if not link.else_ and not link.elif_:
                yield Proposal(title, [draft.swap(link.test, FLAG)])
                yield Proposal(title, [draft.joined(link.test, "and", asked)])
    if isinstance(write.node, nodes.TemplateData):
        start, end = draft.syntax.span(write.node)
        yield Proposal(
            title, [Edit(start + at, start + at, f"{{% if {asked} %}}"), Edit(end, end, "{% endif %}")]
        )
    elif not write.text[:at].strip() and not looped:
        last = trace.writes[-1][1].node
        first = tags.of(write.node)
        yield Proposal(title, tags.around(first, max(first, tags.of(last)), [f"if {FLAG}"], ["endif"]))
    elif isinstance(leaf.node, nodes.Const) and not MARKER.search(rest := write.text[at:]):
        # The header may go on in further literals.
        end = draft.syntax.span(leaf.node).end
        further = Edit(end, end if rest == leaf.text[offset:] else draft.syntax.span(write.node).end, "")
        cut = draft.without(leaf.node, offset, len(leaf.text))
        yield from _header_to_answer(draft, [cut, further], rest)
        choice = f"({draft.quoted(rest)} if {asked} else {draft.quoted('')})"
        yield Proposal(title, [cut, further._replace(text=f" + {choice}")])


def _header_to_answer(draft: Draft, cut: list[Edit], header: str) -> Iterator[Proposal]:
    """The header is written with the question. It belongs to the answer, wherever that stands."""
    answer = example_of(draft, plain(draft, "user assistant user"), 1)
    if answer is not None and not isinstance(answer.write.node, nodes.TemplateData):
        lead = draft.beside(answer.write.node, before=[draft.quoted(header)])
        asked = draft.tags.at_end([f"if {FLAG}", draft.written(header), "endif"])
        yield Proposal(
            "Write the assistant's header with the answer, or when one is asked for", [*cut, lead, asked]
        )
