"""Each turn has its own role's markers, and so has each call and result."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation
from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import markers
from chatfuzz.properties.base import NotApplicable, Violation, invariant, need, require
from chatfuzz.rendering.arguments import is_malformed
from chatfuzz.rendering.blocks import Blocks, Imbalance
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of, structure_of, turns_of
from chatfuzz.rendering.twin import MARKER

_ROLE_WORD = re.compile(r"(?<=[>\]])\w+")
# Plain elements may nest, so these are the markers that are spelt as tokens.
_DOUBLED = re.compile(r"(<[|｜][^<>\s\"]{2,40}>|<\w+_\w+>|\[[A-Z_]{3,30}\])\s*\1")


@invariant()
def turns_open_and_close(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The markers are all that tells the model who speaks, and where a turn ends."""
    turns = turns_of(contract)
    require(turns, "the contract declares no turn markers")
    located = rendering.frame
    names = [m["name"] for m in located.case.messages if m["role"] != "tool" and m.get("name")]
    need(not _heads_a_turn(names, located.text, contract), "a speaker's name stands in place of the role")
    structure = structure_of(located)
    for flaw in structure.flaws:
        turn = turns.get(flaw.role)
        opener, closer = (turn.open.strip(), turn.close.strip()) if turn else ("", "")
        damage = flaw.damage
        marker = {Damage.UNCLOSED: closer, Damage.UNOPENED: opener, Damage.OPENED_TWICE: opener}.get(damage)
        message = f"The {flaw.role} turn {damage.message}" + (f" with {marker!r}." if marker else ".")
        if flaw.other:
            message = f"The {flaw.role} message stands in a turn of the {flaw.other}."
        yield Violation(flaw.role, damage, message, at=flaw.message, twin_char=flaw.char)
    if rendering.subject.inferred or rendering.subject.pinned:
        return  # The approved template holds the white space, which may vary from place to place.
    for span in structure.spans:
        opener = turns[span.role].open.lstrip() if span.marked and span.role in turns else ""
        spoken = span.anchors or located.case.mode == "answer"
        written = spoken and located.text.startswith(opener.rstrip(), span.start)
        if written and not located.text.startswith(opener, span.start):
            message = f"The white space after the {span.role} marker is not that of {opener!r}."
            yield Violation(span.role, Damage.SPACING, message, twin_char=span.start)


@invariant(severity="warning", once=True)
def system_has_a_turn(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Where one marker and a role's name open every other turn, bare text is likely a forgotten wrapper."""
    user, assistant = (
        _ROLE_WORD.split(turn.open.strip())[0] if turn else ""
        for turn in (contract.turns.user, contract.turns.assistant)
    )
    require(user and user == assistant, "the turns share no marker")
    plain = len(rendering.case.messages) == 2 and rendering.case.mode == "answer"
    need(plain and rendering.features == {"system"}, "the case is not a system message and a question")
    located = rendering.frame
    need(located.anchors and located.anchors[0].kind == "system", "the system text is not shown first")
    bos = rendering.subject.bundle.special_tokens.get("bos_token", "")
    if user in located.glue[1] and not located.glue[0].removeprefix(bos).strip():
        message = f"The system text stands bare, while {user!r} opens every other turn."
        yield Violation(
            "system", Damage.UNOPENED, message, at=0, twin_char=located.anchors[0].start, echo=True
        )


def _heads_a_turn(names: list[object], text: str, contract: Contract) -> bool:
    heads = [_ROLE_WORD.split(turn.open.strip(), maxsplit=1) for turn in turns_of(contract).values()]
    return any(str(name).join(head) in text for head in heads if len(head) == 2 for name in names)


@invariant()
def tool_blocks_open_and_close(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model copies a call that never ends, or ends twice, and no parser can read it."""
    require(contract.tools.supported, "the family has no tool support")
    need(rendering.features & {"tools", "calls"}, "the case has no tools and no calls")
    located = rendering.frame
    flaws = structure_of(located).flaws
    for anchor, damage, marker, char in _imbalances(rendering):
        field = "result" if anchor.kind == "result" else "schema" if anchor.message < 0 else "call"
        of_turn = field == "result" and any(f.role == "tool" and f.damage == damage for f in flaws)
        if not of_turn and not (len(marker) == 1 and is_malformed(located, anchor)):
            message = f"The block of {MARKER.sub('…', marker)!r} in a {field} {damage.message}."
            at = anchor.message if anchor.message >= 0 else None
            yield Violation(field, damage, message, at=at, twin_char=char)


@invariant()
def markers_stand_once(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model has never seen one of its markers twice in a row."""
    located = rendering.frame
    need(not contract.content.media or "media" not in rendering.features, "a placeholder may repeat")
    for match in _DOUBLED.finditer(located.text):
        # Other properties judge the markers that may repeat, or name the turn that one belongs to.
        own = [contract.reasoning.open, contract.reasoning.close]
        own += rendering.subject.bundle.special_tokens.values()
        own += [closer for turn in turns_of(contract).values() for closer in closers_of(turn)]
        named = [flaw.char for flaw in structure_of(located).flaws] + [i.char for i in _imbalances(rendering)]
        if any(match[1] in marker for marker in own) or located.hides_message_at(match.start()):
            continue
        if not any(match.start() <= char < match.end() for char in named):
            message = f"{match[1]!r} {Damage.DOUBLED.message}."
            yield Violation("marker", Damage.DOUBLED, message, twin_char=match.start(), echo=True)


def _imbalances(rendering: Rendering) -> list[Imbalance]:
    located = rendering.frame
    if "imbalances" not in located.memo:
        blocks = rendering.subject.learnt(Blocks, lambda: _blocks(rendering))
        located.memo["imbalances"] = list(blocks.imbalances(located))
    return cast(list[Imbalance], located.memo["imbalances"])


def _blocks(rendering: Rendering) -> Blocks:
    subject, contract = rendering.subject, rendering.contract
    ordinary = [turn.open + turn.close for role, turn in turns_of(contract).items() if role != "tool"]
    ordinary += [contract.reasoning.open, contract.reasoning.close]
    for outline in ("user assistant user", "tools user assistant user"):
        with suppress(NotApplicable):
            glue = rendering.variant(conversation(outline)).canonical.located.glue
            ordinary += [*markers(glue[0])[:1], *glue[-3:]]
            break
    known = [*subject.bundle.templates.values(), *subject.reference.control_tokens.values()]
    return Blocks("\n".join(ordinary), "\n".join(known))
