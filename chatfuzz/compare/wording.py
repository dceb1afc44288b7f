"""Take a difference between two prompts apart, into changes that recur from one case to the next.

A prompt that differs in two ways has two changes, so one that touches every prompt hides no other.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rapidfuzz.distance import Indel

from chatfuzz.compare import texts
from chatfuzz.compare.difference import Difference
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS, SCHEMA_KINDS, Field
from chatfuzz.rendering.alignment import Alignment, align
from chatfuzz.rendering.arguments import read_call
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.twin import MARKER, Twin

_TOKEN = re.compile(rf"{texts.MARKER.pattern}|[zZ][qQ]\d{{5,}}[xX][zZ]|(?:(?![zZ][qQ]\d{{5}})\w)+|.", re.S)
_WORD = re.compile(r"\w")
_SHORT = 3
_UNDECLARED = Contract()


Shown = tuple[str, str]
"""What a template did to a field, and the text that stands for it."""


def _reworded(what: str, detail: str, **more: Any) -> Difference:
    return Difference(Damage.CHANGED, detail, what=what, **more)


def _same_words(old: str, new: str) -> bool:
    return "".join(old.split()) == "".join(new.split())


def region_of(kind: str) -> str:
    return "schema" if kind in SCHEMA_KINDS else "call" if kind in CALL_KINDS else kind


class Twins:
    """One case's marked twin, as each side renders it."""

    def __init__(self, twin: Twin, old: str, new: str) -> None:
        self.twin = twin
        self.old, self.new = (Located(twin, text, _UNDECLARED) for text in (old, new))

    def wording(self) -> Iterator[Difference]:
        """What differs whatever the text is."""
        old, new = _TOKEN.findall(self.old.text), _TOKEN.findall(self.new.text)
        if old == new:
            return
        surplus = Counter(new)
        surplus.subtract(old)
        data = {"True", "False", "None", *re.findall(r"\w+", self.twin.case.key)}
        moved = _out_of_order(*([t for t in side if self._field(t)] for side in (old, new)))
        for start, end, new_start, new_end in _hunks(old, new):
            gone, come = old[start:end], new[new_start:new_end]
            lead = self._real(old[max(0, start - 6) : start])[-24:]
            detail = texts.change(self._real(gone), self._real(come))
            detail += f" after {texts.quoted(lead)}" if lead else " at the start"
            passage = "".join(gone or come).strip()
            if not (gone and come) and _WORD.search(passage) and self._as_often(passage):
                detail = f"{texts.quoted(self._real([passage]))} moved"
            region, spaced = self._region(old, start, end), _same_words("".join(gone), "".join(come))
            words = [t for t in gone + come if surplus[t] and not _is_data(t, data)]
            names = tuple(dict.fromkeys(f"{'+' if surplus[w] > 0 else '-'}{self._plain([w])}" for w in words))
            shifted = (t for t in gone + come if surplus[t] or t in moved)
            if fields := [(field, surplus[t]) for t in shifted if (field := self._field(t))]:
                # The template's own words come and go with a field, so only the field is named.
                for field, more in fields:
                    how = "added" if more > 0 else "removed" if more else "moved"
                    said = detail if more else self._moved(field)
                    yield _reworded(f"{region_of(field.kind)} {how}", said, implies=names)
            elif region and all(_is_data(token, data) for token in gone + come):
                # Schemas and arguments come in endless shapes, and each would make a change of its own.
                kind = "white space" if spaced else "syntax"
                yield _reworded(f"{region} {kind}", detail)
            elif max(len(gone), len(come)) <= _SHORT:
                left, right = self._plain(old[max(0, start - 1) : start]), self._plain(old[end : end + 1])
                name = f"{self._plain(gone)!r} to {self._plain(come)!r}"
                yield _reworded(
                    name, detail, places=(f"after {left}", f"before {right}"), of_white_space=spaced
                )
            else:
                yield from (_reworded(name, detail) for name in names or ["passage moved"])

    def calls(self) -> Iterator[Difference]:
        """What a reader of the two prompts would take the tool calls to be."""
        for index, message in enumerate(self.twin.case.messages):
            for group in range(len(calls_of(message))):
                old, new = (_read(located, index, group) for located in (self.old, self.new))
                aspect = next((name for name in old if old[name] != new[name]), None)
                # Values in a syntax that cannot be read are not known to differ.
                if aspect and not (aspect == "arguments" and None in (old[aspect], new[aspect])):
                    before, after = (self._real([str(side[aspect])]) for side in (old, new))
                    yield Difference(
                        Damage.CHANGED,
                        f"a call's {aspect}: {before}, and now {after}",
                        level="calls",
                        what=aspect,
                    )

    def text(self, old: str, new: str) -> Iterator[Difference]:
        """What differs because of the case's own text."""
        changed = self.fields(old, new)
        if changed is None:
            yield whole_text(old, new)
        for field, (was, a), (now, b) in changed or ():
            kinds = texts.text_damage(a, b, prefer_white_space=True) if "altered" in (was, now) else None
            detail = f"{field.kind.replace('_', ' ')} text: {texts.quoted(a)} became {texts.quoted(b)}"
            for kind in list(map(str, kinds or ())) or [f"{was} to {now}"]:
                yield _reworded(
                    f"{region_of(field.kind)} text {kind}", detail, of_white_space=_same_words(a, b)
                )

    def fields(self, old: str, new: str) -> list[tuple[Field, Shown, Shown]] | None:
        """Each field that the two prompts show differently. None if only one of them follows its twin."""
        fields = self.twin.fields
        first, second = align(old, self.old, fields, _UNDECLARED), align(new, self.new, fields, _UNDECLARED)
        if first.reframing or second.reframing:
            return [] if first.reframing and second.reframing else None
        before, after = _damage(first), _damage(second)
        both = (fields[n] for n in sorted(self.old.shown.keys() & self.new.shown.keys()) if before != after)
        shown = ((f, before.get(f, ("kept", f.text)), after.get(f, ("kept", f.text))) for f in both)
        return [(field, was, now) for field, was, now in shown if was[1] != now[1]]

    def _as_often(self, passage: str) -> bool:
        return self.old.text.count(passage) == self.new.text.count(passage)

    def _moved(self, field: Field) -> str:
        at = next((m.start() for m in MARKER.finditer(self.new.text) if self._field(m[0]) is field), 0)
        lead = self._real([self.new.text[:at]])[-32:]
        where = f"after {texts.quoted(lead)}" if lead else "at the start"
        return f"the {field.kind.replace('_', ' ')} text moved: it now stands {where}"

    def _field(self, token: str) -> Field | None:
        match = MARKER.fullmatch(token)
        return self.twin.fields[int(match[1])] if match and int(match[1]) < len(self.twin.fields) else None

    def _real(self, tokens: list[str]) -> str:
        return MARKER.sub(lambda m: field.text if (field := self._field(m[0])) else m[0], "".join(tokens))

    def _plain(self, tokens: list[str]) -> str:
        kinds = (f"{{{region_of(f.kind)}}}" if (f := self._field(token)) else token for token in tokens)
        return re.sub(r"\d+", "0", "".join(kinds))

    def _region(self, tokens: list[str], start: int, end: int) -> str:
        """`schema` or `call`, if no marker stands between here and one of their fields."""
        for places in (range(start - 1, -1, -1), range(end, len(tokens))):
            for token in (tokens[place] for place in places):
                if (field := self._field(token)) and region_of(field.kind) in ("schema", "call"):
                    return region_of(field.kind)
                if field or (len(token) > 2 and token[0] in "<["):
                    break
        return ""


