"""What a template's source says about the inputs that it treats specially. Nothing here runs it."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from chatfuzz.data.case import Json

SEARCHES = frozenset(
    [
        "startswith",
        "endswith",
        "split",
        "rsplit",
        "replace",
        "find",
        "rfind",
        "index",
        "partition",
        "rpartition",
        "count",
        "removeprefix",
        "removesuffix",
        "strip",
        "lstrip",
        "rstrip",
        "trim",
    ]
)
_GIVEN = frozenset(
    [
        "messages",
        "tools",
        "documents",
        "add_generation_prompt",
        "continue_final_message",
        "raise_exception",
        "strftime_now",
        "range",
        "namespace",
        "dict",
        "loop",
        "caller",
        "varargs",
        "kwargs",
        "self",
        "lipsum",
        "cycler",
        "joiner",
    ]
)


class GenerationTag(Extension):
    """Parses transformers' `{% generation %}` block as its body."""

    tags = {"generation"}  # noqa: RUF012 - jinja2 declares it so

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


_PARSER = jinja2.Environment(
    trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, "jinja2.ext.loopcontrols"]
)


@dataclass
class Analysis:
    searched: set[str] = field(default_factory=set)
    """Strings that the template looks for inside text."""
    compared: set[str] = field(default_factory=set)
    """Strings that it compares whole values with."""
    numbers: set[int] = field(default_factory=set)
    """Whole numbers, any of which may be a limit on a length."""
    variables: dict[str, list[Json]] = field(default_factory=dict)
    """Names that a caller may pass, each with the constants that it is compared with."""
    flags: set[str] = field(default_factory=set)
    """Those of the variables that are only ever asked whether they are true, or default to a boolean."""
    worded: set[str] = field(default_factory=set)
    """Those that default to a sentence, or to other text that the template never tests."""
    keys: dict[str, list[Json]] = field(default_factory=dict)
    """Keys that it reads from any object, likewise."""
    state: set[str] = field(default_factory=set)
    """Those of the keys that are attributes of its own namespaces."""


def folded(operation: Callable[[int, int], int], left: int | None, right: int | None) -> int | None:
    """The value of arithmetic such as `64 * 1024`, if both sides are known and it stays small."""
    if left is None or right is None or not (0 <= left < 2**64 and 0 <= right < 2**64):
        return None
    return None if operation in (pow, operator.lshift) and right > 64 else operation(left, right)


def parse(template: str) -> nodes.Template:
    return _PARSER.parse(template)


_at_hand: dict[str, nodes.Template] = {}


def analyse_parsed(template: str, tree: nodes.Template) -> None:
    """For whoever has just parsed a template, so that `analyse` need not."""
    if len(template) > 100_000:
        return  # It would use up the time that the template has for compiling.
    _at_hand[template] = tree
    try:
        analyse(template)
    finally:
        _at_hand.pop(template, None)


@lru_cache(maxsize=8)
def analyse(*templates: str) -> Analysis:
    """A template that does not parse adds nothing: rendering it reports the error."""
    analysis = Analysis()
    for template in templates:
        try:
            _Reader(analysis, _at_hand.get(template) or parse(template)).read()
        except (jinja2.TemplateSyntaxError, RecursionError, ValueError):
            continue
    # transformers' own tag for a continued message is nothing that a caller sends.
    analysis.searched = {text for text in analysis.searched if "CONTINUE_FINAL_MESSAGE_TAG" not in text}
    return analysis


