"""Put one case to both sides, and list the changes: in outcome, then text, IDs and tool calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ServingError
from chatfuzz.data.results import Evidence
from chatfuzz.diffing.causes import Change, Twins, whole_text
from chatfuzz.diffing.sides import Prompt, Side
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import evidence_of, first_difference, side_of
from chatfuzz.rendering.twin import mark
from chatfuzz.serving.placeholders import shows_date, with_dates_of, with_tokens_of
from chatfuzz.serving.texts import quoted

_VERBS = {"crashed": "crashes", "syntax": "does not compile", "runaway": "runs away"}

Answers = tuple[Prompt | Failure, Prompt | Failure]


@dataclass
class Outcome:
    changes: list[Change] = field(default_factory=list)
    compared: set[str] = field(default_factory=set)
    """The levels at which the two sides could be compared."""
    ran_away: bool = False


class Comparison:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        first, second = old.subject.contract, new.subject.contract
        switches = list(dict.fromkeys([*first.content.switches, *second.switches]))
        self.contract = first.model_copy(
            update={"content": first.content.model_copy(update={"switches": switches})}
        )
        """For twins and for reducing: neither may take away what either side acts on."""
        self._decoder = next(
            (s.subject.reference for s in (old, new) if s.bundle.tokenizer is not None), None
        )
        self._one_tokenizer = old.bundle.tokenizer is new.bundle.tokenizer and not (old.other or new.other)
        self._of_twin = lru_cache(maxsize=256)(self._twin_texts)

    def outcome(self, case: Case) -> Outcome:
        answers = self._answers(case)
        if answers is None:
            return Outcome()
        old, new = answers
        if isinstance(old, Failure) or isinstance(new, Failure):
            ran_away = any(isinstance(answer, Failure) and answer.kind == "runaway" for answer in answers)
            return Outcome(list(_failures(old, new)), {"outcome"}, ran_away)
        outcome = Outcome(compared={"outcome"})
        if old.text is not None and new.text is not None:
            outcome.compared |= {"text", "calls"} if '"tool_calls"' in case.key else {"text"}
            if old.text != new.text:
                outcome.changes += self._text_changes(case, old.text, new.text)
        if self._one_tokenizer and self._decoder and not (self.old.adapter or self.new.adapter):
            outcome.compared.add("ids")  # One tokenizer gives one text the same IDs.
        elif ids := self._ids(old, new):
            outcome.compared.add("ids")
            outcome.changes += self._id_changes(*ids)
        return outcome

    def evidence(self, case: Case) -> Evidence | None:
        answers = self._answers(case)
        shown = [
            side_of(side.subject.reference, label, answer.text, answer.ids or side.encode(answer.text or ""))
            for label, side, answer in zip(("old", "new"), (self.old, self.new), answers or (), strict=False)
            if isinstance(answer, Prompt)
        ]
        return evidence_of(shown[-1], shown[0] if shown[1:] else None) if shown else None

    def _answers(self, case: Case) -> Answers | None:
        """None if the two sides cannot be asked the same thing."""
        meant = [side.adapter.equivalent(case) for side in (self.old, self.new) if side.adapter]
        if None in meant or len({other.key for other in meant if other}) > 1:
            return None
        plain = next(filter(None, meant), case)
        old, new = (side.answer(case if side.adapter else plain) for side in (self.old, self.new))
        if old is None or new is None:
            return None
        if not meant or isinstance(old, Failure) or isinstance(new, Failure):
            return old, new
        if self.old.adapter is None:
            return self._levelled(self.old, old, self.new, new, plain)
        return self._levelled(self.new, new, self.old, old, plain)[::-1]

    def _levelled(self, side: Side, ours: Prompt, served: Side, theirs: Prompt, case: Case) -> Answers:
        """Bring a prompt into the form of an adapter's, with what is that adapter's to choose."""
        assert served.adapter is not None
        if ours.ids is not None and theirs.ids is not None and self._decoder is None:
            return ours, theirs
        actual, text = self._read(theirs), self._read(ours)
        stand_ins = side.adapter is None and side.bundle.tokenizer is None
        text = with_tokens_of(actual, text) if stand_ins else text
        bos = side.bundle.special_tokens.get("bos_token", "")
        if any(s.adapter and s.adapter.text_only and s.adapter.omits_bos for s in (side, served)):
            text, actual = text.removeprefix(bos), actual.removeprefix(bos)
        own_clock = served.adapter.remote or served.adapter.engine
        if side.adapter is None and own_clock and text != actual and shows_date(side.reference):
            text = with_dates_of(actual, text, case, side.reference)
            # A date and a token are each found by the text before them, which may be the other.
            text = with_tokens_of(actual, text) if stand_ins else text
        # IDs are compared by what they decode to, so that the tokenizer's own normalisation cancels out.
        if (ours.ids is None) != (theirs.ids is None) and self._decoder is not None:
            if ours.ids is None:
                ids = side.encode(text)
                return Prompt(self._decode(ids or self._decoder.encode(text)), ids), Prompt(
                    actual, theirs.ids
                )
            actual = self._decode(self._decoder.encode(actual))
        return Prompt(text, ours.ids), Prompt(actual, theirs.ids)

    def _read(self, prompt: Prompt) -> str:
        return (prompt.text or "") if prompt.ids is None else self._decode(prompt.ids)

    def _decode(self, ids: list[int]) -> str:
        if self._decoder is None:
            raise ServingError(
                "One side gives token IDs and the other text, so a tokenizer is needed. Give --tokenizer."
            )
        return self._decoder.decode([number for number in ids if 0 <= number < 2**31])

    def _twin_texts(self, key: _ByKey) -> tuple[str, str] | None:
        old, new = (getattr(answer, "text", None) for answer in self._answers(key.case) or (None, None))
        return None if old is None or new is None else (old, new)

    def _text_changes(self, case: Case, old: str, new: str) -> list[Change]:
        twin = mark(case, self.contract)
        rendered = self._of_twin(_ByKey(twin.case.key, twin.case))
        if rendered is None:
            return [whole_text(old, new)]
        twins = Twins(twin, *rendered)
        changes = [*twins.wording(), *twins.text(old, new)] or [whole_text(old, new)]
        return changes if rendered[0] == rendered[1] else [*changes, *twins.calls()]

    def _ids(self, old: Prompt, new: Prompt) -> tuple[list[int], list[int]] | None:
        """Each side's IDs for the old text, so that a changed template does not hide a changed tokenizer."""
        if old.text == new.text:
            first, second = (
                old.ids or self.old.encode(old.text or ""),
                new.ids or self.new.encode(new.text or ""),
            )
        else:
            first, second = self.old.encode(old.text or ""), self.new.encode(old.text or "")
        return None if first is None or second is None else (first, second)

    def _id_changes(self, old: list[int], new: list[int]) -> Iterator[Change]:
        place = first_difference(old, new)
        if place is None:
            return
        sides = ((self.old, old), (self.new, new))
        controls = [[n for n in ids if n in s.subject.reference.control_tokens] for s, ids in sides]
        if controls[0] != controls[1]:
            yield Change("ids", "control tokens", f"control IDs {' became '.join(map(quoted, controls))}")
        rest = [[n for n in ids if n not in s.subject.reference.control_tokens] for s, ids in sides]
        if rest[0] != rest[1] or controls[0] == controls[1]:
            windows = " became ".join(quoted(ids[place : place + 6]) for ids in (old, new))
            yield Change("ids", "tokenization", f"one text gets other IDs: from position {place}, {windows}")


@dataclass(frozen=True)
class _ByKey:
    key: str
    case: Case = field(compare=False)


def _failures(old: Prompt | Failure, new: Prompt | Failure) -> Iterator[Change]:
    """Two failures are alike, whatever they say."""
    for label, failure, other in (("old", old, new), ("new", new, old)):
        if isinstance(failure, Failure) and not isinstance(other, Failure):
            verb = _VERBS.get(failure.kind, "refuses")
            # What follows the first few words, and whatever is quoted, may come from the request.
            gist = " ".join(re.findall(r"[A-Za-z]+", re.sub(r"'[^']*'|\"[^\"]*\"", "", failure.message))[:4])
            where = f" at line {failure.line}" if failure.line else ""
            said = failure.message[:200].partition("\n")[0]
            detail = f"only the {label} side {verb}{where} ({failure.error}: {said})"
            yield Change("outcome", f"{label} {verb}: {gist}", detail, (str(failure.line),))
