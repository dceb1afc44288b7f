"""The one comparison: two outcomes of a case in, typed differences out.

It serves adapters and engines against the reference, a template against the approved one, `diff` and
`mutate`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial

from chatfuzz.compare.diagnosis import Diagnosis
from chatfuzz.compare.difference import Difference, Level
from chatfuzz.compare.masks import has_masks, mask_differences, with_masks
from chatfuzz.compare.placeholders import shows_date, with_dates_of, with_tokens_of
from chatfuzz.compare.sides import Side
from chatfuzz.compare.texts import quoted
from chatfuzz.compare.wording import Twins, whole_text
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.results import Evidence
from chatfuzz.rendering.evidence import evidence_of, first_difference, side_of
from chatfuzz.rendering.twin import mark

Pair = tuple[Outcome, Outcome]

_VERBS = {"crashed": "crashes", "syntax": "does not compile", "runaway": "runs away"}


class Comparison:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        first, second = old.subject.contract, new.subject.contract
        switches = list(dict.fromkeys([*first.content.switches, *second.switches]))
        self.contract = first.having("content", switches=switches)
        """For twins and for reducing: neither may take away what either side acts on."""
        tokenizing = (side.subject.reference for side in (old, new) if side.bundle.tokenizer is not None)
        self._decoder = next(tokenizing, None)
        self._shared = old.bundle.tokenizer is new.bundle.tokenizer and not (old.other or new.other)
        self._dated = any(shows_date(side.reference) for side in (old, new) if side.adapter is None)
        self.too_long = 0
        """Cases of the stream that a server had no room for."""
        self._twins = lru_cache(maxsize=256)(self._twin_texts)

    def outcomes(self, case: Case) -> Pair | None:
        """Both sides' answers, in one form. None if the two cannot be asked the same thing."""
        meant = [side.adapter.equivalent(case) for side in (self.old, self.new) if side.adapter]
        if None in meant or len({other.key for other in meant if other}) > 1:
            return None
        plain = next(filter(None, meant), case)
        old, new = (side.answer(case if side.adapter else plain) for side in (self.old, self.new))
        self.too_long += (old.too_long or new.too_long) and case.origin is not None
        return None if old.too_long or new.too_long else self.levelled(plain, old, new)

    def levelled(self, case: Case, old: Outcome, new: Outcome) -> Pair:
        """Bring two answers into one form, with what is an adapter's to choose taken from its own."""
        if old.refusal is not None or new.refusal is not None or not (self.old.adapter or self.new.adapter):
            return old, new
        if self.new.adapter is not None:
            return self._levelled(case, self.old, old, self.new, new)
        return self._levelled(case, self.new, new, self.old, old)[::-1]

    def between(
        self, case: Case, old: Outcome, new: Outcome, diagnosis: Diagnosis | None = None
    ) -> list[Difference]:
        """How two levelled answers differ: in outcome, or else in text, IDs, tool calls and masks.

        A `diagnosis` puts other text down to what an adapter did with the request. Without one it is
        taken apart into changes of wording.
        """
        if old.refusal is not None or new.refusal is not None:
            return list(_refusals(old, new))
        masks = mask_differences((self.old, self.new), case, (old, new), self.contract)
        return [*self._of_prompts(case, old, new, diagnosis), *masks]

    def _of_prompts(
        self, case: Case, old: Outcome, new: Outcome, diagnosis: Diagnosis | None
    ) -> list[Difference]:
        found: list[Difference] = []
        if old.text is not None and new.text is not None and old.text != new.text:
            if diagnosis is None:
                found += self._wording(case, old.text, new.text)
            else:
                # Where decoding gives the text back, no suspect's prompt has to be tokenized.
                as_text = Outcome(text=new.text)
                form = as_text if self.view(case, as_text) == old.text else new
                found += diagnosis.differences(case, partial(self.view, reply=form), new.text)
        if self._shared and not (self.old.adapter or self.new.adapter):
            return found  # One tokenizer gives one text the same IDs.
        if diagnosis is not None and found and old.ids is not None and new.ids is not None:
            # Where only the ends differ, what lies between them must still have the same IDs.
            inside = diagnosis.without_ends(old.text or "", new.text or "")[1] == old.text
            return (
                [*found, *self._of_ids(old.ids, new.ids)]
                if inside and not _holds(new.ids, old.ids[1:-2])
                else found
            )
        return [*found, *self._of_ids(*ids)] if (ids := self._ids(old, new)) else found

    def differences(self, case: Case) -> list[Difference]:
        pair = self.outcomes(case)
        return [] if pair is None else self.between(case, *pair)

    def levels(self, case: Case, old: Outcome, new: Outcome) -> set[Level]:
        """The levels at which two answers can be compared."""
        sides = zip((self.old, self.new), (old, new), strict=True)
        texts = old.text is not None and new.text is not None
        able: dict[Level, bool] = {
            "outcome": True,
            "text": texts,
            "calls": texts and '"tool_calls"' in case.key,
            "mask": has_masks((self.old, self.new), case, (old, new)),
            "ids": all(
                o.ids is not None or (texts and s.adapter is None and s.bundle.tokenizer is not None)
                for s, o in sides
            ),
        }
        return {level for level in able if able[level]}

    def view(self, case: Case, reply: Outcome) -> str | None:
        """The old side's text for a case, in the form of an answer of the new side."""
        ours = self.old.answer(case)
        return None if ours.refusal is not None else self.levelled(case, ours, reply)[0].text

    def read(self, outcome: Outcome) -> str:
        """An answer as text. IDs count as what they decode to, so normalisation cancels out."""
        if outcome.text is not None or outcome.ids is None:
            return outcome.text or ""
        if self._decoder is None:
            raise ServingError("The adapter returns token IDs, so a tokenizer is needed. Give --tokenizer.")
        size = self._vocabulary
        return self._decoder.decode([number for number in outcome.ids if 0 <= number < size])

    def evidence(
        self, case: Case, labels: tuple[str, str] = ("old", "new"), *, masks: bool = False
    ) -> Evidence | None:
        pair = self.outcomes(case)
        shown = [
            side_of(side.subject.reference, label, answer.text, answer.ids or side.encode(answer.text or ""))
            for label, side, answer in zip(labels, (self.old, self.new), pair or (), strict=False)
            if answer.refusal is None
        ]
        if masks and pair and shown[1:]:
            return with_masks((self.old, self.new), case, pair, shown)
        return evidence_of(shown[-1], shown[0] if shown[1:] else None) if shown else None

    def _levelled(self, case: Case, side: Side, ours: Outcome, served: Side, theirs: Outcome) -> Pair:
        if ours.ids is not None and theirs.ids is not None and self._decoder is None:
            return ours, theirs
        text, actual = self.read(ours), self.read(theirs)
        bos = side.bundle.special_tokens.get("bos_token", "")
        if served.omits_bos and not actual.startswith(bos):
            text = text.removeprefix(bos)
        if side.omits_bos and not text.startswith(bos):
            actual = actual.removeprefix(bos)
        if side.adapter is None and text != actual:
            bare = side.bundle.tokenizer is None
            # A date and a token are each found by the text before them, which may be the other.
            text = with_tokens_of(actual, text) if bare else text
            text = with_dates_of(actual, text, case, side.reference) if self._dated else text
            text = with_tokens_of(actual, text) if bare else text
        ids = ours.ids
        if self._decoder is not None and ours.ids is None and theirs.ids is not None:
            ids = side.encode(text)
            text = text if text == actual else self._decoder.decode(ids or self._decoder.encode(text))
        elif self._decoder is not None and ours.ids is not None and theirs.ids is None:
            actual = self._decoder.decode(self._decoder.encode(actual))
        return Outcome(ids, text, example=ours.example), Outcome(theirs.ids, actual, example=theirs.example)

    def _twin_texts(self, key: str) -> tuple[str, str] | None:
        old, new = (side.text for side in self.outcomes(Case.from_dict(json.loads(key))) or (Outcome(),) * 2)
        return None if old is None or new is None else (old, new)

    def _wording(self, case: Case, old: str, new: str) -> list[Difference]:
        twin = mark(case, self.contract)
        rendered = self._twins(twin.case.key)
        if rendered is None:
            return [whole_text(old, new)]
        twins = Twins(twin, *rendered)
        found = [*twins.wording(), *twins.text(old, new)] or [whole_text(old, new)]
        return found if rendered[0] == rendered[1] else [*found, *twins.calls()]

    def _ids(self, old: Outcome, new: Outcome) -> tuple[list[int], list[int]] | None:
        """Each side's IDs for the old text, so that a changed template does not hide a changed tokenizer."""
        first, second = (
            answer.ids if answer.ids is not None and old.text == new.text else side.encode(old.text or "")
            for side, answer in ((self.old, old), (self.new, new))
        )
        return None if first is None or second is None else (first, second)

    def _of_ids(self, old: list[int], new: list[int]) -> Iterator[Difference]:
        place = first_difference(old, new)
        if place is None:
            return
        if self._decoder is not None and self.new.adapter and not all(0 <= n < self._vocabulary for n in new):
            yield Difference(Damage.UNKNOWN_TOKEN, "an ID is not in the vocabulary", level="ids")
            return
        sides = [
            (side.subject.reference.control_tokens, ids) for side, ids in ((self.old, old), (self.new, new))
        ]
        ours, theirs = ([n for n in ids if n in controls] for controls, ids in sides)
        split = len(theirs) < len(ours)
        if ours != theirs:
            damage = Damage.CONTROL_SPLIT if split else Damage.RETOKENIZED
            detail = f"control IDs {quoted(ours)} became {quoted(theirs)}"
            yield Difference(damage, detail, level="ids", what="control tokens")
        before, after = ([n for n in ids if n not in controls] for controls, ids in sides)
        if ours == theirs or (before != after and not split):
            windows = " became ".join(quoted(ids[place : place + 6]) for ids in (old, new))
            detail = f"one text gets other IDs: from position {place}, {windows}"
            yield Difference(Damage.RETOKENIZED, detail, level="ids", what="tokenization")

    @cached_property
    def _vocabulary(self) -> int:
        decoder = self._decoder
        assert decoder is not None and decoder.bundle.tokenizer is not None
        return max(len(decoder.bundle.tokenizer), max(decoder.control_tokens, default=0) + 1)


def _holds(whole: list[int], part: list[int]) -> bool:
    return ",".join(map(str, part)) in ",".join(map(str, whole))


def _refusals(old: Outcome, new: Outcome) -> Iterator[Difference]:
    """Two refusals are alike, whatever they say."""
    for label, damage, own, other in (("old", Damage.ACCEPTED, old, new), ("new", Damage.REFUSED, new, old)):
        if own.refusal is not None and other.refusal is None:
            verb = _VERBS.get(own.kind, "refuses")
            error, _, said = own.refusal.partition(": ")
            # What follows the first few words, and whatever is quoted, may come from the request.
            gist = " ".join(re.findall(r"[A-Za-z]+", re.sub(r"'[^']*'|\"[^\"]*\"", "", said))[:4])
            where = f" at line {own.line}" if own.line else ""
            first_line = own.refusal[:240].partition("\n")[0]
            yield Difference(
                damage,
                f"only the {label} side {verb}{where} ({first_line})",
                level="outcome",
                what=f"{label} {verb}: {gist}",
                places=(str(own.line),),
                extent=frozenset({error} if said else ()),
            )
