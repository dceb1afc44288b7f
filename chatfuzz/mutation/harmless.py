"""Edits that change no prompt. They must bring no finding and no difference."""

from __future__ import annotations

import json
from collections.abc import Iterator
from random import Random

from jinja2 import nodes

from chatfuzz.loading.analysis import analyse
from chatfuzz.loading.syntax import Span
from chatfuzz.mutation.sites import Edit, Sites, operator, operators_in, quote

_NEGATED = {"eq": "!=", "ne": "==", "in": "not in", "notin": "in"}


def _strings(sites: Sites) -> Iterator[tuple[nodes.Const, str]]:
    return ((node, node.value) for node in sites.each(nodes.Const) if isinstance(node.value, str))


@operator("harmless")
def add_comment(sites: Sites) -> Iterator[Edit]:
    """Where a tag already strips the white space on that side."""
    for token in sites.tokens:
        if token.kind in ("block_begin", "variable_begin") and token.text.endswith("-"):
            yield Edit(Span(token.start, token.start), "{#- Reviewed. -#}")
    end = len(sites.source.removesuffix("\n"))
    if not sites.source[:end][-1:].isspace():
        yield Edit(Span(end, end), "{# Reviewed. #}")


@operator("harmless")
def reformat_tag(sites: Sites) -> Iterator[Edit]:
    for token in sites.tokens:
        if token.kind in ("block_begin", "variable_begin"):
            yield Edit(token.span, f"{token.text}\n      ")


@operator("harmless")
def rename_variable(sites: Sites) -> Iterator[Edit]:
    """A loop's own variable, within that loop."""
    for loop in sites.each(nodes.For):
        if not isinstance(loop.target, nodes.Name) or loop.else_:
            continue
        name, (start, end) = loop.target.name, sites.span(loop)
        inside = [node for part in (*loop.body, *filter(None, [loop.test])) for node in _family(part)]
        # A macro's parameter or a namespace of that name would have to follow.
        bound = any(
            isinstance(n, nodes.NSRef | nodes.Macro | nodes.CallBlock) and _binds(n, name) for n in inside
        )
        if bound or f"{name}_item" in sites.source or name in analyse(sites.source).variables:
            continue
        uses = [loop.target, *(n for n in inside if isinstance(n, nodes.Name) and n.name == name)]
        text = sites.source[start:end]
        for place in sorted((sites.tokens[use.lineno].span.end - start for use in uses), reverse=True):
            text = f"{text[:place]}_item{text[place:]}"
        yield Edit(Span(start, end), text)


def _family(node: nodes.Node) -> list[nodes.Node]:
    return [node, *node.find_all(nodes.Node)]


def _binds(node: nodes.Node, name: str) -> bool:
    return name in (getattr(node, "name", None), *(argument.name for argument in getattr(node, "args", ())))


@operator("harmless")
def split_literal(sites: Sites) -> Iterator[Edit]:
    for node, text in sites.literals:
        if isinstance(node, nodes.Const) and len(text) > 1 and not _names_field(text):
            half = len(text) // 2
            yield sites.swap(node, f"({quote(text[:half])} ~ {quote(text[half:])})")


def _names_field(text: str) -> bool:
    """transformers continues a field only if its name stands whole somewhere in the source."""
    return any(name in text for name in ("content", "thinking", "reasoning"))


@operator("harmless")
def swap_quotes(sites: Sites) -> Iterator[Edit]:
    for node, text in _strings(sites):
        source = sites.text(node)
        if source[0] in "'\"":
            yield sites.swap(node, json.dumps(text, ensure_ascii=False) if source[0] == "'" else quote(text))


@operator("harmless")
def negate_twice(sites: Sites) -> Iterator[Edit]:
    for node in sites.each(nodes.Compare):
        if len(node.ops) == 1 and node.ops[0].op in _NEGATED:
            left, right = sites.text(node.expr), sites.text(node.ops[0].expr)
            yield sites.swap(node, f"(not {left} {_NEGATED[node.ops[0].op]} {right})")
    for negation in sites.each(nodes.Not):
        inner = negation.node
        if isinstance(inner, nodes.Compare) and len(inner.ops) == 1 and inner.ops[0].op in _NEGATED:
            left, right = sites.text(inner.expr), sites.text(inner.ops[0].expr)
            yield sites.swap(negation, f"({left} {_NEGATED[inner.ops[0].op]} {right})")


@operator("harmless")
def mirror_comparison(sites: Sites) -> Iterator[Edit]:
    for node in sites.each(nodes.Compare):
        if len(node.ops) == 1 and node.ops[0].op == "eq":
            yield sites.swap(node, f"(({sites.text(node.ops[0].expr)}) == ({sites.text(node.expr)}))")


@operator("harmless")
def subscript_attribute(sites: Sites) -> Iterator[Edit]:
    """Only for a message's keys, which no type has as an attribute."""
    for node in sites.each(nodes.Getattr):
        if node.attr in ("role", "content", "tool_calls", "function", "arguments"):
            yield sites.swap(node, f"({sites.text(node.node)}[{quote(node.attr)}])")


@operator("harmless")
def parenthesise(sites: Sites) -> Iterator[Edit]:
    return (sites.edit(test, "@") for test in sites.conditions)


HARMLESS = operators_in(globals())


def rewritten(template: str, edits: int, seed: int = 0) -> str:
    """The template after so many harmless edits, of each kind in turn."""
    random = Random(seed)
    for number in range(edits):
        sites = Sites(template)
        if options := list(HARMLESS[(seed + number) % len(HARMLESS)].edits(sites)):
            template = sites.apply(random.choice(options))
    return template
