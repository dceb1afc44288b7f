"""Name what made an adapter's prompt differ from the reference's.

Each cause that is recognised is taken out of the comparison, and the rest is examined again. So a fault that
shows in every prompt does not hide a second one. A cause is named only if the reference, making the same
mistake, gives the adapter's turns. Otherwise the finding says no more than which text differs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from chatfuzz.compare import texts
from chatfuzz.compare.conversions import STEPS
from chatfuzz.compare.difference import Difference
from chatfuzz.compare.meant import NOUNS, Suspect, left_as_it_came, with_system_prompt
from chatfuzz.compare.suspects import suspects
from chatfuzz.compare.wording import Twins
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case, text_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.extent import Extent, characters_between, joined
from chatfuzz.data.fields import GROUPS
from chatfuzz.data.serving import Conversion
from chatfuzz.rendering.balance import turn_markers
from chatfuzz.rendering.twin import MARKER, any_of, contains_any, mark

View = Callable[[Case], str | None]
"""The reference's prompt for a case, in the form in which it is compared."""

MOST_CAUSES = 3
_BY_CHARACTER = (Damage.TEXT_NORMALISED, Damage.CORRUPTED, Damage.TEXT_CHANGED, Damage.TEXT_LOST)
OPENING = 6
"""Characters that show a prompt to begin where it should."""
_LONG = 200
RELATED = 0.4
"""With less of the shorter prompt in common, it is no use to look for single causes."""


@dataclass(frozen=True)
class Habits:
    """What an adapter does to the plainest request, and so presumably to all."""

    prefix: str = ""
    suffix: str = ""
    header: str = ""
    """What `add_generation_prompt` adds in the reference."""
    system: str = ""
    """The system prompt that it adds."""
    other_format: bool = False
    changes_letters: bool = False


