"""Put statements into a template, laid out as its own are."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from jinja2 import nodes

from chatfuzz.loading.syntax import Syntax
from chatfuzz.repair.edits import Edit

_OPENING = ("if", "for", "macro", "generation")
_MIDDLE = ("elif", "else")
_LINE_END = re.compile(r"[ \t]*\n")
_NOTICE = re.compile(r"copyright|licen[cs]e|template|\n", re.IGNORECASE)
_COMMENTS = re.compile(r"\ufeff?(\s*\{#.*?#\})*", re.DOTALL)


class Tag(NamedTuple):
    start: int
    end: int
    word: str
    """The statement's keyword, or `=` for an expression that is written."""
    exposed: bool
    """Text of the template stands right before it."""


class Tags:
    """A statement is given as a line such as `if x`, `= x` for `{{ x }}`, or `# a comment`."""

    def __init__(self, syntax: Syntax) -> None:
        self.syntax, self.source = syntax, syntax.source
        self.all = list(_tags(syntax))
        blocks = [self.source[t.start : t.end] for t in self.all if t.word != "="]
        self._left = "-" if 2 * sum(text[2] == "-" for text in blocks) > len(blocks) else ""
        self._right = "-" if 2 * sum(text[-3] == "-" for text in blocks) > len(blocks) else ""
        indents = [indent for tag in self.all if (indent := self.indent(tag.start)) is not None]
        self._lined = 2 * len(indents) > len(self.all)
        steps = Counter(b[len(a) :] for a, b in pairwise(indents) if len(b) > len(a))
        self._step = steps.most_common(1)[0][0] if steps else ""

    def of(self, node: nodes.Node) -> Tag:
        """The tag in which a statement or an expression begins."""
        inner = node.test if isinstance(node, nodes.If) else node
        return self.all[bisect_right(self.all, self.syntax.span(inner).start, key=lambda t: t.start) - 1]

    def following(self, tag: Tag) -> Tag:
        """The `elif`, `else` or end that closes the body which this tag opens."""
        depth = 0
        for other in self.all[self.all.index(tag) + 1 :]:
            ends = other.word.removeprefix("end") in _OPENING and other.word not in _OPENING
            if not depth and (ends or other.word in _MIDDLE):
                return other
            depth += (other.word in _OPENING) - ends
        raise ValueError(f"The tag {tag.word} is never closed.")

    def last(self, tag: Tag) -> Tag:
        """The tag with which the statement ends."""
        while tag.word in (*_OPENING, *_MIDDLE):
            tag = self.following(tag)
        return tag

    def inside(self, tag: Tag) -> Iterator[Tag]:
        """The first tag of each statement in the body that this tag opens."""
        end, inner = self.following(tag), self.after(tag)
        while inner is not None and inner != end:
            yield inner
            inner = self.after(self.last(inner))

    def after(self, tag: Tag) -> Tag | None:
        return next(iter(self.all[self.all.index(tag) + 1 :]), None)

    def indent(self, place: int) -> str | None:
        """None unless the place begins its line."""
        lead = self.source[self.source.rfind("\n", 0, place) + 1 : place]
        return None if lead.strip() else lead

    def before(self, tag: Tag, lines: Sequence[str]) -> Edit:
        indent = self.indent(tag.start)
        if indent is None or tag.exposed or not self._lined:
            return Edit(tag.start, tag.start, self._inline(lines))
        closing = tag.word in _MIDDLE or tag.word.startswith("end")
        strips = self.source[tag.start + 2] == "-" or (tag.word != "=" and not lines[-1].startswith("="))
        text = self._laid_out(lines, indent + self._step * closing, strips)
        return Edit(tag.start - len(indent), tag.start - len(indent), text)

    def at_top(self, lines: Sequence[str]) -> Edit:
        """After a notice that heads the template."""
        head = _COMMENTS.match(self.source)
        place = head.end() if head and _NOTICE.search(head[0]) else int(self.source.startswith("\ufeff"))
        if self._lined and (not self.source[:place].strip("\ufeff") or self.source[place:].startswith("\n")):
            place += bool(self.source[:place].strip("\ufeff"))
            return Edit(place, place, self._laid_out(lines, "", True))
        return Edit(
            place, place, self._inline(lines) + "\n" * self.source[place:].startswith("\n") * (not place)
        )

    def at_end(self, lines: Sequence[str]) -> Edit:
        """Jinja drops the line break that ends a template."""
        place = len(self.source.removesuffix("\n"))
        if self._lined and self.all[-1].end == place and self.all[-1].word != "=":
            return Edit(place, place, "\n" + self._laid_out(lines, "", True).removesuffix("\n"))
        return Edit(place, place, self._inline(lines))

    def around(self, first: Tag, last: Tag, opening: Sequence[str], closing: Sequence[str]) -> list[Edit]:
        """Put statements into a block of their own."""
        indent = self.indent(first.start)
        if indent is None or first.exposed or not self._lined or self.source[last.end :][:1] not in "\n":
            return [
                Edit(first.start, first.start, self._inline(opening)),
                Edit(last.end, last.end, self._inline(closing)),
            ]
        start, below = first.start - len(indent), self._laid_out(closing, indent + self._step, True)
        return [
            Edit(start, start, self._laid_out(opening, indent, True)),
            *self._shifted(first, last, deeper=True),
            Edit(last.end, last.end, "\n" + below.removesuffix("\n")),
        ]

    def removed(self, first: Tag, last: Tag) -> Edit:
        """With their lines, if they have those to themselves."""
        indent = self.indent(first.start)
        if indent is not None and not first.exposed and (rest := _LINE_END.match(self.source, last.end)):
            return Edit(first.start - len(indent), rest.end(), "")
        return Edit(first.start, last.end, "")

    def only(self, statement: Tag, kept: Tag) -> list[Edit]:
        """An `if` statement gives way to the body of one of its branches."""
        end, body = self.following(kept), list(self.inside(kept))
        shifted = self._shifted(body[0], self.last(body[-1]), deeper=False) if body else []
        return [self.removed(statement, kept), *shifted, self.removed(end, self.last(end))]

    def _shifted(self, first: Tag, last: Tag, *, deeper: bool) -> Iterator[Edit]:
        for tag in self.all[self.all.index(first) : self.all.index(last) + 1]:
            indent = self.indent(tag.start)
            if indent is None or tag.exposed or not self._step:
                continue
            if not deeper and indent.endswith(self._step):
                yield Edit(tag.start - len(self._step), tag.start, "")
            elif deeper and (indent or tag.word != "=" or self.source[tag.start + 2] == "-"):
                yield Edit(tag.start, tag.start, self._step)

    def _inline(self, lines: Sequence[str]) -> str:
        return "".join(_tag(line, "", "") for line in lines if not line.startswith("#"))

    def _laid_out(self, lines: Sequence[str], indent: str, next_strips: bool) -> str:
        """No white space of the layout may reach the prompt."""
        text = ""
        for number, line in enumerate(lines, 1):
            word = line.split()[0]
            if word in _MIDDLE or word.startswith("end"):
                indent = indent.removesuffix(self._step)
            last = number == len(lines)
            strips = not next_strips if last else word == "=" and not self._left
            text += (
                indent + _tag(line, "-" if word == "=" else self._left, "-" if strips else self._right) + "\n"
            )
            indent += self._step * (word in (*_OPENING, *_MIDDLE))
        return text


def _tag(line: str, left: str, right: str) -> str:
    word, _, rest = line.partition(" ")
    opening, inner, closing = {"=": ("{{", rest, "}}"), "#": ("{#", rest, "#}")}.get(word, ("{%", line, "%}"))
    return f"{opening}{left} {inner} {right}{closing}"


def _tags(syntax: Syntax) -> Iterator[Tag]:
    tokens, begun = syntax.tokens, 0
    for index, token in enumerate(tokens):
        if token.kind in ("block_begin", "variable_begin"):
            begun = index
        elif token.kind in ("block_end", "variable_end"):
            word = tokens[begun + 1].text if token.kind == "block_end" else "="
            exposed = begun > 0 and tokens[begun - 1].kind == "data" and bool(tokens[begun - 1].text)
            yield Tag(tokens[begun].start, token.start + len(token.text.rstrip()), word, exposed)
