"""Follow the markers and brackets that come in pairs through the tool parts of a twin's prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS, SCHEMA_KINDS
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.twin import MARKER

_TAG = re.compile(r"<[^<>\s][^<>\n]{0,160}>|\[/?[A-Z][A-Z_]{2,30}\]|\[\|[^\[\]\s]{1,30}\|\]|[][{}()]|```")
_ELEMENT = re.compile(r"<(/?)([^\s<>=/|]+)([ =][^<>]*)?>")
_PROSE = re.compile(r"\b[^\W\d_]+,? [^\W\d_]+,? [^\W\d_]+.*")
_BRACKETS = {bracket: pair for pair in ("{}", "[]", "()") for bracket in pair}
_FENCE = "```"
_OPENING = frozenset({"begin", "start", "open", "prefix"})
_CLOSING = frozenset({"end", "close", "suffix"})
_REGIONS = dict.fromkeys(CALL_KINDS | {"result"}, "calls") | dict.fromkeys(SCHEMA_KINDS, "schemas")


class Tag(NamedTuple):
    name: tuple[str, ...]
    """What the two ends of a block have in common: their punctuation, then their words."""
    closes: bool
    paired: bool
    """Its spelling alone says that there is another end."""


class Imbalance(NamedTuple):
    anchor: Anchor
    """A field of the schema, call or result that it concerns."""
    damage: Damage
    marker: str
    char: int


@lru_cache(maxsize=4096)
def _tag(marker: str) -> Tag | None:
    if marker in _BRACKETS or marker == _FENCE:
        return Tag((_BRACKETS.get(marker, marker),), marker in "}])", True)
    element = _ELEMENT.fullmatch(marker)
    bare = f"<{element[2]}>" if element else marker
    words = re.findall(r"[^\W_]+", bare.lower())
    own = [word for word in words if word not in _OPENING | _CLOSING | {"of"}]
    if not own or marker.endswith("/>"):
        return None
    bars = marker[1] == "|", marker[-2] == "|"
    closes = "/" in marker[:3] or not _CLOSING.isdisjoint(words) or bars == (False, True)
    # An element with an attribute, or one that is named after tools, is markup and no lone token.
    markup = element and (
        element[3] or MARKER.search(marker) or ({"tool", "tools", "arg"} & {*own} and "sep" not in own)
    )
    paired = bool(markup) or bars == (True, False) or not _OPENING.isdisjoint(words)
    return Tag(("".join(sorted(set(re.sub(r"[\w/]", "", bare)))), *own), closes, paired)


def _tags_in(text: str) -> set[Tag]:
    return {tag for marker in _TAG.findall(text) if (tag := _tag(marker))}


def _without_prose(text: str, start: int, anchors: tuple[Anchor, ...], end: int) -> Iterator[re.Match[str]]:
    """The markers around schemas. The instructions before and after them name markers freely."""
    clipped = max((line.end() for line in _PROSE.finditer(text, start, anchors[0].start)), default=start)
    following = _PROSE.search(text, anchors[-1].end, end)
    named = {tag.name for tag in _tags_in(text[start:clipped]) if not tag.closes}
    for match in _TAG.finditer(text, clipped, following.start() if following else end):
        tag = _tag(match[0]) if len(match[0]) > len(_FENCE) and not MARKER.search(match[0]) else None
        if (
            tag
            and not tag.closes
            and _PROSE.search(text, text.rfind("\n", 0, match.start()) + 1, match.start())
        ):
            named.add(tag.name)
        elif tag and not tag.closes:
            named.discard(tag.name)
        if tag and tag.name not in named:
            yield match


class Blocks:
    """A format's paired markers. Those of its `ordinary` turns are judged elsewhere."""

    def __init__(self, ordinary: str, known: str) -> None:
        """`known` holds every marker that the model has."""
        self.ends = {(tag.name, tag.closes) for tag in _tags_in(known)}
        self.ignored = {tag.name for tag in _tags_in(ordinary)}
        # Where a header says "begin" and nothing says "end", the word promises no other end.
        self.lone = {t.name[0] for t in _tags_in(ordinary) if t.paired and (t.name, True) not in self.ends}

    def imbalances(self, located: Located) -> Iterator[Imbalance]:
        """The blocks of schemas, calls and results that are not opened and closed once."""
        for region, run in groupby(enumerate(located.anchors), lambda pair: _REGIONS.get(pair[1].kind)):
            if region:
                places, anchors = zip(*run, strict=True)
                start = anchors[0].start - len(located.glue[places[0]])
                end = anchors[-1].end + len(located.glue[places[-1] + 1])
                matches = _TAG.finditer(located.text, start, end)
                if region == "schemas":
                    matches = _without_prose(located.text, start, anchors, end)
                yield from self._unbalanced(matches, anchors)

    def _unbalanced(
        self, matches: Iterator[re.Match[str]], anchors: tuple[Anchor, ...]
    ) -> Iterator[Imbalance]:
        waiting: dict[tuple[str, ...], list[tuple[Tag, re.Match[str]]]] = {}
        for match in matches:
            tag = _tag(match[0])
            if tag is None or tag.name in self.ignored:
                continue
            opened = waiting.setdefault(tag.name, [])
            if not (tag.closes or (match[0] == _FENCE and opened)):
                # A marker whose name extends that of the open block only divides it.
                divides = waiting.get(tag.name[:-1]) and (tag.name, True) not in self.ends
                opened += [] if divides else [(tag, match)]
            elif opened:
                opened.pop()
            elif earlier := [anchor for anchor in anchors if anchor.start < match.start()]:
                if match.string[: match.start()].rstrip().endswith(match[0]):
                    yield Imbalance(earlier[-1], Damage.CLOSED_TWICE, match[0], match.start())
                elif (tag.name, False) in self.ends or len(tag.name) == 1 or "/" in match[0]:
                    yield Imbalance(earlier[-1], Damage.UNOPENED, match[0], match.start())
        for tag, match in (entry for opened in waiting.values() for entry in opened):
            inside = next((anchor for anchor in anchors if anchor.start > match.start()), None)
            if inside and ((tag.paired and tag.name[0] not in self.lone) or (tag.name, True) in self.ends):
                twice = match.string[match.end() :].lstrip().startswith(match[0])
                yield Imbalance(
                    inside, Damage.OPENED_TWICE if twice else Damage.UNCLOSED, match[0], match.start()
                )
