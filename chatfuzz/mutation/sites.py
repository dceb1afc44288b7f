"""The places in a template at which an edit means something."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from jinja2 import nodes

from chatfuzz.loading.syntax import Span, Syntax

_STRUCTURE = frozenset({"role", "type", "index", "index0", "length", "first", "last"})


class Edit(NamedTuple):
    span: Span
    text: str
    trigger: str = ""
    """Text that a field must hold for the edit to show, where it is rare."""


@dataclass(frozen=True)
class Operator:
    name: str
    kind: str
    edits: Callable[[Sites], Iterable[Edit]]


def operator(kind: str) -> Callable[[Callable[[Sites], Iterable[Edit]]], Operator]:
    return lambda edits: Operator(edits.__name__, kind, edits)


def operators_in(names: dict[str, object]) -> tuple[Operator, ...]:
    return tuple(value for value in names.values() if isinstance(value, Operator))


def quote(text: str) -> str:
    """As a Jinja literal, which has Python's escapes."""
    return repr(text)


class Sites(Syntax):
    def edit(self, node: nodes.Node, pattern: str, trigger: str = "") -> Edit:
        """Replace a node with a pattern, in which `@` stands for the node's own source."""
        return Edit(self.span(node), pattern.replace("@", f"({self.text(node)})"), trigger)

    def swap(self, node: nodes.Node, text: str) -> Edit:
        return Edit(self.span(node), text)

    def apply(self, edit: Edit) -> str:
        return self.source[: edit.span.start] + edit.text + self.source[edit.span.end :]

    def rewrite(self, change: Callable[[str], Iterable[str]]) -> Iterator[Edit]:
        """An edit for each text that `change` makes of each of the template's own."""
        for node, old in self.literals:
            for new in dict.fromkeys(change(old)):
                if new != old:
                    bare = isinstance(node, nodes.TemplateData)
                    yield self.swap(node, f"{{{{ {quote(new)} }}}}" if bare else quote(new))

    def damage(self, pattern: str, trigger: str = "") -> Iterator[Edit]:
        """Apply a pattern to each of a request's texts. Values of other types pass unharmed."""
        for node in self.values:
            yield self.edit(node, f"(({pattern}) if @ is string else @)", trigger)

    def filters(self, *names: str) -> Iterator[tuple[nodes.Filter, str]]:
        """Each use of these filters, with the source of what it is applied to."""
        for node in self.each(nodes.Filter):
            if node.name in names and node.node is not None:
                yield node, self.text(node.node)

    def methods(self, *names: str) -> Iterator[tuple[nodes.Call, str, str]]:
        """Each call of these methods, with the source of its object and the method's name."""
        for node in self.each(nodes.Call):
            if isinstance(node.node, nodes.Getattr) and node.node.attr in names:
                yield node, self.text(node.node.node), node.node.attr

    @cached_property
    def conditions(self) -> list[nodes.Node]:
        return [node.test for node in self.each(nodes.If, nodes.CondExpr, nodes.For) if node.test]  # type: ignore[attr-defined]

    @cached_property
    def sequences(self) -> list[nodes.Node]:
        """What each loop runs over."""
        return [loop.iter for loop in self.each(nodes.For)]

    @cached_property
    def pieces(self) -> list[nodes.Node]:
        """What is written or assigned, taken apart at each concatenation."""
        roots: list[nodes.Node] = [node for output in self.each(nodes.Output) for node in output.nodes]
        roots += [assign.node for assign in self.each(nodes.Assign)]
        return [piece for root in roots for piece in _pieces(root)]

    @cached_property
    def literals(self) -> list[tuple[nodes.Node, str]]:
        """The template's own text."""
        texts = ((node, getattr(node, "data", getattr(node, "value", None))) for node in self.pieces)
        return [(node, text) for node, text in texts if isinstance(text, str) and text]

    @cached_property
    def tokens_written(self) -> list[nodes.Node]:
        """Uses of `bos_token` and its like."""
        return [n for n in self.pieces if isinstance(n, nodes.Name) and n.name.endswith("_token")]

    @cached_property
    def values(self) -> list[nodes.Node]:
        """The pieces that may hold a request's text."""
        return [node for node in self.pieces if self._holds_text(node)]

    def _holds_text(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Filter):
            return node.name not in _STRUCTURE and node.node is not None and self._holds_text(node.node)
        if isinstance(node, nodes.Call):
            if isinstance(node.node, nodes.Name):
                return any(macro.name == node.node.name for macro in self.each(nodes.Macro))
            return self._holds_text(node.node)
        if isinstance(node, nodes.Getitem):
            return (
                not isinstance(node.arg, nodes.Slice)
                and getattr(node.arg, "value", None) not in _STRUCTURE
                and self.text(node.node) != "messages"
            )
        name = getattr(node, "name" if isinstance(node, nodes.Name) else "attr", None)
        return (
            bool(name) and name not in (*_STRUCTURE, "messages", "tools") and not str(name).endswith("_token")
        )


def _pieces(node: nodes.Node) -> Iterator[nodes.Node]:
    if isinstance(node, nodes.Add | nodes.Concat):
        for child in node.iter_child_nodes():
            yield from _pieces(child)
    elif isinstance(node, nodes.CondExpr):
        for option in filter(None, (node.expr1, node.expr2)):
            yield from _pieces(option)
    else:
        yield node