class _Reader:
    def __init__(self, analysis: Analysis, tree: nodes.Template) -> None:
        self.analysis = analysis
        self.nodes: dict[type, list[nodes.Node]] = defaultdict(list)
        pending: list[nodes.Node] = [tree]
        while pending:
            node = pending.pop()
            self.nodes[type(node)].append(node)
            pending.extend(node.iter_child_nodes())
        self.assigned: dict[str, list[nodes.Node]] = defaultdict(list)
        for assign in self.each(nodes.Assign):
            self.assigned[_name(assign.target) or ""].append(assign.node)
        for loop in self.each(nodes.For):
            self.assigned[_name(loop.target) or ""].append(loop.iter)

    def each(self, kind: type[nodes.Node]) -> Iterable[Json]:
        return reversed(self.nodes[kind])

    def constants(self, node: nodes.Node, depth: int = 0) -> Iterator[Json]:
        """The values that an expression may have, as far as literals and assignments tell."""
        if isinstance(node, nodes.Const):
            yield node.value
        elif depth > 3:
            return
        elif isinstance(node, nodes.List | nodes.Tuple):
            for item in node.items:
                yield from self.constants(item, depth + 1)
        elif isinstance(node, nodes.Dict):
            for pair in node.items:
                yield from self.constants(pair.key, depth + 1)
        elif isinstance(node, nodes.Add | nodes.Concat):
            parts = [next(self.constants(part, depth + 1), None) for part in node.iter_child_nodes()]
            if all(isinstance(part, str) for part in parts):
                yield "".join(map(str, parts))
        elif isinstance(node, nodes.CondExpr) or (isinstance(node, nodes.Filter) and node.name == "default"):
            options = [node.expr1, node.expr2] if isinstance(node, nodes.CondExpr) else node.args[:1]
            for option in filter(None, options):
                yield from self.constants(option, depth + 1)
        elif name := _name(node):
            for value in self.assigned.get(name, ())[:8]:
                yield from self.constants(value, depth + 1)

    def strings(self, node: nodes.Node) -> Iterator[str]:
        return (value for value in self.constants(node) if isinstance(value, str) and value)

    def read(self) -> None:
        analysis = self.analysis
        analysis.numbers.update(c.value for c in self.each(nodes.Const) if type(c.value) is int)
        for kind, operation in ((nodes.Mul, operator.mul), (nodes.Pow, pow)):
            for node in self.each(kind):
                sides = (
                    next((v for v in self.constants(s) if type(v) is int), None)
                    for s in (node.left, node.right)
                )
                analysis.numbers.add(folded(operation, *sides) or 0)
        analysis.state.update(node.attr for node in self.each(nodes.NSRef))
        self.read_names()
        for compare in self.each(nodes.Compare):
            for operand in compare.ops:
                if operand.op in ("in", "notin") and not isinstance(operand.expr, nodes.List | nodes.Tuple):
                    analysis.searched.update(self.strings(compare.expr))
                    for key in filter(str.isidentifier, self.strings(compare.expr)):
                        analysis.keys.setdefault(key, [])
                    if not isinstance(compare.expr, nodes.Const):
                        self.note_values(compare.expr, operand.expr)
                    elif _name(operand.expr) in analysis.variables:
                        self.note_values(operand.expr, compare.expr)
                    continue
                for subject, other in ((compare.expr, operand.expr), (operand.expr, compare.expr)):
                    if not isinstance(subject, nodes.Const):
                        analysis.compared.update(self.strings(other))
                        self.note_values(subject, other)
        for call in self.each(nodes.Call):
            if isinstance(call.node, nodes.Getattr) and call.args and call.node.attr in SEARCHES:
                analysis.searched.update(self.strings(call.args[0]))
            elif isinstance(call.node, nodes.Getattr) and call.args and call.node.attr == "get":
                self.note_values(call.args[0], call.node.node)
        for item in self.each(nodes.Getitem):
            if not isinstance(item.arg, nodes.Const):
                self.note_values(item.arg, item.node)
        for test in self.each(nodes.Test):
            for argument in test.args:
                self.note_values(test.node, argument)
        for applied in self.each(nodes.Filter):
            if applied.name in SEARCHES and applied.args:
                analysis.searched.update(self.strings(applied.args[0]))
        self.read_kinds()

    def read_kinds(self) -> None:
        conditions = [node.test for kind in (nodes.If, nodes.CondExpr) for node in self.each(kind)]
        asked = [name for condition in conditions for name in _asked(condition)]
        asked += [test.node for test in self.each(nodes.Test) if test.name in ("true", "false", "boolean")]
        probed = {id(node) for node in (*asked, *(test.node for test in self.each(nodes.Test)))}
        used = {node.name for node in self.each(nodes.Name) if node.ctx == "load" and id(node) not in probed}
        defaults: dict[str | None, list[Json]] = defaultdict(list)
        for applied in self.each(nodes.Filter):
            if applied.name == "default":
                defaults[_name(applied.node)] += self.constants(applied)
        for choice in self.each(nodes.CondExpr):
            if choice.expr2 is not None:
                defaults[_name(choice.expr1)] += self.constants(choice.expr2)
        for name, tested in self.analysis.variables.items():
            known = [*tested, *defaults[name], *self.constants(nodes.Name(name, "load"))]
            kinds = {type(value) for value in known} - {type(None)}
            if kinds == {bool} or (not kinds and name not in used and name in map(_name, asked)):
                self.analysis.flags.add(name)
            elif kinds == {str} and not any(tested):
                self.analysis.worded.add(name)

    def read_names(self) -> None:
        names = list(self.each(nodes.Name))
        bound = {name.name for name in names if name.ctx != "load"}
        bound.update(macro.name for macro in self.each(nodes.Macro))
        # A name that is assigned may still be passed, if the template first asks whether it is defined.
        optional = {_name(test.node) for test in self.each(nodes.Test) if test.name.endswith("defined")}
        optional.update(_name(f.node) for f in self.each(nodes.Filter) if f.name == "default")
        # So may one that is read to make its own new value, as in `set effort = effort or "low"`.
        optional.update(
            name for name in bound for value in self.assigned.get(name, ())[:1] if name in _read(value)
        )
        for name in sorted({name.name for name in names} - _GIVEN):
            if not name.endswith("_token") and (name not in bound or name in optional):
                self.analysis.variables.setdefault(name, [])
        for kind in (nodes.Getattr, nodes.Getitem, nodes.Call):
            for node in self.each(kind):
                if key := _key(node):
                    self.analysis.keys.setdefault(key, [])

    def sources(self, node: nodes.Node | None, depth: int = 0) -> Iterator[nodes.Node]:
        """The expressions whose value this one may have, but for filters and changes of letter case."""
        inner: list[nodes.Node | None] = []
        if node is None or depth > 5:
            return
        if isinstance(node, nodes.Filter):
            inner = [] if node.name in ("length", "count") else [node.node]
        elif isinstance(node, nodes.CondExpr):
            inner = [node.expr1, node.expr2]
        elif isinstance(node, nodes.Or):
            inner = [node.left, node.right]
        elif isinstance(node, nodes.Call) and _key(node.node) in ("lower", "upper", "strip"):
            inner = [next(node.node.iter_child_nodes())]
        else:
            yield node
            inner = [*self.assigned.get(_name(node) or "", ())[:8]] if depth < 4 else []
        for child in inner:
            yield from self.sources(child, depth + 1 + bool(_name(node)))

    def note_values(self, subject: nodes.Node, other: nodes.Node) -> None:
        for source in self.sources(subject):
            if isinstance(source, nodes.Name):
                known = self.analysis.variables.get(source.name)
            else:
                known = self.analysis.keys.get(_key(source) or "")
            if known is not None:
                known.extend(value for value in self.constants(other) if value not in known)


def _asked(condition: nodes.Node) -> Iterator[nodes.Node]:
    """The parts of a condition of which only the truth counts."""
    if isinstance(condition, nodes.And | nodes.Or | nodes.Not):
        for part in condition.iter_child_nodes():
            yield from _asked(part)
    else:
        yield condition


def _read(node: nodes.Node) -> set[str]:
    return {name.name for name in node.find_all(nodes.Name)}


def _name(node: nodes.Node | None) -> str | None:
    """The name of a variable, or of a namespace's attribute."""
    if isinstance(node, nodes.Name):
        return node.name
    if isinstance(node, nodes.NSRef):
        return f"{node.name}.{node.attr}"
    if isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
        return f"{node.node.name}.{node.attr}"
    return None


def _key(node: nodes.Node) -> str | None:
    """The key that `x.key`, `x['key']` or `x.get('key')` reads."""
    if isinstance(node, nodes.Getattr):
        return node.attr
    argument = None
    if isinstance(node, nodes.Getitem):
        argument = node.arg
    elif isinstance(node, nodes.Call) and _key(node.node) == "get" and node.args:
        argument = node.args[0]
    return argument.value if isinstance(argument, nodes.Const) and isinstance(argument.value, str) else None