def whole_text(old: str, new: str) -> Difference:
    """For a difference that cannot be put down to a place or a field."""
    return _reworded("depends on the text", texts.change(*next(texts.hunks(old, new), (old, new))))


def _hunks(old: list[str], new: list[str]) -> list[list[int]]:
    spans: list[list[int]] = []
    for tag, start, end, new_start, new_end in Indel.opcodes(old, new).as_list():
        if tag == "equal":
            continue
        # A space or a bracket that happens to match inside a changed passage does not split it.
        between = "".join(old[spans[-1][1] : start]) if spans else "x"
        if len(between) <= _SHORT and not _WORD.search(between):
            spans[-1][1::2] = end, new_end
        else:
            spans.append([start, end, new_start, new_end])
    for span in spans:
        while span[0] < span[1] and span[2] < span[3] and old[span[0]] == new[span[2]]:
            span[0::2] = span[0] + 1, span[2] + 1
        while span[0] < span[1] and span[2] < span[3] and old[span[1] - 1] == new[span[3] - 1]:
            span[1::2] = span[1] - 1, span[3] - 1
    return spans


def _out_of_order(old: list[str], new: list[str]) -> set[str]:
    """Those that have changed places with another. A long rewording makes others seem to move too."""
    both = set(old) & set(new)
    pairs = zip(*([token for token in side if token in both] for side in (old, new)), strict=False)
    return {token for pair in pairs if pair[0] != pair[1] for token in pair}


def _is_data(token: str, data: set[str]) -> bool:
    """Punctuation, a number, or a word of the request's own JSON."""
    return token in data or token.isdigit() or (len(token) == 1 and not token.isalpha())


def _damage(alignment: Alignment) -> dict[Field, tuple[str, str]]:
    return {damage.field: (damage.kind, damage.shown) for damage in alignment.damage}


def _read(located: Located, index: int, group: int) -> dict[str, str | None]:
    own = [a for a in located.by_message.get(index, ()) if a.group == group and a.kind in CALL_KINDS]
    found = read_call(located, index, group)
    reading = found[0] if found else None
    return {
        "presence": "shown" if any(anchor.kind.startswith("argument") for anchor in own) else "no arguments",
        "syntax": " ".join([reading.syntax, *sorted(reading.spellings)]) if reading else "unreadable",
        "arguments": None if reading is None or reading.value is None else repr(reading.value),
    }
