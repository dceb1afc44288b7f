"""Hold an adapter to the reference: what it may convert, what it must refuse, and what it remembers."""

from __future__ import annotations

from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.conversions import OF_SHAPES, Choice, Step, converted, nearest, steps_of
from chatfuzz.compare.diagnosis import Diagnosis, Habits
from chatfuzz.compare.difference import Difference
from chatfuzz.compare.sides import Side
from chatfuzz.compare.texts import quoted
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import ServingError
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Adapter
from chatfuzz.data.shapes import canonical
from chatfuzz.data.situations import leading_instructions
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import first_difference
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER, mark
from chatfuzz.serving.habits import habits_of
from chatfuzz.serving.intent import Intent, NoRequest
from chatfuzz.serving.memory import Leak, Memory
from chatfuzz.serving.samples import PLAINEST
from chatfuzz.serving.usage import Usage

_REFUSALS = ("refused", "rejected")
ENDING = 12
"""Characters that show a prompt to end as a finished turn does."""


@dataclass
class Verdict:
    reply: Outcome
    expected: Outcome = field(default_factory=Outcome)
    differences: list[Difference] = field(default_factory=list)
    refusal: str | None = None
    """Why the case should have been refused."""
    meant: Case | None = None
    """The request that the adapter means to send."""
    uncompared: str = ""
    """Why there was nothing to compare the reply with."""
    untouched: bool = False
    """The reply is the template's own prompt for the request as it came, conversions apart."""


