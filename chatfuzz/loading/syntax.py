"""A template's syntax tree, with each node's place in the source. Nothing here runs it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import jinja2
from jinja2 import nodes
from jinja2.parser import Parser

from chatfuzz.loading.analysis import parse
from chatfuzz.loading.internals import ignored_token_kinds, token_stream

N = TypeVar("N", bound=nodes.Node)


class Span(NamedTuple):
    start: int
    end: int


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def span(self) -> Span:
        return Span(self.start, self.start + len(self.text))


def unix_lines(template: str) -> str:
    return re.sub(r"\r\n?", "\n", template)


class Syntax:
    """Raises jinja2.TemplateSyntaxError for a template that does not parse."""

    def __init__(self, template: str) -> None:
        self.source = unix_lines(template)
        """With the line endings that Jinja's lexer gives it. Every place refers to this text."""
        environment = parse("").environment
        assert environment is not None
        self.tokens = list(_tokens(environment, self.source))
        parser = _Parser(environment, self.tokens)
        self.tree = parser.parse()
        self._spans = parser.spans

    def each(self, *kinds: type[N]) -> Iterator[N]:
        return self.tree.find_all(kinds)

    def span(self, node: nodes.Node) -> Span:
        """An expression with its parentheses, or a statement without its outer `{%` and `%}`."""
        if isinstance(node, nodes.TemplateData):
            return self.tokens[node.lineno].span
        own = self._spans.get(id(node))
        if own and own.start >= 0:
            return own
        if own:
            return Span(self.span(next(node.iter_child_nodes())).start, own.end)
        inner = [self.span(child) for child in node.iter_child_nodes()]
        return Span(min(inner).start, max(inner).end) if inner else self.tokens[node.lineno].span

    def text(self, node: nodes.Node) -> str:
        return self.source[slice(*self.span(node))]

    def line(self, place: int) -> int:
        return self.source.count("\n", 0, place) + 1

    def parent(self, node: nodes.Node) -> nodes.Node:
        return self._parents[id(node)]

    def above(self, node: nodes.Node) -> Iterator[nodes.Node]:
        """The node and all that holds it, from the innermost."""
        while node is not self.tree:
            yield node
            node = self.parent(node)

    @cached_property
    def _parents(self) -> dict[int, nodes.Node]:
        everything = (self.tree, *self.tree.find_all(nodes.Node))
        return {id(child): node for node in everything for child in node.iter_child_nodes()}


def _tokens(environment: jinja2.Environment, source: str) -> Iterator[Token]:
    place, ignored = 0, ignored_token_kinds()
    for _, kind, text in environment.lex(source):
        # All that the lexer leaves out is the white space that a tag strips.
        place = source.index(text, place)
        if kind not in ignored:
            yield Token(kind, text, place)
        place += len(text)


class _Parser(Parser):
    """Jinja's parser keeps only line numbers, so each token is given its own index as one."""

    def __init__(self, environment: jinja2.Environment, tokens: list[Token]) -> None:
        super().__init__(environment, "")
        self.tokens = tokens
        self.spans: dict[int, Span] = {}
        """By node. A start of -1 stands for that of the node's first child."""
        numbered = ((index, token.kind, token.text) for index, token in enumerate(tokens))
        self.stream = token_stream(
            environment, numbered, (name for name in vars(_Parser) if name.startswith("parse"))
        )

    def _mark(self, node: Any, first: int | None, after: int | None = None) -> Any:
        end = self.tokens[(after or self.stream.current.lineno) - 1].span.end
        self.spans[id(node)] = Span(-1 if first is None else self.tokens[first].start, end)
        return node

    def _whole(self, name: str, *args: Any, **options: Any) -> Any:
        first = self.stream.current.lineno
        return self._mark(getattr(super(), name)(*args, **options), first)

    def parse_statement(self) -> Any:
        return self._whole("parse_statement")

    def parse_tuple(self, *args: Any, **options: Any) -> Any:
        return self._whole("parse_tuple", *args, **options)

    def parse_not(self) -> Any:
        return self._whole("parse_not")

    def parse_unary(self, with_filter: bool = True) -> Any:
        return self._whole("parse_unary", with_filter)

    def parse_primary(self, with_namespace: bool = False) -> Any:
        return self._whole("parse_primary", with_namespace)

    def parse_subscript(self, node: nodes.Expr) -> Any:
        return self._mark(super().parse_subscript(node), None)

    def parse_call(self, node: nodes.Expr) -> Any:
        return self._mark(super().parse_call(node), None)

    def parse_test(self, node: nodes.Expr) -> Any:
        test = super().parse_test(node)
        if isinstance(test, nodes.Not):
            self._mark(test.node, None)
        return self._mark(test, None)

    def parse_filter(self, node: nodes.Expr | None, start_inline: bool = False) -> Any:
        last = link = super().parse_filter(node, start_inline)
        after = None
        while node is not None and link is not node and isinstance(link, nodes.Filter):
            self._mark(link, None, after)
            after = link.lineno - 1
            link = link.node
        return last
