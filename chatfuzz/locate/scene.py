"""A fault on its own case, with the trace that shows how the prompt came about."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from jinja2 import nodes

from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import GROUPS, MESSAGE_KINDS
from chatfuzz.loading.reference import Failure
from chatfuzz.locate.trace import Event, Nudge, Trace, Tracer
from chatfuzz.properties.base import Property, Violation
from chatfuzz.properties.equal_shapes import equal_shapes_render_alike
from chatfuzz.rendering.evidence import first_difference
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.twin import MARKER, marker

_ALWAYS_SHOWN = (*MESSAGE_KINDS, "tool_name", "argument")


class Fault(NamedTuple):
    case: Case
    prop: Property
    shown_by: Callable[[Rendering], list[Violation]]
    """A rendering's violations of this kind."""


class Scene:
    """The marked twin is traced in place of the case, unless the fault lies in what the text says."""

    def __init__(self, fault: Fault, violation: Violation, subject: Subject, tracer: Tracer) -> None:
        self.fault, self.violation, self.subject, self.tracer = fault, violation, subject, tracer
        self.syntax, self.contract = tracer.syntax, subject.contract
        given = subject.render(fault.case)
        self.of_shape = fault.prop.name == equal_shapes_render_alike.name
        self.rendering = given if self.of_shape else given.canonical
        self.keep_nulls = self.of_shape and any(None in m.values() for m in given.case.messages)
        self.char = violation.char
        if isinstance(violation.expected, str):
            actual = self.rendering.outcome if violation.actual is None else violation.actual
            differing = first_difference(actual, violation.expected) if isinstance(actual, str) else None
            self.char = self.char if differing is None else differing
        self.marked = (
            self.char is None or violation.damage == Damage.LOST
        ) and violation.damage != Damage.CRASHED
        if self.marked:
            self.char = violation.twin_char
        self.case = self.rendering.twin.case if self.marked else self.rendering.case
        self.trace = self.follow(self.case)

    def follow(self, case: Case) -> Trace:
        return self.tracer.follow(case, keep_nulls=self.keep_nulls)

    @cached_property
    def evaluations(self) -> dict[int, list[Event]]:
        """By the `id` of a node."""
        found: dict[int, list[Event]] = {}
        for event in self.trace.events:
            found.setdefault(id(event.node), []).append(event)
        return found

    @cached_property
    def tests(self) -> list[nodes.Node]:
        """The conditions that were asked."""
        owners = self.syntax.each(nodes.If, nodes.CondExpr, nodes.For)
        return [n.test for n in owners if id(n.test) in self.evaluations]  # type: ignore[attr-defined]

    @cached_property
    def lost(self) -> list[str]:
        """The markers of the fields concerned that the prompt lacks."""
        if not self.marked:
            return []
        missing = [
            (marker(n), f)
            for n, f in enumerate(self.rendering.twin.fields)
            if marker(n) not in self.trace.text
        ]
        own = [(m, f) for m, f in missing if self.violation.at in (None, f.message) and f.kind != "call_id"]
        named = [m for m, f in own if GROUPS.get(f.kind, f.kind) == self.violation.field]
        return named or [m for m, _ in own]

    def shown(self, message: int | None) -> list[tuple[int, int]]:
        """Where the fields of a message stand in the twin's prompt."""
        fields = self.rendering.twin.fields
        found = MARKER.finditer(self.trace.text if self.marked else "")
        return [m.span() for m in found if int(m[1]) < len(fields) and fields[int(m[1])].message == message]

    @contextmanager
    def nudged(self, node: nodes.Node, nudge: Nudge) -> Iterator[Subject]:
        """The subject in which one expression has another value."""
        self.tracer.nudges = {id(node): nudge}
        try:
            yield Subject(self.tracer, self.contract, inferred=self.subject.inferred)
        finally:
            self.tracer.nudges = {}


def is_cured(fault: Fault, before: Subject, after: Subject) -> bool:
    """Giving no prompt, or leaving the text out, hides a fault and is no cure."""
    rendering = after.render(fault.case)
    judged = rendering if fault.prop.name == equal_shapes_render_alike.name else rendering.canonical
    if isinstance(judged.outcome, Failure) or fault.shown_by(rendering):
        return False
    marked, usual = judged.twin.case, rendering.canonical.twin.case
    old, new = before.prompt(marked), after.prompt(marked)
    if any(None in message.values() for message in marked.messages):
        new = after.reference.render_keeping_nulls(marked)
    shown = _markers(old)
    if isinstance(old, Failure) and judged is rendering.canonical:
        shown = {n for n, field in enumerate(judged.twin.fields) if field.kind in _ALWAYS_SHOWN}
    kept = shown <= _markers(new) and _markers(before.prompt(usual)) <= _markers(after.prompt(usual))
    return isinstance(new, str) and kept


def _markers(outcome: str | Failure) -> set[int]:
    return set(map(int, MARKER.findall(outcome))) if isinstance(outcome, str) else set()
