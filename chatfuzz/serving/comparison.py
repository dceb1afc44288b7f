"""Put one case to an adapter and to the reference, and say how the two differ."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from chatfuzz.data.case import Case
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.data.serving import Adapter, Conversion, Fault, Reply
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import first_difference
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER, mark
from chatfuzz.serving import texts
from chatfuzz.serving.conversions import SHAPES, Rewrite, steps_of
from chatfuzz.serving.diagnosis import LEFTOVERS, Diagnosis, Habits, View, unrelated
from chatfuzz.serving.memory import Leak, Memory
from chatfuzz.serving.placeholders import shows_date, with_dates_of, with_tokens_of
from chatfuzz.serving.samples import PLAINEST, asking

ODD_LETTERS = "\ufb01 e\u0301 \u00e9 \u200b."
REFUSED = "refused"
NO_TOKENIZER = "the adapter returns IDs, and there is no tokenizer: give --tokenizer"
ENDING = 12
"""Characters that show a prompt to end as a finished turn does."""

Choice = tuple[Rewrite | None, ...]
"""For each step of the declared conversions, the form in which it is made, if at all."""


@dataclass
class Verdict:
    reply: Reply
    expected: Reply = field(default_factory=Reply)
    faults: list[Fault] = field(default_factory=list)
    leak: Leak | None = None
    refusal: str | None = None
    """Why the case should have been refused."""


class Comparison:
    def __init__(self, adapter: Adapter, subject: Subject) -> None:
        self.adapter = adapter
        self._reference = subject.reference
        self._contract = subject.contract
        self._bundle = subject.bundle
        table = subject.contract.adapter
        own = table is not None and adapter is subject.adapter
        self._validates = bool(table and own and table.validates and not adapter.engine)
        self._declared: set[Conversion] = {
            *adapter.conversions,
            *(table.conversions if table and own else ()),
        }
        self._usual, self._reshaping = steps_of(self._declared), steps_of(self._declared | SHAPES)
        self._steps = self._usual
        """The conversions that the case in hand may undergo."""
        self._dated = shows_date(self._reference)
        self.sent: dict[str, Future[Reply]] = {}
        """Requests that were sent ahead, by case."""
        self._fitting: Choice = ()
        self._last: tuple[Rendering, Verdict] | None = None

    @classmethod
    def of(cls, adapter: Adapter, subject: Subject) -> Comparison:
        if adapter not in subject.memo:
            subject.memo[adapter] = cls(adapter, subject)
        comparison: Comparison = subject.memo[adapter]
        return comparison

    @cached_property
    def comparable(self) -> bool:
        return self._bundle.tokenizer is not None or self.adapter.serve(PLAINEST).ids is None

    def calibrate(self) -> tuple[Habits, Memory | None]:
        """Send the fixed requests, once. No other may come between them."""
        return self._habits, self._memory

    def verdict(self, rendering: Rendering) -> Verdict:
        """Several properties ask, and the adapter is called for the first of them."""
        if self._last is None or self._last[0] is not rendering:
            self._last = rendering, self._judge(rendering)
        return self._last[1]

    def measures(self, verdict: Verdict, name: str) -> str:
        """Both lengths, the first differing position and the positions of special tokens."""
        ours, theirs = verdict.expected, verdict.reply
        name = "the adapter" if name == "adapter" else name
        if ours.ids is None or theirs.ids is None:
            old, new = ours.text or "", theirs.text or ""
            return (
                f"Compared as text only: {len(new)} characters from {name}, {len(old)} from the reference; "
                f"they first differ at {first_difference(old, new)}."
            )
        special = [texts.quoted(self._special_positions(ids), 60) for ids in (theirs.ids, ours.ids)]
        return (
            f"{len(theirs.ids)} IDs from {name}, {len(ours.ids)} from the reference; they first differ at "
            f"position {first_difference(ours.ids, theirs.ids)}. "
            f"Special tokens stand at {special[0]}, in the reference at {special[1]}."
        )

    def _judge(self, rendering: Rendering) -> Verdict:
        case, outcome, refusal = rendering.case, rendering.outcome, rendering.refusal
        turned_down = isinstance(outcome, Failure) and outcome.kind in ("refused", "rejected")
        if refusal is not None and (self.adapter.engine or not (turned_down or self._validates)):
            raise NotApplicable("the contract refuses the case")
        misshapen = isinstance(outcome, Failure) and refusal is None and bool(rendering.shapes)
        self._steps = self._reshaping if misshapen else self._usual
        if isinstance(outcome, Failure) and refusal is None and not self._steps:
            raise NotApplicable("the template gave no prompt")
        if isinstance(outcome, Failure) and outcome.kind in ("syntax", "runaway"):
            raise NotApplicable("the template gave no prompt")
        asked = self.adapter.equivalent(case)
        if asked is None:
            raise NotApplicable(f"{self.adapter.label} cannot be asked for the case")
        habits, memory = self.calibrate()
        sent = self.sent.pop(case.key, None)
        reply = self.adapter.serve(case) if sent is None else sent.result()
        if reply.too_long:
            raise NotApplicable("the case is longer than the server's context")
        # A server is spared the second request until something looks wrong.
        leak = memory.after(case) if memory and (memory.leaky or not self.adapter.remote) else None
        if refusal is not None:
            accepted = reply.refusal is None and not self._made_acceptable(asked, reply)
            return Verdict(reply, leak=leak, refusal=str(refusal) if accepted else None)
        if reply.ids is not None and self._bundle.tokenizer is None:
            raise NotApplicable(NO_TOKENIZER)
        if isinstance(outcome, str) and (reply.text == outcome or (reply.ids and reply.ids == rendering.ids)):
            return Verdict(reply, leak=leak)
        verdict = self._examine(asked, reply, habits, renders=isinstance(outcome, str))
        verdict.leak = leak
        if verdict.faults and memory is not None:
            self._discount_leaks(verdict, case, memory)
        return verdict

    def _discount_leaks(self, verdict: Verdict, case: Case, memory: Memory) -> None:
        """What an earlier request caused is no fault of this one, and its saved case would not show it."""
        if self.adapter.remote and not memory.leaky:
            again = self.adapter.serve(case)
            if not memory.same(verdict.reply, again):
                memory.leaky = True
                verdict.leak = memory.leak("sent again, this request", verdict.reply, again)
        if memory.leaky and any(fault.damage in (*LEFTOVERS, REFUSED) for fault in verdict.faults):
            verdict.faults = [fault for fault in verdict.faults if fault.damage.startswith(("BOS", "EOS"))]

    def _examine(self, asked: Case, reply: Reply, habits: Habits, *, renders: bool) -> Verdict:
        if reply.refusal is not None:
            converted = _converted(asked, tuple(step[0] for step in self._steps))
            excused = not renders or any(self._render(case) is None for case in (asked, converted))
            return Verdict(reply, faults=[] if excused else [Fault(REFUSED, reply.refusal)])
        actual = self._read(reply)
        view = partial(self._view, reply, actual)
        choice = self._nearest(asked, view, actual)
        case = _converted(asked, choice)
        text = self._text(case, actual)
        if text is None:
            return Verdict(reply)
        if lost := self._lost(asked, choice):
            detail = "a declared conversion leaves that out of the prompt"
            return Verdict(
                reply, self._as(reply, self._render(asked) or text), [Fault(f"{lost} lost", detail)]
            )
        expected = self._as(reply, text)
        if expected.ids == reply.ids if reply.ids is not None else expected.text == actual:
            if self._steps is self._usual:
                fitting = self._fitting or choice
                self._fitting = tuple(new or old for new, old in zip(choice, fitting, strict=True))
            return Verdict(reply, expected)
        diagnosis = Diagnosis(self._contract, self._bundle.special_tokens, self._declared, habits)
        decoded = self._read(expected)
        if fault := self._own_prefill(case, view, decoded, actual):
            return Verdict(reply, expected, [fault])
        # Where decoding gives this prompt back, it will give its variants back, and tokenizing them is slow.
        faults = diagnosis.faults(
            case, partial(self._text, actual=actual) if decoded == text else view, actual
        )
        if reply.ids is not None and expected.ids is not None:
            trimmed = diagnosis.without_ends(decoded, actual)[1]
            if not faults or (trimmed == decoded and not _holds(reply.ids, expected.ids[1:-2])):
                faults.append(self._token_fault(expected.ids, reply.ids))
        return Verdict(reply, expected, faults or [Fault("text changed", "the prompts differ")])

    def _own_prefill(self, case: Case, view: View, expected: str, actual: str) -> Fault | None:
        """A server that continues any final answer writes that turn itself, in many slightly other ways."""
        if "final_assistant_prefill" not in self._declared or case.messages[-1]["role"] != "assistant":
            return None
        before = case.replace(messages=case.messages[:-1]).in_mode("closed")
        history = (view(before) if before.messages else None) or ""
        turn = expected[first_difference(history, expected) or 0 :]
        ends = [text for text in map(view, (case.in_mode("closed"), case.in_mode("answer"))) if text]
        if actual.endswith(turn) or (actual != history and any(actual.endswith(t[-ENDING:]) for t in ends)):
            return None
        theirs = "" if actual == history else actual[first_difference(history, actual) or 0 :]
        return Fault("prefill differs", f"the server writes the last turn itself, as {texts.quoted(theirs)}")

    def _nearest(self, asked: Case, view: View, actual: str) -> Choice:
        """The declared conversions that bring the reference closest, improved one step at a time."""
        # An adapter converts every request alike, so what fitted the last one is likely to fit.
        if self._fitting and self._steps is self._usual and view(_converted(asked, self._fitting)) == actual:
            return self._fitting
        target = texts.words(actual)
        distances: dict[str, float] = {}

        def apart(candidate: Choice) -> float:
            case = _converted(asked, candidate)
            if case.key not in distances:
                text = view(case)
                distances[case.key] = (
                    float("inf")
                    if text is None
                    else text != actual and texts.distance(texts.words(text), target)
                )
            return distances[case.key]

        def improved(choice: Choice) -> Choice:
            start = None
            while apart(choice) and choice != start:
                start = choice
                for index, step in enumerate(self._steps):
                    forms = (choice[index], None, *step) if apart(choice) else (choice[index],)
                    choice = min(((*choice[:index], form, *choice[index + 1 :]) for form in forms), key=apart)
            return choice

        nearest = improved((None,) * len(self._steps)) if self._steps else ()
        if not self._steps or not apart(nearest):
            return nearest
        # Some steps only help together, such as renaming a role and then moving it.
        return min(nearest, improved(tuple(step[0] for step in self._steps)), key=apart)

    def _lost(self, asked: Case, choice: Choice) -> str | None:
        """The kind of a field that the reference shows, but no longer after the conversions."""
        if not any(choice) or _converted(asked, choice).key == asked.key:
            return None
        twin = mark(asked, self._contract)
        before, after = self._render(twin.case), self._render(_converted(twin.case, choice))
        if before is None or after is None:
            return None
        gone = sorted(set(map(int, MARKER.findall(before))) - set(map(int, MARKER.findall(after))))
        kinds = [twin.fields[number].kind for number in gone if number < len(twin.fields)]
        return next(("calls" if kind in CALL_KINDS else kind for kind in kinds), None)

    def _made_acceptable(self, asked: Case, reply: Reply) -> bool:
        """Whether declared conversions turn a refused case into the one that the adapter rendered."""
        if not self._steps or (reply.ids is not None and self._bundle.tokenizer is None):
            return False
        actual = self._read(reply)
        case = _converted(asked, self._nearest(asked, partial(self._view, reply, actual), actual))
        valid = not self._validates or self._contract.refusal(case) is None
        return valid and self._render(case) is not None

    def _token_fault(self, expected: list[int], actual: list[int]) -> Fault:
        if any(not 0 <= number < self._vocabulary for number in actual):
            return Fault("unknown token", "an ID is not in the vocabulary")
        ours, theirs = (len(self._special_positions(ids)) for ids in (expected, actual))
        if theirs < ours:
            return Fault("control token split", "the text is the same, but a marker is encoded as plain text")
        return Fault("tokenized differently", "the text is the same, but its IDs are not")

    def _special_positions(self, ids: Sequence[int]) -> list[int]:
        return [place for place, number in enumerate(ids) if number in self._reference.control_tokens]

    @cached_property
    def _vocabulary(self) -> int:
        tokenizer = self._bundle.tokenizer
        return (
            0
            if tokenizer is None
            else max(len(tokenizer), max(self._reference.control_tokens, default=0) + 1)
        )

    def _read(self, reply: Reply) -> str:
        if reply.ids is None:
            return reply.text or ""
        if self._bundle.tokenizer is None:
            return " ".join(map(str, reply.ids))
        return self._reference.decode([number for number in reply.ids if 0 <= number < self._vocabulary])

    def _render(self, case: Case) -> str | None:
        outcome = self._reference.render(case)
        return outcome if isinstance(outcome, str) else None

    def _text(self, case: Case, actual: str) -> str | None:
        """The reference's prompt, with what is the adapter's to choose taken from its own."""
        text = self._render(case)
        if text is None:
            return None
        if self._dated:
            text = with_dates_of(actual, text, case, self._reference)
        bos = self._bundle.special_tokens.get("bos_token")
        if bos and self.adapter.text_only and self.adapter.omits_bos and not actual.startswith(bos):
            text = text.removeprefix(bos)
        return with_tokens_of(actual, text) if self._bundle.tokenizer is None else text

    def _as(self, reply: Reply, text: str) -> Reply:
        """A text in the form that the adapter answers in."""
        return Reply(text=text, ids=None if reply.ids is None else self._reference.encode(text))

    def _view(self, reply: Reply, actual: str, case: Case) -> str | None:
        """IDs are compared by what they decode to, so that the tokenizer's own normalisation cancels out."""
        text = self._text(case, actual)
        return text if text is None or text == actual else self._read(self._as(reply, text))

    @cached_property
    def _memory(self) -> Memory | None:
        return None if self.adapter.engine else Memory(self.adapter, self._contract, self._read)

    @cached_property
    def _habits(self) -> Habits:
        """Asked before anything else, so that no earlier request can have left a trace."""
        reply = self.adapter.serve(PLAINEST)
        if reply.refusal is not None or (reply.ids is not None and self._bundle.tokenizer is None):
            return Habits()
        actual = self._read(reply)
        expected, closed = (
            self._view(reply, actual, case) for case in (PLAINEST, PLAINEST.in_mode("closed"))
        )
        if not expected:
            return Habits()
        habits = Habits(header=expected[first_difference(expected, closed) or len(expected) :])
        diagnosis = Diagnosis(self._contract, self._bundle.special_tokens, self._declared, habits)
        prefix, found, suffix = diagnosis.without_ends(expected, actual)[1].partition(expected)
        odd = asking(ODD_LETTERS)
        wanted = self._view(reply, actual, odd) or ""
        return replace(
            habits,
            prefix=prefix if found else "",
            suffix=suffix,
            other_format=not found and unrelated(expected, actual),
            changes_letters=_letters(wanted) != _letters(self._read(self.adapter.serve(odd))),
        )


def _converted(case: Case, choice: Choice) -> Case:
    for rewrite in filter(None, choice):
        case = rewrite(case)
    return case


def _letters(text: str) -> list[str]:
    return [character for character in text if not character.isascii()]


def _holds(whole: list[int], part: list[int]) -> bool:
    return ",".join(map(str, part)) in ",".join(map(str, whole))
