"""How two masks differ: those of two templates, or the labels of two adapters."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from chatfuzz.compare.difference import Difference
from chatfuzz.compare.sides import Side
from chatfuzz.compare.texts import MARKER, quoted
from chatfuzz.contracts.contract import Contract
from chatfuzz.data import results
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.outcome import Outcome
from chatfuzz.rendering.batching import flags_of, show_mask
from chatfuzz.rendering.evidence import evidence_of, first_difference
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.twin import Twin, mark

Sides = tuple[Side, Side]
Pair = tuple[Outcome, Outcome]
Spans = list[tuple[int, int]]

_VERBS = {True: "now covers", False: "no longer covers"}


def has_masks(sides: Sides, case: Case, pair: Pair) -> bool:
    if any(side.adapter or side.other for side in sides):
        return all(answer.example and answer.example.labels is not None for answer in pair)
    masking = any(side.reference.template_for(case) in side.reference.masking for side in sides)
    return masking and case.mode != "prefill" and all(answer.text is not None for answer in pair)


def mask_differences(sides: Sides, case: Case, pair: Pair, contract: Contract) -> list[Difference]:
    if not has_masks(sides, case, pair):
        return []
    if sides[0].adapter:
        return [_difference(now, "some tokens") for now in _relabelled(*pair)]
    old, new = (side.reference.mask(case) for side in sides)
    if old is None or new is None:
        said = f"only the {'new' if old is None else 'old'} side has a mask"
        return [] if old is new else [Difference(Damage.CHANGED, said, level="mask", what=said)]
    same_text = pair[0].text == pair[1].text
    if same_text and old == new:
        return []
    twin = mark(case, contract)
    before, after = (_pieces(side, twin, contract) for side in sides)
    found = dict.fromkeys(
        change for key in before if key in after for change in _changes(before[key], after[key])
    )
    if same_text and not found:
        found = dict.fromkeys((now, "some text") for now, _ in _flips(pair[0].text or "", old, new))
    return [_difference(now, what) for now, what in found]


def mask_change(text: str, old: Spans, new: Spans | None) -> str:
    """The first change in the mask of one text, in words."""
    if new is None:
        return "the template no longer has a mask"
    now, piece = next(_flips(text, old, new))
    return f"the mask {_VERBS[now]} {quoted(piece)}"


def with_masks(sides: Sides, case: Case, pair: Pair, shown: list[results.Side]) -> results.Evidence:
    """Both prompts with what each trains, pointing at the first place where that differs."""
    for side, answer, prompt in zip(sides, pair, shown, strict=True):
        if answer.example is None:
            show_mask(prompt, side.reference, case)
        else:
            prompt.trained = answer.example.trained
    old, new = (flags_of(len(prompt.text or ""), prompt.mask or ()) for prompt in shown)
    return evidence_of(shown[1], shown[0], first_difference(old, new))


def _difference(now: bool, what: str) -> Difference:
    said = f"the mask {_VERBS[now]} {what}"
    return Difference(Damage.TOO_WIDE if now else Damage.TOO_NARROW, said, level="mask", what=said)


def _relabelled(old: Outcome, new: Outcome) -> list[bool]:
    """Where the IDs differ, that is the difference."""
    before, after = (set((answer.example and answer.example.trained) or ()) for answer in (old, new))
    changes = ((True, after - before), (False, before - after))
    return [now for now, places in changes if places and old.ids == new.ids]


def _flips(text: str, old: Spans, new: Spans) -> Iterator[tuple[bool, str]]:
    return _runs(text, flags_of(len(text), old), flags_of(len(text), new))


def _runs(text: str, old: bytearray, new: bytearray) -> Iterator[tuple[bool, str]]:
    """Each stretch whose flags differ, and whether it is now trained."""
    for (before, after), run in groupby(zip(text, old, new, strict=True), key=lambda entry: entry[1:]):
        if before != after:
            yield bool(after), "".join(entry[0] for entry in run)


_Piece = tuple[str, str, bytearray]
"""The kind of a field, or "" for the template's own text; the text; and what of it is trained."""


def _pieces(side: Side, twin: Twin, contract: Contract) -> dict[tuple[int, bool], _Piece]:
    """Each field of a twin's prompt and what follows it, so that two wordings can be laid side by side."""
    text, spans = side.subject.prompt(twin.case), side.reference.mask(twin.case)
    if not isinstance(text, str) or spans is None:
        return {}
    located, flags = Located(twin, text, contract), flags_of(len(text), spans)
    pieces = {(-1, False): ("", located.glue[0], flags[: len(located.glue[0])])}
    for anchor, glue in zip(located.anchors, located.glue[1:], strict=True):
        field = text[anchor.start : anchor.end].lower()
        pieces.setdefault((anchor.number, True), (anchor.kind, field, flags[anchor.start : anchor.end]))
        pieces.setdefault((anchor.number, False), ("", glue, flags[anchor.end : anchor.end + len(glue)]))
    return pieces


def _changes(old: _Piece, new: _Piece) -> Iterator[tuple[bool, str]]:
    (kind, before, old_flags), (_, after, new_flags) = old, new
    if before == after:
        for now, piece in _runs(before, old_flags, new_flags):
            names = [f"{kind.replace('_', ' ')} text"] if kind else map(quoted, MARKER.findall(piece))
            yield from ((now, name) for name in [*names] or [quoted(piece.strip()[:20] or piece[:1])])
        return
    for marker in MARKER.findall(before):
        if before.count(marker) == after.count(marker) == 1:
            now = bool(new_flags[after.index(marker)])
            if now != bool(old_flags[before.index(marker)]):
                yield now, quoted(marker)