class Parity:
    def __init__(self, adapter: Adapter, subject: Subject) -> None:
        self.adapter = adapter
        self.comparison = Comparison(Side(subject), Side(subject, adapter))
        self._subject = subject
        self._contract = subject.contract
        table = subject.contract.adapter if adapter is subject.adapter else None
        self.intent = (subject.intent if adapter is subject.adapter else None) or Intent(subject)
        self._validates = bool(table and table.validates and not adapter.engine)
        self._declared = {*adapter.conversions, *(table.conversions if table else ())}
        self._usual = steps_of(self._declared)
        self._reshaping = [
            *steps_of({*self._declared, *OF_SHAPES}),
            [lambda case: canonical(case, subject.contract.usual)[0]],
        ]
        self._fitting: Choice = ()
        self.sent: dict[str, Future[Outcome]] = {}
        """Requests that were sent ahead, by case."""
        self.usage = Usage(adapter.label)

    @classmethod
    def of(cls, adapter: Adapter, subject: Subject) -> Parity:
        return subject.learnt(adapter, lambda: cls(adapter, subject))

    def calibrate(self) -> tuple[Diagnosis, Memory | None]:
        """Send the fixed requests, once. No other may come between them."""
        return self._diagnosis, self._memory

    def verdict(self, rendering: Rendering) -> Verdict:
        """Several properties ask, and the adapter is called for the first of them."""
        return rendering.shared(self, lambda: self._judge(rendering))

    def leak(self, rendering: Rendering) -> Leak | None:
        """Ask straight after the case is served. A server is spared that until something looks wrong."""
        self.verdict(rendering)
        memory = self._memory
        return memory.after(rendering.case) if memory and (memory.leaky or not self.adapter.remote) else None

    @property
    def leaky(self) -> bool:
        return self._memory is not None and self._memory.leaky

    @cached_property
    def instructs(self) -> bool:
        """Whether the adapter means to add a system prompt to the plainest request."""
        return bool(leading_instructions(self._meant(PLAINEST).messages))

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
        controls = self._subject.reference.control_tokens
        special = [
            quoted([at for at, n in enumerate(ids) if n in controls], 60) for ids in (theirs.ids, ours.ids)
        ]
        return (
            f"{len(theirs.ids)} IDs from {name}, {len(ours.ids)} from the reference; they first differ at "
            f"position {first_difference(ours.ids, theirs.ids)}. "
            f"Special tokens stand at {special[0]}, in the reference at {special[1]}."
        )

    def _judge(self, rendering: Rendering) -> Verdict:
        case, refusal = rendering.case, rendering.refusal
        if refusal and (self.adapter.engine or not (_failure(rendering) in _REFUSALS or self._validates)):
            raise NotApplicable("the contract refuses the case")
        if _failure(rendering) in ("syntax", "runaway"):
            raise NotApplicable("the template gave no prompt")
        meant = self.intent.meant(case)
        goal = rendering if meant is case or isinstance(meant, NoRequest) else rendering.variant(meant)
        failure = _failure(goal)
        steps = self._reshaping if failure and not refusal and goal.shapes else self._usual
        if failure and not refusal and not steps:
            if not _failure(rendering):
                self.usage.miss(case, "the template gives no prompt for what `expected` makes of them")
            raise NotApplicable("the template gave no prompt")
        asked = self.adapter.equivalent(goal.case)
        if asked is None or (goal is not rendering and self.adapter.equivalent(case) is None):
            raise NotApplicable(f"{self.adapter.label} cannot be asked for the case")
        memory = self.calibrate()[1]
        sent = self.sent.pop(case.key, None)
        reply = sent.result() if sent else (memory or self.adapter).serve(case)
        if reply.too_long:
            self.usage.miss(case, "it turned them down as too long")
            raise NotApplicable("the case is longer than the server's context")
        if refusal is not None:
            if case.origin == "file":
                self.usage.hit(case)
            accepted = reply.refusal is None and not self._made_acceptable(asked, reply)
            return Verdict(reply, refusal=str(refusal) if accepted else None)
        if isinstance(meant, NoRequest):
            return self._without_request(case, meant, reply)
        same = not failure and self._same(goal, reply)
        verdict = Verdict(reply) if same else self._examine(asked, reply, steps, case)
        if verdict.differences and memory is not None:
            verdict.differences = memory.own(case, reply, verdict.differences, self._again)
        verdict.meant, verdict.untouched = meant, meant is case and not verdict.differences
        if reply.refusal is not None:
            self.usage.miss(case, "it refused them")
        elif any(difference.damage is Damage.OTHER_FORMAT for difference in verdict.differences):
            self.usage.miss(case, "it wrote them in another format")
        else:
            self.usage.hit(case)
        return verdict

    def _same(self, goal: Rendering, reply: Outcome) -> bool:
        if not (reply.ids and self._tokenizes):
            return reply.text == goal.outcome
        # A gateway may also sanitise as transformers can: a marker in text stays, but as plain tokens.
        return reply.ids == goal.ids or (
            bool(self.intent.promises.sanitises)
            and hasattr(self._subject.bundle.tokenizer, "sanitize_control_tokens")
            and reply.ids == self._subject.reference.direct_ids(goal.case, sanitize_control_tokens=True)
        )

    def _without_request(self, case: Case, meant: NoRequest, reply: Outcome) -> Verdict:
        self.usage.miss(case, f"`expected` {'refuses' if meant.deliberate else 'fails on'} them")
        if not meant.deliberate:
            return Verdict(reply, uncompared="`expected` gives no request")
        return Verdict(reply, differences=[Difference(Damage.ACCEPTED, meant.why)] * (reply.refusal is None))

    def _meant(self, case: Case) -> Case:
        meant = self.intent.meant(case)
        if isinstance(meant, NoRequest):
            raise NotApplicable("`expected` gives no request")
        return meant

    @property
    def _tokenizes(self) -> bool:
        return self._subject.bundle.tokenizer is not None

    def _again(self, case: Case, reply: Outcome) -> list[Difference]:
        with suppress(NotApplicable):
            meant = self._meant(case)
            return self._examine(
                self.adapter.equivalent(meant) or meant, reply, self._usual, case
            ).differences
        return []

    def _examine(self, asked: Case, reply: Outcome, steps: list[Step], original: Case) -> Verdict:
        comparison, reference = self.comparison, self.comparison.old
        if reply.refusal is not None:
            ours = reference.answer(asked)
            if ours.refusal is not None or self._render(converted(asked, self._likely)) is None:
                raise NotApplicable("the template gives no prompt for the case, as it came or converted")
            return Verdict(reply, differences=comparison.between(asked, ours, reply))
        reply = replace(reply, text=comparison.read(reply))
        choice = self._nearest(asked, steps, reply)
        case = converted(asked, choice)
        expected, actual = comparison.levelled(case, reference.answer(case), reply)
        if expected.refusal is not None:
            raise NotApplicable("the template gave no prompt")
        if lost := self._lost(asked, choice):
            whole = comparison.levelled(asked, reference.answer(asked), reply)[0]
            detail = "a declared conversion leaves that out of the prompt"
            return Verdict(
                reply, expected if whole.refusal else whole, [Difference(Damage.PART_LOST, detail, lost)]
            )
        if expected.prompt == actual.prompt:
            if steps is self._usual:
                self._fitting = tuple(
                    new or old for new, old in zip(choice, self._fitting or choice, strict=True)
                )
            return Verdict(reply, expected)
        own = self._own_prefill(case, expected.text or "", reply)
        diagnosis = replace(self._diagnosis, original=original if self.intent.functions else None)
        return Verdict(reply, expected, own or comparison.between(case, expected, actual, diagnosis))

    @cached_property
    def _likely(self) -> Choice:
        """The declared conversions, but for any that would leave even the plainest request without a
        prompt."""
        return tuple(step[0] for step in self._usual if self._render(step[0](PLAINEST)) is not None)

    def _own_prefill(self, case: Case, expected: str, reply: Outcome) -> list[Difference]:
        """A server that continues any final answer writes that turn itself, in many slightly other ways."""
        if "final_assistant_prefill" not in self._declared or case.messages[-1]["role"] != "assistant":
            return []
        view, actual = partial(self.comparison.view, reply=reply), reply.text or ""
        before = case.replace(messages=case.messages[:-1]).in_mode("closed")
        history = (view(before) if before.messages else None) or ""
        turn = expected[first_difference(history, expected) or 0 :]
        ends = [text for text in map(view, (case.in_mode("closed"), case.in_mode("answer"))) if text]
        if actual.endswith(turn) or (actual != history and any(actual.endswith(t[-ENDING:]) for t in ends)):
            return []
        theirs = "" if actual == history else actual[first_difference(history, actual) or 0 :]
        return [
            Difference(Damage.PREFILL_DIFFERS, f"the server writes the last turn itself, as {quoted(theirs)}")
        ]

    def _nearest(self, asked: Case, steps: list[Step], reply: Outcome) -> Choice:
        view = partial(self.comparison.view, reply=reply)
        # An adapter converts every request alike, so what fitted the last one is likely to fit.
        if self._fitting and steps is self._usual and view(converted(asked, self._fitting)) == reply.text:
            return self._fitting
        return nearest(asked, steps, view, reply.text or "")

    def _lost(self, asked: Case, choice: Choice) -> str | None:
        """The kind of a field that the reference shows, but no longer after the conversions."""
        if not any(choice) or converted(asked, choice).key == asked.key:
            return None
        twin = mark(asked, self._contract)
        before, after = self._render(twin.case), self._render(converted(twin.case, choice))
        if before is None or after is None:
            return None
        gone = sorted(set(map(int, MARKER.findall(before))) - set(map(int, MARKER.findall(after))))
        kinds = [twin.fields[number].kind for number in gone if number < len(twin.fields)]
        return next(("calls" if kind in CALL_KINDS else kind for kind in kinds), None)

    def _made_acceptable(self, asked: Case, reply: Outcome) -> bool:
        """Whether declared changes turn a refused case into the one that the adapter rendered."""
        if not self._usual and not self.intent.functions:
            return False
        reply = replace(reply, text=self.comparison.read(reply))
        case = converted(asked, self._nearest(asked, self._usual, reply))
        valid = not self._validates or self._contract.refusal(case) is None
        return valid and self._render(case) is not None

    def _render(self, case: Case) -> str | None:
        return self.comparison.old.answer(case).text

    @cached_property
    def _memory(self) -> Memory | None:
        return None if self.adapter.engine else Memory(self.adapter, self._contract, self.comparison.read)

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        """It knows what the adapter does to the plainest request, asked before any other can leave a
        trace."""
        comparison, tokens = self.comparison, self._subject.bundle.special_tokens
        plain = Diagnosis(self._contract, tokens, self._declared, Habits())
        reply = self.adapter.serve(PLAINEST)
        if reply.refusal is not None:
            if self.adapter.remote and self._render(PLAINEST) is not None:
                message = (
                    f"{self.adapter.label} fails on the plainest request "
                    f"({reply.refusal}). See the server's log."
                )
                raise ServingError(message, said=reply.refusal)
            return plain
        return replace(plain, habits=habits_of(self.adapter, reply, comparison, plain, self._meant))


def _failure(rendering: Rendering) -> str | None:
    return rendering.outcome.kind if isinstance(rendering.outcome, Failure) else None
