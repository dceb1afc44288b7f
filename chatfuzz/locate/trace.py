"""Follow one request through a template: the value of each expression, and what wrote each character."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import jinja2
from jinja2 import nodes

from chatfuzz.data.case import Case
from chatfuzz.loading.internals import compiled_template
from chatfuzz.loading.limits import Runaway, limited
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.loading.syntax import Syntax

_RENDER = "chatfuzz_traced"


@dataclass(eq=False, slots=True)
class Event:
    """One evaluation of one expression. A loop has one for each of its items."""

    node: nodes.Node
    parent: Event | None
    message: int | None
    """The index of the message that a loop had reached."""
    value: Any = None
    children: list[Event] = field(default_factory=list)
    source: Event | None = None
    """What gave a variable its value."""

    @property
    def text(self) -> str:
        return "" if isinstance(self.value, jinja2.Undefined) else str(self.value)


Nudge = Callable[[Event], Any]
"""Gives the value that an expression is to have in place of its own."""


@dataclass
class Trace:
    events: list[Event] = field(default_factory=list)
    """In the order in which they ended."""
    writes: list[tuple[int, Event]] = field(default_factory=list)
    """What was written, each with its offset."""
    text: str = ""
    unfinished: Event | None = None
    """The expression that raised."""

    def writers(self, char: int) -> list[tuple[Event, int]]:
        """The expressions that a character came through, from the innermost, each with its offset there."""
        chain: list[tuple[Event, int]] = []
        step = next(((e, char - at) for at, e in self.writes if at <= char < at + len(e.text)), None)
        while step is not None:
            chain.append(step)
            step = _inside(*step)
        return chain[::-1]


def _inside(event: Event, offset: int) -> tuple[Event, int] | None:
    text, done = event.text, 0
    if event.source is not None:
        return event.source, offset
    for child in event.children:
        if not (isinstance(child.value, str) and child.value) or _is_argument(child, event):
            continue
        if (at := text.find(child.value, done)) >= 0:
            if at <= offset < at + len(child.value):
                return child, offset - at
            done = at + len(child.value)
        elif child.node is subject_of(event.node) and (at := child.value.find(text)) >= 0:
            return child, offset + at
    return None


def _is_argument(child: Event, event: Event) -> bool:
    """It may look like a part of the result, as a test or a value that a macro keeps for itself does."""
    if isinstance(event.node, nodes.CondExpr):
        return child.node is event.node.test
    if isinstance(event.node, nodes.Call) and isinstance(event.node.node, nodes.Name):
        return not getattr(child.node, "written", False)
    subject = subject_of(event.node)
    return subject is not None and subject is not child.node


def subject_of(node: nodes.Node) -> nodes.Node | None:
    """What a filter, a method or a subscript works on."""
    if isinstance(node, nodes.Call):
        return node.node.node if isinstance(node.node, nodes.Getattr) else None
    return node.node if isinstance(node, nodes.Filter | nodes.Getitem | nodes.Getattr) else None


class Tracer(Reference):
    """A reference that renders one of its templates through a copy which reports on each expression.

    Raises jinja2.TemplateError, SyntaxError or Runaway if there can be no such copy.
    """

    def __init__(self, plain: Reference, template: str) -> None:
        vars(self).update(vars(plain))
        self._plain, self._template = plain, template
        self.syntax = limited(lambda: Syntax(template))
        self.nudges: Mapping[int, Nudge] = {}
        """By the `id` of a node."""
        self._nodes: list[nodes.Node] = []
        self._trace = Trace()
        self._messages: dict[int, int] = {}
        self._assigned: dict[str, Event] = {}
        self._loop: tuple[nodes.Node, int] | None = None
        # transformers searches a template for the names of fields, so the stand-in holds its words.
        words = " ".join(sorted(set(re.findall(r"\w+", template))))
        self._stand_in = f"{{{{ {_RENDER}() }}}}{{# {words} #}}"
        environment = compiled_template(self._stand_in).environment.overlay(optimized=False)
        hooks = {"enter": self._enter, "leave": self._leave}
        environment.filters = environment.filters | {
            f"chatfuzz_{name}": jinja2.pass_context(hook.__func__).__get__(self)  # type: ignore[attr-defined]
            for name, hook in hooks.items()
        }
        self._copy = limited(
            lambda: environment.from_string(self._watched(self.syntax.tree).set_environment(environment))
        )

    @classmethod
    def of(cls, plain: Reference, case: Case) -> Tracer | None:
        try:
            return cls(plain, plain.template_for(case))
        except (jinja2.TemplateError, SyntaxError, ValueError, Runaway):
            return None

    def follow(self, case: Case, *, keep_nulls: bool = False) -> Trace:
        self._trace = Trace()
        outcome = self.render_keeping_nulls(case) if keep_nulls else self.render(case)
        return Trace() if isinstance(outcome, Failure) and outcome.kind == "runaway" else self._trace

    def _arguments(self, case: Case) -> dict[str, Any]:
        arguments = self._plain._arguments(case)
        if arguments["chat_template"] != self._template:
            return arguments
        render = jinja2.pass_context(lambda context: self._render(context.get_all()))
        compiled_template(self._stand_in).globals[_RENDER] = render
        return arguments | {"chat_template": self._stand_in}

    def _render(self, variables: dict[str, Any]) -> str:
        trace = self._trace = Trace()
        self._messages = {id(message): index for index, message in enumerate(variables["messages"])}
        self._assigned, self._loop = {}, None
        seen = 0
        for piece in self._copy.generate(variables):
            # A block that is written whole, such as `generation`, ends after all that it holds.
            at = 0
            for event in trace.events[seen:]:
                if event.parent is None and getattr(event.node, "written", False):
                    found = piece.find(event.text, at)
                    if found >= 0:
                        trace.writes.append((len(trace.text) + found, event))
                        at = found + len(event.text)
            seen = len(trace.events)
            trace.text += piece
        return trace.text

    def _enter(self, _: object, number: int) -> Event:
        node, parent = self._nodes[number], self._trace.unfinished
        if parent is None and self._loop and all(n is not self._loop[0] for n in self.syntax.above(node)):
            self._loop = None
        event = self._trace.unfinished = Event(node, parent, self._loop[1] if self._loop else None)
        return event

    def _leave(self, _: object, event: Event, value: Any) -> Any:
        node = event.node
        event.value = value
        if nudge := self.nudges.get(id(node)):
            event.value = value = nudge(event)
        if isinstance(node, nodes.For):
            self._reach(event)
        elif (given := self._assigned.get(_variable(node))) and given.value is value:
            event.source = given
        if name := getattr(node, "assigned_to", None):
            self._assigned[name] = event
        self._trace.events.append(event)
        self._trace.unfinished = event.parent
        if event.parent is not None:
            event.parent.children.append(event)
        return value

    def _reach(self, item: Event) -> None:
        if item.parent is None and (self._loop is None or self._loop[0] is item.node):
            index = item.value if type(item.value) is int else self._messages.get(id(item.value))
            if index is not None:
                self._loop, item.message = (item.node, index), index

    def _watched(self, node: Any, parent: Any = None) -> Any:
        """A copy of the tree in which each expression passes through the two hooks."""
        new: Any = nodes.Const(node.data, lineno=1) if isinstance(node, nodes.TemplateData) else copy(node)
        for name, value in () if isinstance(node, nodes.TemplateData) else node.iter_fields():
            if isinstance(value, nodes.Node):
                setattr(new, name, self._watched(value, node))
            elif isinstance(value, list):
                setattr(
                    new, name, [self._watched(v, node) if isinstance(v, nodes.Node) else v for v in value]
                )
        if isinstance(node, nodes.For) and isinstance(node.target, nodes.Name):
            item = self._hooked(node, nodes.Name(node.target.name, "load", lineno=1))
            new.body = [nodes.ExprStmt(item, lineno=1), *new.body]
        if not isinstance(node, nodes.Expr) or not _can_be_watched(node, parent):
            return new
        vars(node)["written"] = isinstance(parent, nodes.Output)
        if isinstance(parent, nodes.Assign):
            vars(node)["assigned_to"] = _variable(parent.target)
        elif isinstance(parent, nodes.Keyword):
            vars(node)["assigned_to"] = f".{parent.key}"
        return self._hooked(node, new)

    def _hooked(self, node: nodes.Node, value: nodes.Expr) -> nodes.Expr:
        self._nodes.append(node)
        entered = nodes.Filter(nodes.Const(len(self._nodes) - 1), "chatfuzz_enter", [], [], None, None)
        return nodes.Filter(entered, "chatfuzz_leave", [value], [], None, None).set_lineno(1)  # type: ignore[return-value]


def _variable(node: nodes.Node) -> str:
    if isinstance(node, nodes.Name):
        return node.name
    return f".{node.attr}" if isinstance(node, nodes.NSRef | nodes.Getattr) else ""


def _can_be_watched(node: nodes.Expr, parent: nodes.Node) -> bool:
    if isinstance(node, nodes.Slice | nodes.NSRef) or getattr(node, "ctx", "load") != "load":
        return False
    if isinstance(parent, nodes.Call | nodes.Filter) and parent.node is node:
        return isinstance(parent, nodes.Filter) and not _lacks_subject(node)
    if isinstance(parent, nodes.Getitem) and isinstance(node, nodes.Const) and parent.arg is node:
        return False
    # A long sum would be nested deeper than Python allows.
    return not (
        isinstance(parent, nodes.CallBlock) or _lacks_subject(node) or type(node) is type(parent) is nodes.Add
    )


def _lacks_subject(node: nodes.Node | None) -> bool:
    """The filter of a block has no expression before it."""
    return node is None or (isinstance(node, nodes.Filter) and _lacks_subject(node.node))
