"""Whether an edit does nothing but mend: the two templates are compared on a stream of requests."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case, arguments_of, calls_of, text_of
from chatfuzz.data.damage import Damage, Trait, has
from chatfuzz.data.fields import MESSAGE_KINDS, NAME_KINDS, Field, rewrite, with_arguments
from chatfuzz.data.results import Finding
from chatfuzz.data.situations import INSTRUCTIONS
from chatfuzz.engine.ids import Signature
from chatfuzz.engine.judge import given_to, judge, violations
from chatfuzz.loading.reference import Failure
from chatfuzz.loading.workers import tell
from chatfuzz.properties.base import Property
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER

_JUDGED = 60
"""How many of the changed requests go through every property, each with other features than those before."""
_UNSEEN = frozenset({"prefill", "thinking_on", "flag_off"})


class Known(NamedTuple):
    finding: Finding
    prop: Property

    @property
    def key(self) -> tuple[str, str]:
        """A fault that stands in several places comes back with another case."""
        return self.finding.id, Case.from_dict(self.finding.case).key

    @property
    def signature(self) -> Signature:
        return Signature.of(self.prop.name, self.finding)

    @property
    def of_shape(self) -> bool:
        return self.prop.name == equal_shapes_render_alike.name

    @property
    def loses(self) -> bool:
        """What it touches has crashed or lost something, so no model was trained on it for its own sake."""
        damage = self.finding.damage
        if self.of_shape:
            return damage != Damage.DIFFERS
        return has(damage, Trait.LOSS) and damage not in (Damage.DUPLICATED, Damage.ASCII_ESCAPED)


class Objection(StrEnum):
    FAILS = "it makes a request fail"
    LOSES = "it loses or changes text"
    UNTOUCHED = "it changes a request that the fault does not touch"
    NEW_FAULT = "it brings a new fault"


class Gate:
    """`mended` are the findings that the edit ends. `known` are all that the old template has.

    With `safe`, it objects to any change in a prompt that had lost nothing.
    """

    def __init__(
        self,
        old: Subject,
        new: Subject,
        mended: Sequence[Known],
        known: Iterable[Known],
        properties: Iterable[Property],
        *,
        safe: bool = False,
    ) -> None:
        self.old, self.new, self.mended = old, new, sorted(mended, key=lambda known: not known.loses)
        self._must_be_safe = safe
        self.safe = True
        """So far, it has changed only requests that crashed or lost something."""
        self._known = {(k.prop.name, k.finding.damage) for k in known}
        # The bounded run that follows judges what is costly, or about the model's files.
        self._properties = [
            p for p in properties if p.every == 1 and not (p.once or p.tokenizes or p.compares)
        ]
        self._judged: set[frozenset[str]] = set()

    def objections(self, cases: Iterable[Case]) -> Iterator[tuple[Objection, Case]]:
        for case in cases:
            tell(lambda: "verifying an edit")
            if objection := self._nulls(case) or self._objection(
                self.old.render(case), self.new.render(case)
            ):
                yield objection, case

    def _objection(self, before: Rendering, after: Rendering) -> Objection | None:
        if _same(before.outcome, after.outcome):
            return None
        if (harm := _harm(before, after)) or isinstance(after.outcome, Failure):
            return harm
        if isinstance(before.outcome, str):
            touched = self._is_touched(before, after)
        else:
            touched = before.outcome.kind != "refused" or self._cause(before) is not None
        return self._new_fault(before, after) if touched else Objection.UNTOUCHED

    def _is_touched(self, before: Rendering, after: Rendering) -> bool:
        """Also notes whether the change is safe."""
        loses, free = self.mended[0].loses, self._is_free(before)
        if loses and (free or _regains(before, after)):
            return True
        cause = self._cause(before)
        if cause and cause.loses:
            return True
        self.safe = False
        return not self._must_be_safe and bool(cause or free or self._is_improved(before, after))

    def _nulls(self, case: Case) -> Objection | None:
        """transformers 5 takes nulls out of messages. Other callers leave them in."""
        if not any(None in message.values() for message in case.messages):
            return None
        before, after = (side.reference.render_keeping_nulls(case) for side in (self.old, self.new))
        return Objection.FAILS if isinstance(before, str) and isinstance(after, Failure) else None

    def _cause(self, before: Rendering) -> Known | None:
        """The mended fault that touches a request."""
        unjudged = None
        for known in self.mended:
            judged = False
            for form in _forms(before, of_shape=known.of_shape):
                with suppress(NotApplicable):
                    if not isinstance(given := given_to(known.prop, form), str):
                        found = judge(known.prop, given)
                        if any(_alike(known, Signature.of(known.prop.name, v)) for v in found):
                            return known
                        judged = True
            # Where its property has no verdict, a request is touched if it has all that the fault needs.
            asks_alike = before.case.add_generation_prompt == known.finding.case["add_generation_prompt"]
            needed = set(known.finding.features) - _UNSEEN <= before.features
            if needed and not judged and (asks_alike or known.loses):
                unjudged = unjudged or known
            if known.of_shape and before.shapes and before.twin.switched | before.twin.inline:
                unjudged = unjudged or known
        return unjudged

    def _is_free(self, before: Rendering) -> bool:
        """What the contract refuses has no right prompt. But content that is no text stays as it was."""
        if before.refusal is None or before.refusal.situation != "malformed":
            return before.refusal is not None
        usual = before.case.replace(
            messages=[{**message, "content": "x"} for message in before.case.messages]
        )
        return not _same(self.old.prompt(usual), self.new.prompt(usual))

    def _is_improved(self, before: Rendering, after: Rendering) -> bool:
        """One cause has several symptoms. A request that no longer shows one of them is touched."""
        return any(
            len(violations(prop, after.variant(form.case))) < len(found)
            for form in _forms(before, of_shape=False)
            for prop in self._properties
            if (found := violations(prop, form))
        )

    def _new_fault(self, before: Rendering, after: Rendering) -> Objection | None:
        if len(self._judged) >= _JUDGED or before.features in self._judged or before.case.origin == "probe":
            return None
        self._judged.add(before.features)
        for prop in self._properties:
            if found := violations(prop, after):
                earlier = {(v.field, v.damage) for v in violations(prop, before)}
                for violation in found:
                    # A known fault may have been hidden behind the mended one.
                    hidden = (prop.name, violation.damage) in self._known and any(
                        k.loses for k in self.mended
                    )
                    if (violation.field, violation.damage) not in earlier and not hidden:
                        return Objection.NEW_FAULT
        return None


def _alike(known: Known, signature: Signature) -> bool:
    """One cause harms a wire shape in several ways, and leaves turns of any role unclosed."""
    same = signature.damage == known.finding.damage
    return signature.field == known.finding.field if known.of_shape and not same else same


def _forms(rendering: Rendering, *, of_shape: bool) -> Iterator[Rendering]:
    """The request, and forms of it that take the same way through a template, but are easier to judge."""

    def worded(field: Field) -> str:
        return field.text if field.text.strip() or field.kind in NAME_KINDS else "x"

    def plain(field: Field) -> str:
        return field.text if field.kind in NAME_KINDS else "x"

    case = rendering.case
    yield rendering
    if case.mode != "answer" and case.messages[-1]["role"] == "assistant":
        # A template cannot tell these two modes apart.
        yield rendering.variant(case.in_mode("closed" if case.mode == "prefill" else "prefill"))
    usual = case if of_shape else rendering.canonical.case
    for other in (rewrite(usual, worded), rewrite(_with_no_blind_spots(usual), plain)):
        yield rendering.variant(other.in_mode("closed") if case.mode == "prefill" else other)


def _with_no_blind_spots(case: Case) -> Case:
    """Where a message may be hidden, or a call has no arguments, some properties cannot tell."""
    messages = [
        {**m, "tool_calls": [with_arguments(c, arguments_of(c) or {"k": "x"}) for c in calls_of(m)]}
        if calls_of(m)
        else m
        for index, m in enumerate(case.messages)
        if m["role"] not in INSTRUCTIONS or (index, m["role"]) == (0, "system")
    ]
    return case.replace(messages=messages) if messages else case


def _same(before: str | Failure, after: str | Failure) -> bool:
    if isinstance(before, Failure) and isinstance(after, Failure):
        return before.kind == after.kind or "runaway" not in (before.kind, after.kind)
    return before == after


def _harm(before: Rendering, after: Rendering) -> Objection | None:
    if isinstance(after.outcome, Failure):
        options = before.case.chat_template_kwargs
        # A guess at an argument may be of a type that the template never took.
        unfit = options and isinstance(
            before.subject.prompt(conversation("user", chat_template_kwargs=options)), Failure
        )
        return None if unfit and before.case.origin == "probe" else Objection.FAILS
    if isinstance(before.outcome, Failure):
        return None
    if _shown(before, before) - _shown(after, before):
        return Objection.LOSES
    for field in before.twin.fields:
        text = field.text.strip()
        if text in before.text and text not in after.text:
            # A value may now be escaped, which the properties judge.
            words = re.findall(r"\w+", text)
            if field.kind in MESSAGE_KINDS or not all(word in after.text for word in words):
                return Objection.LOSES
    return None


def _shown(side: Rendering, before: Rendering) -> set[int]:
    """The numbers of the fields that stand in the twin's prompt."""
    marked = side.subject.prompt(before.twin.case)
    return set(map(int, MARKER.findall(marked))) if isinstance(marked, str) else set()


def _regains(before: Rendering, after: Rendering) -> bool:
    """Whether what a message says was missing from the prompt, and now is there. Reasoning may be dropped."""
    fields, old, new = before.twin.fields, before.text, after.text
    back = _shown(after, before) - _shown(before, before) - before.twin.thoughts
    spoken = (text_of(message).strip() for message in before.case.messages if message["role"] != "assistant")
    return any(fields[n].kind in MESSAGE_KINDS for n in back if n < len(fields)) or any(
        text in new and text not in old for text in spoken
    )