@dataclass(frozen=True)
class Diagnosis:
    contract: Contract
    special_tokens: dict[str, str]
    declared: Collection[Conversion]
    habits: Habits
    original: Case | None = None
    """The request as it came, where the cases are what it is meant to become."""

    def differences(self, case: Case, view: View, actual: str) -> list[Difference]:
        """One for each kind of damage."""
        found: dict[str, Difference] = {}
        for new in self._faults(case, _remembering(view), actual):
            first = found.setdefault(new.label, new)
            found[new.label] = replace(first, extent=first.extent | new.extent)
        return list(found.values()) or [Difference(Damage.TEXT_CHANGED)]

    def _faults(self, case: Case, view: View, actual: str) -> Iterator[Difference]:
        if self.habits.other_format:
            yield Difference(Damage.OTHER_FORMAT)
            return
        ends, actual = self.without_ends(view(case) or "", actual)
        yield from ends
        if added := self._added_system(case, view, actual):
            yield added[0]
            case = added[1]
        seen = self._without_default_system(view, actual)
        faults, case = self._causes(case, seen, actual)
        yield from faults
        whole, expected = view(case) or "", seen(case) or ""
        if expected != whole:
            turn = whole[: len(whole) - len(expected)]
            yield Difference(Damage.DEFAULT_SYSTEM_LOST, f"{texts.quoted(turn, 160)} is missing")
        if expected != actual:
            yield from self._in_fields(case, seen, expected, actual)

    def _added_system(self, case: Case, view: View, actual: str) -> Suspect | None:
        text = self.habits.system
        if not text or actual.count(text.strip()) <= (view(case) or "").count(text.strip()):
            return None
        target = texts.words(actual)
        options = [option for option in with_system_prompt(case, text) if view(option[1])]
        return min(options, key=lambda o: texts.distance(texts.words(view(o[1]) or ""), target), default=None)

    def _causes(self, case: Case, view: View, actual: str) -> tuple[list[Difference], Case]:
        """The suspects that together give the adapter's turns, and the case with their mistakes made."""
        faults: list[Difference] = []
        changed, declared = case, self.declared
        for _ in range(MOST_CAUSES):
            suspect = self._best_suspect(changed, declared, view, actual)
            if suspect is None:
                break
            fault, changed = suspect
            faults.append(fault)
            if fault.damage in (Damage.CHANGE_NOT_MADE, Damage.HISTORY_KEPT):
                declared = STEPS.keys()  # It brings back messages whose shapes `expected` may convert.
        confirmed = faults and self._turns(view(changed) or "", case) == self._turns(actual, case)
        return (faults, changed) if confirmed else ([], case)

    def _turns(self, text: str, case: Case) -> list[str]:
        """The turn markers in a prompt, but for those that the request's own text may have put there."""
        typed = texts.MARKER.findall(case.key + (self.original.key if self.original else ""))
        found = any_of(tuple(turn_markers(self.contract))).findall(text)
        return [marker for marker in found if not contains_any(marker, typed)]

    def _in_fields(self, case: Case, view: View, expected: str, actual: str) -> Iterator[Difference]:
        twin = mark(case, self.contract)
        frame = view(twin.case) or ""
        changed = Twins(twin, frame, frame).fields(expected, actual) or []
        pairs = [(GROUPS.get(field.kind, field.kind), was[1], now[1]) for field, was, now in changed]
        if self.original and (kept := left_as_it_came(self.original, case, expected, actual)):
            places = [place for place, _, _ in pairs if place in NOUNS]
            detail = kept + (f" (in {NOUNS[places[0]]})" if places else "")
            yield Difference(Damage.CHANGE_NOT_MADE, detail, extent=frozenset(places))
            return
        extents = self._extents(pairs or [("", expected, actual)])
        # What the template writes after the last field is no history, unless a long prompt was cut there.
        ending = expected.startswith(actual) and frame.endswith(expected[len(actual) :])
        ending = ending and not MARKER.search(expected[len(actual) :])
        cut = _cut(expected, actual) and (len(actual) > _LONG or not ending)
        same_turns = self._turns(expected, case) == self._turns(actual, case)
        for found in self._in_text(expected, actual, cut):
            extent = extents.get(found.damage, found.extent)
            places = [NOUNS[place] for place in NOUNS if place in extent]
            where = f" (in {places[0]})" if len(places) == 1 and same_turns else ""
            yield replace(found, detail=found.detail + where, extent=extent)

    def without_ends(self, expected: str, actual: str) -> tuple[list[Difference], str]:
        """The faults at the two ends of a prompt, and the prompt as it would be without them."""
        faults = []
        bos, eos = self.special_tokens.get("bos_token"), self.special_tokens.get("eos_token")
        prefix, suffix = self.habits.prefix, self.habits.suffix
        if bos and (extra := _leading(bos, actual) - _leading(bos, expected)):
            if extra > 0:
                faults.append(Difference(Damage.BOS_TWICE if expected.startswith(bos) else Damage.BOS_ADDED))
                actual = actual.split(bos, extra)[-1]
                # SentencePiece puts a space before text that follows a token.
                actual = actual.lstrip(" ") if not expected.startswith(" ") else actual
            elif actual.lstrip(" ").startswith(expected.removeprefix(bos).lstrip(" ")[:OPENING]):
                faults.append(Difference(Damage.BOS_MISSING, f"the prompt does not start with {bos!r}"))
                rest = expected.removeprefix(bos)
                actual = bos + (" " if rest.startswith(" ") and not actual.startswith(" ") else "") + actual
        if prefix and actual.startswith(prefix):
            faults.append(Difference(Damage.TEXT_PREPENDED, texts.change("", prefix)))
            actual = actual.removeprefix(prefix)
        if suffix and actual.endswith(suffix) and _trailing(suffix, actual) > _trailing(suffix, expected):
            faults.append(self._appended(suffix, eos))
            actual = actual.removesuffix(suffix)
        return faults, actual

    def _appended(self, suffix: str, eos: str | None) -> Difference:
        header = self.habits.header.strip()
        if suffix.strip() == eos:
            return Difference(Damage.EOS_APPENDED)
        if suffix.strip() and (suffix.strip() in header or (header and header in suffix)):
            more = "" if suffix.strip() in header else suffix.replace(header, "", 1).strip()
            detail = f"{suffix!r} is appended although the template writes it"
            return Difference(Damage.HEADER_TWICE, detail, extent=frozenset(filter(None, [more])))
        return Difference(Damage.TEXT_APPENDED, texts.change("", suffix))

    def _without_default_system(self, view: View, actual: str) -> View:
        """Leave out the system turn that the template adds by itself, if the adapter's prompt has none."""
        turn = self.contract.turns.system
        if turn is None or not turn.open or not turn.close:
            return view

        def seen(case: Case) -> str | None:
            text = view(case)
            if text is None or case.tools or case.messages[0]["role"] == "system":
                return text
            before, _, rest = text.partition(turn.open)
            body, closed, after = rest.partition(turn.close)
            first = before.strip() in ("", self.special_tokens.get("bos_token"))
            first = first and body.strip() != text_of(case.messages[0]).strip()
            lost = (
                first and closed and not actual.startswith(before + turn.open) and body.strip() not in actual
            )
            return before + after.lstrip() if lost else text

        return seen

    def _best_suspect(
        self, case: Case, declared: Collection[Conversion], view: View, actual: str
    ) -> Suspect | None:
        """One that explains all, or else the one that explains most while changing nothing else."""
        expected = view(case) or ""
        if expected == actual:
            return None
        target = texts.folded(actual)
        same_turns = texts.folded(expected) == target
        exact_only = same_turns or _cut(expected, actual)
        ours, theirs = ([], []) if exact_only else (texts.words(expected), texts.words(actual))
        best, nearest = None, texts.distance(ours, theirs)
        apart = nearest
        for fault, changed in suspects(
            case,
            declared,
            self.contract.reasoning.switch,
            actual=None if same_turns and not self.original else actual,
            original=self.original,
        ):
            text = view(changed)
            if text == actual:
                return fault, changed
            if text is None or text == expected or exact_only:
                continue
            between = texts.words(text)
            left = texts.distance(between, theirs)
            if left < nearest and (
                texts.distance(ours, between) + left == apart or texts.folded(text) == target
            ):
                best, nearest = (fault, changed), left
        return best

    def _in_text(self, expected: str, actual: str, cut: bool) -> Iterator[Difference]:
        if cut:
            end = "the end" if expected.startswith(actual.strip("\ufffd")) else "the start"
            detail = f"only {len(actual)} of {len(expected)} characters are left"
            yield Difference(Damage.HISTORY_CUT, detail, extent=frozenset({end}))
            return
        prefer = not self.habits.changes_letters
        everywhere = texts.text_damage(expected, actual, prefer_white_space=prefer)
        if everywhere is None and sorted(expected) == sorted(actual):
            everywhere = [Damage.TEXT_REORDERED]
        details: dict[Damage, str] = {}
        for old, new in texts.hunks(expected, actual):
            if everywhere is not None and len(everywhere) == 1:
                details[everywhere[0]] = texts.change(old, new)
                break
            kinds = texts.text_damage(old, new, prefer_white_space=prefer)
            for kind in [self._kind(old, new)] if kinds is None else kinds:
                details.setdefault(kind, texts.change(old, new))
        # Judging the whole is safer, because it does not depend on how the two texts were aligned.
        for kind in details if everywhere is None else everywhere:
            yield Difference(kind, details.get(kind) or next(iter(details.values())))

    def _extents(self, pairs: list[tuple[str, str, str]]) -> dict[Damage, Extent]:
        """For each kind of damage to text, the fields and the characters that it touches."""
        extents: dict[Damage, Extent] = {}
        for place, old, new in pairs:
            kinds = texts.text_damage(old, new, prefer_white_space=not self.habits.changes_letters)
            for kind in kinds or [self._kind(old, new)]:
                others = [other for other in kinds or () if other != kind]
                gone = characters_between(texts.folded(old, others), texts.folded(new, others))
                extents[kind] = joined(
                    extents.get(kind, frozenset()),
                    frozenset(filter(None, [place])),
                    gone if kind in _BY_CHARACTER else frozenset(),
                )
        return extents

    def _kind(self, old: str, new: str) -> Damage:
        openings = [turn.open for _, turn in self.contract.turns if turn is not None]
        # One word of an opener has become one other word. More than that may be a whole turn.
        swapped = len(texts.words(old.strip())) == len(texts.words(new.strip())) == 1
        if swapped and any(old.strip() in texts.words(marker) for marker in openings):
            return Damage.ROLE_PREFIX
        old, new = texts.folded(old), texts.folded(new)
        shared = (len(old) + len(new) - texts.distance(old, new)) // 2
        if shared == len(new):
            return Damage.TEXT_LOST
        return Damage.TEXT_ADDED if shared == len(old) else Damage.TEXT_CHANGED


def _remembering(view: View) -> View:
    prompts: dict[str, str | None] = {}

    def remembered(case: Case) -> str | None:
        if case.key not in prompts:
            prompts[case.key] = view(case)
        return prompts[case.key]

    return remembered


def unrelated(expected: str, actual: str) -> bool:
    """None of the prompt's markers is left, or next to nothing at all."""
    markers = set(texts.MARKER.findall(expected))
    if len(markers) > 1 and not any(marker in actual for marker in markers):
        return True
    shared = (len(expected) + len(actual) - texts.distance(expected, actual)) / 2
    return shared < RELATED * min(len(expected), len(actual))


def _cut(expected: str, actual: str) -> bool:
    """One end is missing, as after truncation to a number of tokens. A token may be half a character."""
    left = actual.strip("\ufffd")
    if len(expected.strip()) <= len(left.strip()):
        return False
    return expected.startswith(left) or expected.endswith(left)


def _leading(token: str, text: str) -> int:
    count = 0
    while (text := text.lstrip(" ")).startswith(token):
        text, count = text[len(token) :], count + 1
    return count


def _trailing(token: str, text: str) -> int:
    count = 0
    while text.endswith(token):
        text, count = text.removesuffix(token), count + 1
    return count
