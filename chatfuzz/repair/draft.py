"""Write expressions as the template writes its own, and edit those that it has."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from jinja2 import nodes

from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.locate.scene import Scene
from chatfuzz.rendering.twin import any_of
from chatfuzz.repair.edits import Edit
from chatfuzz.repair.tags import Tags

_CHARACTER = re.compile(r"\\(?:u\w{4}|x\w\w|U\w{8}|[\\'\"nrtabfv])|.", re.DOTALL)
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_TEXT_MACROS = ("text_of", "message_text")
_LOOSE = (nodes.CondExpr, nodes.Or, nodes.And, nodes.Not, nodes.Compare)


class Draft:
    """All that a proposal is made from: the scene of a fault, and the style of its template."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.contract, self.violation = scene, scene.contract, scene.violation
        self.syntax, self.source, self.text = scene.syntax, scene.syntax.source, scene.syntax.text
        self.tags = Tags(scene.syntax)
        quotes = re.findall(r"""==\s*(['"])""", self.source)
        self._quote = max("'\"", key=quotes.count)
        self._subscripts = len(re.findall(r"\[.role.\]", self.source)) > self.source.count(".role")
        tokens = scene.subject.bundle.special_tokens
        self._tokens = {
            text: name
            for name, text in tokens.items()
            if text and (name in self.source or text in STAND_INS.values())
        }

    def quoted(self, text: str) -> str:
        other = "'\"".replace(self._quote, "")
        quote = other if self._quote in text and other not in text else self._quote
        return quote + _escaped(text, quote) + quote

    def get(self, owner: str, key: str) -> str:
        return f"{owner}[{self.quoted(key)}]" if self._subscripts else f"{owner}.{key}"

    def is_role(self, message: str, role: str, operator: str = "==") -> str:
        return f"{self.get(message, 'role')} {operator} {self.quoted(role)}"

    def pieces(self, text: str) -> list[str]:
        """Expressions that write a text, with special tokens by their names."""
        return [self._tokens.get(p) or self.quoted(p) for p in any_of(tuple(self._tokens)).split(text) if p]

    def written(self, before: str, values: Sequence[str] = (), after: str = "") -> str:
        """The line that writes expressions between two texts."""
        return "= " + " + ".join([*self.pieces(before), *values, *self.pieces(after)])

    def new_name(self, name: str) -> str:
        while re.search(rf"\b{name}\b", self.source):
            name += "_"
        return name

    @cached_property
    def text_macro(self) -> tuple[str, bool]:
        """The name of the macro that gives a message's text, and whether an earlier edit has defined it."""
        for macro in self.syntax.each(nodes.Macro):
            if macro.name.rstrip("_") in _TEXT_MACROS and [a.name for a in macro.args] == ["message"]:
                return macro.name, True
        return min(map(self.new_name, _TEXT_MACROS), key=lambda name: name.endswith("_")), False

    def bare(self, node: nodes.Node) -> str:
        """A node's source without the parentheses around all of it."""
        start, end = self.syntax.span(node)
        inner = [t for t in self.syntax.tokens if start <= t.start < end]
        while len(inner) > 2 and inner[0].text == "(" and not isinstance(node, nodes.Tuple):
            depths = [0]
            for token in inner[:-1]:
                depths.append(
                    depths[-1] + (token.kind == "operator") * ((token.text == "(") - (token.text == ")"))
                )
            if not all(depths[1:]):
                break
            inner = inner[1:-1]
        return self.source[inner[0].start : inner[-1].span.end] if inner else ""

    def swap(self, node: nodes.Node, text: str, *, loose: bool = False) -> Edit:
        """`loose`: the text is a condition or a sum, which needs parentheses inside another expression."""
        parent = self.syntax.parent(node)
        nested = isinstance(parent, nodes.Expr) and not (
            isinstance(parent, nodes.CondExpr) and parent.test is node and " if " not in text
        )
        return Edit(*self.syntax.span(node), f"({text})" if loose and nested else text)

    def give_way(self, node: nodes.Node, kept: nodes.Node) -> Edit:
        """An expression is replaced by one of its parts."""
        parent = self.syntax.parent(node)
        fits = type(parent) is type(kept) and not isinstance(kept, nodes.CondExpr)
        fits |= isinstance(parent, nodes.And | nodes.Or) and isinstance(kept, nodes.Compare | nodes.Not)
        fits |= isinstance(parent, nodes.Or) and isinstance(kept, nodes.And)
        loose = isinstance(kept, (*_LOOSE, nodes.BinExpr, nodes.Concat)) and not fits
        loose |= isinstance(kept, nodes.Filter) and isinstance(parent, nodes.Getattr | nodes.Getitem)
        return self.swap(node, self.bare(kept), loose=loose)

    def joined(self, test: nodes.Node, word: str, condition: str) -> Edit:
        """A test with `and` or `or` and a further condition."""
        own = self.text(test)
        if own == self.bare(test) and isinstance(test, nodes.CondExpr | nodes.Or | nodes.And):
            own = f"({own})"
        own = self.text(test) if type(test).__name__.lower() == word else own
        condition = f"({condition})" if " and " in condition or " or " in condition else condition
        return self.swap(test, f"{own} {word} {condition}", loose=True)

    def beside(self, node: nodes.Node, before: Sequence[str] = (), after: Sequence[str] = ()) -> Edit:
        """Further expressions are written before and after this one."""
        start, end = self.syntax.span(node)
        if isinstance(node, nodes.TemplateData):
            lead, trail = ("".join(f"{{{{ {piece} }}}}" for piece in side) for side in (before, after))
            return Edit(start, end, lead + self.text(node) + trail)
        own = self.text(node)
        own = f"({own})" if isinstance(node, _LOOSE) and own == self.bare(node) else own
        # What is written alone need not be a string, and only `~` takes that.
        adds = isinstance(self.syntax.parent(node), nodes.Add) or isinstance(node, nodes.Const | nodes.Add)
        return Edit(start, end, (" + " if adds else " ~ ").join([*before, own, *after]))

    def within(self, literal: nodes.Node, start: int, end: int, text: str = "") -> Edit:
        """Replace a part of the text that a literal stands for."""
        first = self.syntax.span(literal).start
        if isinstance(literal, nodes.TemplateData):
            pieces = any_of(tuple(self._tokens)).split(text)
            spelt = "".join(f"{{{{ {self._tokens[p]} }}}}" if p in self._tokens else p for p in pieces)
            return Edit(first + start, first + end, spelt)
        own = self.bare(literal)
        first += self.text(literal).index(own)
        places = [first + 1 + match.start() for match in _CHARACTER.finditer(own[1:])]
        return Edit(places[start], places[end], _escaped(text, own[0]))

    def without(self, node: nodes.Node, start: int, end: int) -> Edit:
        """A part of what an expression writes is left out. If that is all of it, the expression goes."""
        length = len(str(getattr(node, "value", getattr(node, "data", ""))))
        if isinstance(node, nodes.TemplateData) or (isinstance(node, nodes.Const) and end - start < length):
            return self.within(node, start, min(end, length))
        parent, span = self.syntax.parent(node), self.syntax.span(node)
        if isinstance(parent, nodes.Output):
            return self.tags.removed(self.tags.of(node), self.tags.of(node))
        if not isinstance(parent, nodes.Add | nodes.Concat):
            return self.swap(node, self.quoted(""))
        others = [self.syntax.span(other) for other in parent.iter_child_nodes() if other is not node]
        if earlier := [other.end for other in others if other.end <= span.start]:
            return Edit(max(earlier), span.end, "")
        return Edit(span.start, min(others).start, "")

    def holds_token(self, text: str) -> bool:
        return any(token in text for token in self._tokens)

    def links(self, node: nodes.Node) -> Iterator[nodes.If]:
        """The `if` statements around a node, from the innermost. An `elif` counts as a part of its own."""
        for outer in self.syntax.above(node):
            parent = self.syntax.parent(outer)
            if isinstance(outer, nodes.If) and not (
                isinstance(parent, nodes.If) and any(outer is e for e in parent.elif_)
            ):
                yield outer


def _escaped(text: str, quote: str) -> str:
    return text.translate(_ESCAPES).replace(quote, "\\" + quote)


def key_of(node: nodes.Node) -> tuple[nodes.Node, str] | None:
    """The owner and the key of `a.b`, `a['b']` or `a.get('b')`."""
    if isinstance(node, nodes.Getattr):
        return node.node, node.attr
    if (
        isinstance(node, nodes.Getitem)
        and isinstance(node.arg, nodes.Const)
        and isinstance(node.arg.value, str)
    ):
        return node.node, node.arg.value
    if (
        isinstance(node, nodes.Call)
        and method_of(node) == "get"
        and node.args
        and isinstance(node.args[0], nodes.Const)
    ):
        return node.node.node, node.args[0].value  # type: ignore[attr-defined]
    return None


def reads(node: nodes.Node | None, key: str) -> bool:
    found = None if node is None else key_of(node)
    return found is not None and found[1] == key


def method_of(node: nodes.Node) -> str | None:
    return node.node.attr if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr) else None


def whole(node: nodes.Node) -> list[nodes.Node]:
    """A node and all that it holds."""
    return [node, *node.find_all(nodes.Node)]
