"""What would silently go wrong with a row under a sound template. The row is to be mended, not the model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from chatfuzz.data.build import conversation, message
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.results import Finding, Severity, Tally
from chatfuzz.engine.ids import Signature, finding_id
from chatfuzz.inference.atoms import markers
from chatfuzz.properties.roles import may_go
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import answer_end
from chatfuzz.rendering.twin import any_of


class _Check(NamedTuple):
    field: str
    damage: Damage
    severity: Severity
    message: str
    why: str
    remedy: str
    outline: str = "user assistant"
    """Of a made-up case like the rows."""


CHECKS = {
    "rows_hold_no_control_token": _Check(
        "text",
        Damage.INJECTED,
        "warning",
        "The text holds a control token, such as {token}.",
        "It becomes the token itself, so the model sees a turn end or begin in the middle of a message.",
        "Take the token out of the text. Rows that have it around each message were templated before.",
    ),
    "rows_end_in_an_answer": _Check(
        "assistant",
        Damage.MISSING,
        "warning",
        "The transcript does not end in an answer.",
        "Nothing is trained on what follows the last answer, and a row without any has no loss at all.",
        "Add the answer, or take the last messages out.",
        "user",
    ),
    "answers_say_something": _Check(
        "assistant",
        Damage.EMPTY,
        "warning",
        "An answer has no text and no call.",
        "The model is taught to stop at once.",
        "Fill the answer in, or take the row out.",
        "user assistant:",
    ),
    "rows_are_trained_whole": _Check(
        "reasoning",
        Damage.LOST,
        "warning",
        "Reasoning, or text that the template takes for it, is not in the prompt.",
        "The template leaves it out on purpose, or knows no reasoning. Either way it is never trained.",
        "Make a row of each turn whose reasoning is to be trained, in the form that the template reads.",
        "user think+assistant user assistant",
    ),
    "answers_fit_max_length": _Check(
        "assistant",
        Damage.CUT_OFF,
        "error",
        "The last answer does not end within {max_length:,} tokens. The longest row has {longest:,}.",
        "The trainer cuts the row there, so the model is taught an answer that never stops, or none.",
        "Raise the maximum length, or shorten or leave out these rows.",
    ),
}


class RowChecks:
    """Nothing of a row is kept but its number, so these findings need no reducing and no anonymising."""

    def __init__(self, subject: Subject, max_length: int | None) -> None:
        self.subject, self.max_length = subject, max_length
        self._tokens = _control_tokens(subject)
        self._pattern = any_of(tuple(self._tokens))
        self.rows: dict[str, list[int]] = defaultdict(list)
        self.checked: Counter[str] = Counter()
        self.tokens: set[str] = set()
        self.longest = 0

    def feed(self, rendering: Rendering) -> None:
        with suppress(NotApplicable):
            for name, fails in self._verdicts(rendering):
                self.checked[name] += 1
                if fails:
                    self.rows[name].append(rendering.case.row or 0)

    def add(self, other: RowChecks) -> None:
        for name, rows in other.rows.items():
            self.rows[name] += rows
        self.checked += other.checked
        self.tokens |= other.tokens
        self.longest = max(self.longest, other.longest)

    def __getstate__(self) -> dict[str, object]:
        """A worker sends back what it has counted."""
        return {name: value for name, value in vars(self).items() if name != "subject"}

    def _verdicts(self, rendering: Rendering) -> Iterator[tuple[str, bool]]:
        case, rendering = rendering.case, rendering.canonical
        twin = rendering.twin
        found = self._pattern.search("\0".join(field.text for field in twin.fields))
        self.tokens.update(found.groups() if found else ())
        yield "rows_hold_no_control_token", bool(found)
        if case.mode != "closed":
            return
        yield "rows_end_in_an_answer", not case.is_transcript
        said = {
            field.message
            for number, field in enumerate(twin.fields)
            if field.kind in ("assistant", "call_name") and number not in twin.thoughts
        }
        answers = (n for n, message in enumerate(case.messages) if message["role"] == "assistant")
        yield "answers_say_something", not said.issuperset(answers)
        if rendering.refusal is not None:
            return
        shown = rendering.located.shown
        unshown = (n for n in range(len(twin.fields)) if n not in shown)
        dropped = any(twin.fields[n].kind == "reasoning" or may_go(rendering, n) for n in unshown)
        yield "rows_are_trained_whole", dropped
        if self.max_length is not None:
            self.longest = max(self.longest, len(rendering.ids))
            yield "answers_fit_max_length", self._is_cut(rendering, rendering.ids[self.max_length :])

    def _is_cut(self, rendering: Rendering, beyond: list[int]) -> bool:
        """What follows the last answer's terminator is no loss."""
        if not beyond:
            return False
        located = rendering.located
        answers = [
            n for n in located.by_message if located.case.messages[n]["role"] == "assistant" and n >= 0
        ]
        if not answers:
            return False
        after = rendering.text[rendering.real_position(answer_end(located, max(answers))) :]
        return len(self.subject.reference.decode(beyond).strip()) > len(after.strip())

    def tallies(self, cases: int) -> dict[str, Tally]:
        reasons = {"answers_fit_max_length": "no maximum length is given, or no transcript has IDs"}
        return {
            name: Tally(
                checked=self.checked[name],
                violated=len(self.rows.get(name, ())),
                not_applicable=cases - self.checked[name],
                not_run=None if self.checked[name] else reasons.get(name, "no row is a transcript"),
            )
            for name in CHECKS
        }

    def findings(self) -> Iterator[Finding]:
        token = min(self.tokens, default="")
        for name, check in CHECKS.items():
            if rows := sorted(self.rows.get(name, ())):
                case = conversation(check.outline, "closed")
                if check.damage is Damage.INJECTED:
                    case = Case([message("user", f"U1{token}")])
                yield Finding(
                    id=finding_id(Signature(name, check.field, check.damage, "rows"), ()),
                    property=name,
                    severity=check.severity,
                    message=check.message.format(
                        token=token, max_length=self.max_length, longest=self.longest
                    ),
                    why=check.why,
                    remedy=check.remedy,
                    case=case.to_dict(),
                    field=check.field,
                    damage=check.damage.value,
                    path="rows",
                    count=len(rows),
                    rows=rows,
                )


def _control_tokens(subject: Subject) -> set[str]:
    """The special tokens and the turn markers, apart from those that callers are meant to write."""
    contract, tokenizer = subject.contract, subject.bundle.tokenizer
    turns = (contract.turns.system, contract.turns.user, contract.turns.assistant)
    tokens = {marker for turn in turns if turn for marker in markers(turn.open + turn.close)}
    tokens.update(subject.bundle.special_tokens.values())
    if tokenizer is not None:
        tokens.update(token.content for token in tokenizer.added_tokens_decoder.values() if token.special)
    meant = {*contract.signs, *contract.content.media.values()}
    return {token for token in tokens - meant if token.strip()}
