"""Judge a real prompt against its twin: it must be the twin's, with each marker replaced by its text.

Where a marker stands decides how its text may be written. Text that is written otherwise is damaged, and the
damage is named after the change that explains it. Where the template's own text differs, it is reframed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, cast

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import Field
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.spellings import Spelling, change_in, in_json, laid_out, spellings_of

_GUESSES = (Damage.ALTERED, Damage.LOST, Damage.TRUNCATED)
_SEARCHED = 200
"""How many fields are searched for, once the two prompts can no longer be followed side by side."""


class Damaged(NamedTuple):
    field: Field
    kind: Damage
    char: int
    """Where it begins in the real prompt."""
    shown: str
    """What stands there."""
    wanted: str


class Reframing(NamedTuple):
    """The text has changed what the template writes around it."""

    char: int
    field: Field | None = None
    """A field that it thereby shows too seldom or too often."""
    surplus: int = 0


@dataclass
class Alignment:
    damage: list[Damaged] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """Where each anchor's text begins in the real prompt, as far as the two prompts could be followed."""
    reframing: Reframing | None = None


def align(text: str, located: Located, fields: list[Field], contract: Contract) -> Alignment:
    result = Alignment()
    glue, quotes = _frame(located)
    if not text.startswith(glue[0]):
        return _reframed(result, text, located, fields, shared_length(text, glue[0]))
    position = len(glue[0])
    for index, anchor in enumerate(located.anchors):
        source, after, quote = fields[anchor.number], glue[index + 1], quotes[index]
        value, last = source.text, index + 1 == len(quotes)
        result.starts.append(position)
        plain = quote != "'" and (value.isalnum() or not quote) and value == value.strip()
        if plain and _stands(text, position, value + after, last):  # Nearly every field, so it comes first.
            position += len(value) + len(after)
            continue
        spellings = spellings_of(source, quote, located.glue[index], after, contract)
        first = next(spellings)
        wanted, options = first.shown, chain([first], spellings)
        found = next((each for each in options if _stands(text, position, each.shown + after, last)), None)
        if found is None:
            end = laid_out(source, text, position, after) or _resume(text, position, wanted, after, last)
            shown = text[position:end]
            whole = text.startswith(wanted, position) or (source.message >= 0 and wanted in shown)
            if end < 0 or (whole and source.kind != "call_id"):
                agreed = shared_length(text[position : position + len(wanted + after)], wanted + after)
                return _reframed(result, text, located, fields, position + agreed)
            found = Spelling(shown, shown, change_in(source, shown, wanted, contract))
        shown, kept, damage = found
        if damage and not _derived(located, anchor):
            seen = kept if damage == Damage.TRIMMED else shown
            result.damage.append(Damaged(source, damage, position, seen, wanted))
        position += len(shown) + len(after)
    return result


def _stands(text: str, position: int, piece: str, last: bool) -> bool:
    return text.startswith(piece, position) and (not last or position + len(piece) == len(text))


def _derived(located: Located, anchor: Anchor) -> bool:
    """A name that is shown as it is may be shown again in another letter case, as the name of its type."""
    spellings = {located.text[a.start : a.end] for a in located.shown[anchor.number]}
    return len(spellings) > 1 and not located.text[anchor.start : anchor.end].islower()


def _frame(located: Located) -> tuple[list[str], list[str]]:
    """The glue, and each anchor's quotes. Python chooses its quotes by the text, so those are not glue."""
    if "frame" not in located.memo:
        glue = list(located.glue)
        quotes = [
            next((q for q in ('\\"', '"', "'") if before.endswith(q) and after.startswith(q)), "")
            for before, after in pairwise(glue)
        ]
        for index, quote in enumerate(quotes):
            if quote == "'":
                glue[index], glue[index + 1] = glue[index][:-1], glue[index + 1][1:]
        located.memo["frame"] = glue, quotes
    return cast(tuple[list[str], list[str]], located.memo["frame"])


def _resume(text: str, position: int, wanted: str, glue: str, last: bool) -> int:
    """Where the template's own text goes on after a damaged field, or -1."""
    if last:
        return len(text) - len(glue) if text.endswith(glue) and len(text) - len(glue) >= position else -1
    for _ in range(wanted.count(glue) if glue else 0):
        if (found := text.find(glue, position)) >= 0 and text.count(glue, found) > 1:
            position = found + len(glue)
    return text.find(glue, position) if glue else -1


def _reframed(result: Alignment, text: str, located: Located, fields: list[Field], char: int) -> Alignment:
    """From here on, fields can only be searched for. What looked like damage before may be this as well."""
    char = next((damage.char for damage in result.damage if damage.kind in _GUESSES), char)
    result.damage = [damage for damage in result.damage if damage.kind not in _GUESSES]
    sources = [fields[anchor.number] for anchor in located.anchors]
    shown = [
        next((s for s in (core, in_json(core), repr(core)[1:-1]) if s in text), "")
        for core in (source.text.strip() for source in sources)
    ]
    for index in range(len(result.starts), len(sources))[:_SEARCHED]:
        if damage := _search(text, located, index, sources[index], char):
            result.damage.append(damage)
            shown[index] = damage.shown
    expected = "".join(chain.from_iterable(zip(located.glue, [*shown, ""], strict=True)))
    if all(shown) and "".join(expected.split()) == "".join(text.split()):
        return result
    surpluses = [
        Reframing(char, source, text.count(found) - expected.count(found) if found else -1)
        for source, found in zip(sources[:_SEARCHED], shown, strict=False)
        if source.kind != "call_id" and source.text.strip() and len(found) != 1
    ]
    lost, extra = [r for r in surpluses if r.surplus < 0], [r for r in surpluses if r.surplus > 0]
    result.reframing = (lost or extra[-1:] or [Reframing(char)])[0]
    return result


def _search(text: str, located: Located, index: int, source: Field, start: int) -> Damaged | None:
    """A wrong encoding of a field, found by the template's own text on both sides of it."""
    glue, quotes = _frame(located)
    before, after = glue[index][-8:], glue[index + 1][:8]
    if source.text.isalnum() and source.text.isascii():
        return None
    spellings = list(spellings_of(source, quotes[index], located.glue[index], after, located.contract))
    for shown, kept, damage in spellings if before and after else ():
        if shown.strip("'") and (place := text.find(before + shown + after, max(0, start - 8))) >= 0:
            if damage is None or kept != source.text:
                return None
            return Damaged(source, damage, place + len(before), shown, spellings[0].shown)
    return None
