"""A copy of a template that records which way it went."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import nodes

from chatfuzz.loading.syntax import Span, Syntax

RECORD = "chatfuzz_reached"
"""A `defaultdict(bool)`: reading a branch's number from it records the branch, and gives false."""


class Branch(NamedTuple):
    line: int
    label: str


def instrument(template: str, first: int = 0) -> tuple[str, list[Branch]]:
    """The copy and its branches, numbered from `first`. Only expressions change, so it writes the same."""
    syntax = Syntax(template)
    branches: list[Branch] = []
    inserts: list[tuple[int, int, str]] = []

    def record(branch: Branch | None) -> str:
        if branch is None:
            return "false"
        branches.append(branch)
        return f"{RECORD}[{first + len(branches) - 1}]"

    for span, taken, otherwise in _decisions(syntax):
        if span.start == span.end:
            inserts.append((span.end, 1, f" if not {record(taken)} "))
        else:
            inserts.append((span.start, 1, f"(not {record(taken)} if ("))
            inserts.append((span.end, -span.start, f") else {record(otherwise)})"))
    pieces, done = [], 0
    for place, _, text in sorted(inserts):
        pieces += [syntax.source[done:place], text]
        done = place
    return "".join(pieces) + syntax.source[done:], branches


def _decisions(syntax: Syntax) -> Iterator[tuple[Span, Branch, Branch | None]]:
    """Each test, with the branches that it chooses between. A loop without one has an empty span."""

    def branch(word: str, node: nodes.Node) -> Branch:
        return Branch(syntax.line(syntax.span(node).start), " ".join([word, *syntax.text(node).split()]))

    continuations: set[int] = set()
    for node in syntax.each(nodes.If, nodes.CondExpr, nodes.For):
        if isinstance(node, nodes.For):
            end = syntax.span(node.iter).end
            span = syntax.span(node.test) if node.test else Span(end, end)
            yield span, branch(f"for {syntax.text(node.target)} in", node.iter), None
        elif isinstance(node, nodes.CondExpr):
            yield syntax.span(node.test), branch("inline if", node.test), branch("inline else of", node.test)
        elif isinstance(node, nodes.If) and id(node) not in continuations:
            continuations.update(map(id, node.elif_))
            for link in (node, *node.elif_):
                word = "if" if link is node else "elif"
                last = link is (node, *node.elif_)[-1]
                otherwise = branch(f"else of {word}", link.test) if last else None
                yield syntax.span(link.test), branch(word, link.test), otherwise
