"""The strings, regular expressions and numbers in a user's Python code. Nothing here runs it."""

from __future__ import annotations

import ast
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import regex

from chatfuzz.loading.analysis import SEARCHES, folded
from chatfuzz.loading.modules import Module, modules_of

LONGEST_STRING = 200
_MATCHERS = ("compile", "match", "fullmatch", "search", "sub", "subn", "split", "findall", "finditer")
_LOOKUPS = ("get", "pop", "setdefault", "maketrans", "splitlines")
_REPORTS = ("print", "debug", "info", "warning", "warn", "error", "exception", "critical")
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: pow,
    ast.LShift: operator.lshift,
}


@dataclass
class Constants:
    """Each in the order of the source, the function's own module first. The dicts are ordered sets."""

    tested: dict[str, None] = field(default_factory=dict)
    """Strings that the code compares with, searches for or looks up."""
    mentioned: dict[str, None] = field(default_factory=dict)
    """All of its strings, but those that it writes for people to read."""
    patterns: dict[str, int] = field(default_factory=dict)
    """Regular expressions, each with its flags."""
    numbers: set[int] = field(default_factory=set)


def constants_of(*functions: Callable[..., Any]) -> Constants:
    found = Constants()
    for function in functions:
        for module in modules_of(function):
            _Reader(found, module).read()
    for pattern in found.patterns:
        found.mentioned.pop(pattern, None)
    return found


class _Reader:
    def __init__(self, found: Constants, module: Module) -> None:
        self.found = found
        self.module = module
        self.nodes = list(_walk(module.tree))
        self.assigned: dict[str, list[ast.expr]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self.assigned[_name(target)].append(node.value)
            elif isinstance(node, ast.For | ast.comprehension):
                for part in ast.walk(node.target):
                    self.assigned[_name(part)].append(node.iter)
        self.assigned.pop("", None)

    def read(self) -> None:
        for node in self.nodes:
            if isinstance(node, ast.Constant):
                self.note(node.value)
            elif isinstance(node, ast.BinOp):
                self.note(self.number(node, 0))
            elif isinstance(node, ast.Compare):
                self.test(node.left, *node.comparators)
            elif isinstance(node, ast.MatchValue):
                self.test(node.value)
            elif isinstance(node, ast.Call):
                self.call(node)
        # What is built while the module loads, from a list of words or a file, is in no literal.
        for name, value in self.module.values.items():
            if not name.startswith("__") and name in self.assigned:
                self.note_value(value, 0)

    def call(self, node: ast.Call) -> None:
        name = _name(node.func)
        owner = _name(node.func.value) if isinstance(node.func, ast.Attribute) else ""
        if name in _MATCHERS and owner in ("re", "regex") and node.args:
            named = (_name(part) for other in (*node.args[1:], *node.keywords) for part in ast.walk(other))
            flags = sum({int(re.RegexFlag[flag]) for flag in named if flag in re.RegexFlag.__members__})
            for source in self.strings(node.args[0], 0):
                self.found.patterns.setdefault(source, flags)
        elif name in SEARCHES or name in _LOOKUPS:
            self.test(*node.args[:1])

    def test(self, *nodes: ast.expr) -> None:
        for node in nodes:
            self.found.tested.update(
                dict.fromkeys(t for t in self.strings(node, 0) if 0 < len(t) <= LONGEST_STRING)
            )

    def note(self, value: object) -> None:
        if isinstance(value, bytes):
            value = value.decode(errors="ignore")
        if isinstance(value, str) and 0 < len(value) <= LONGEST_STRING and _sendable(value):
            self.found.mentioned[value] = None
            # A limit is often the default of a setting, as in `int(environ.get("LIMIT", "4000"))`.
            value = int(value) if value.isascii() and value.isdigit() else None
        if type(value) is int or (type(value) is float and value.is_integer()):
            self.found.numbers.add(int(value))

    def note_value(self, value: object, depth: int) -> None:
        """Only what cannot change: a list or a dict may hold what earlier requests left there."""
        if isinstance(value, re.Pattern | regex.Pattern) and isinstance(value.pattern, str):
            self.found.patterns[value.pattern] = value.flags
        elif isinstance(value, tuple | frozenset) and depth < 2:
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self.note(item)
                self.note_value(item, depth + 1)
        elif isinstance(value, list) and all(isinstance(item, re.Pattern) for item in value):
            self.note_value(tuple(value), depth)

    def strings(self, node: ast.AST, depth: int) -> Iterator[str]:
        """The strings that an expression may be or hold, as far as literals and assignments tell."""
        inner: list[ast.expr] = []
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and _sendable(node.value):
            yield node.value
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult) and depth < 4:
            left, right = (next(self.strings(side, depth + 1), None) for side in (node.left, node.right))
            times = self.number(node.right, 0) if isinstance(node.op, ast.Mult) else None
            if left is not None and times is not None and times <= LONGEST_STRING:
                yield left * times
            elif left is not None and right is not None:
                yield left + right
        elif isinstance(node, ast.Tuple | ast.List | ast.Set):
            inner = node.elts
        elif isinstance(node, ast.Dict):
            inner = [key for key in node.keys if key is not None]
        elif isinstance(node, ast.Call) and _name(node.func) in (
            "frozenset",
            "set",
            "tuple",
            "items",
            "keys",
        ):
            inner = [node.func.value] if isinstance(node.func, ast.Attribute) else node.args
        elif isinstance(node, ast.Name | ast.Attribute):
            inner = self.assigned.get(_name(node), [])[:8]
        for child in inner if depth < 6 else ():
            yield from self.strings(child, depth + 1)

    def number(self, node: ast.AST, depth: int) -> int | None:
        if isinstance(node, ast.Constant):
            return node.value if type(node.value) is int else None
        if depth > 4:
            return None
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            sides = (self.number(side, depth + 1) for side in (node.left, node.right))
            return folded(_ARITHMETIC[type(node.op)], *sides)
        values = self.assigned.get(_name(node), [])
        return self.number(values[0], depth + 1) if values else None


def _walk(tree: ast.AST) -> Iterator[ast.AST]:
    """In the order of the source, without docstrings, annotations, and the words of errors and logs."""
    pending = [tree]
    while pending:
        node = pending.pop()
        unread = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        reported = isinstance(node, ast.Call) and _name(node.func) in _REPORTS
        if not (unread or reported or isinstance(node, ast.Raise | ast.arg)):
            yield node
            pending.extend(reversed(list(ast.iter_child_nodes(node))))


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _sendable(text: str) -> bool:
    """No UTF-8 request can hold a surrogate."""
    return re.search("[\ud800-\udfff]", text) is None
