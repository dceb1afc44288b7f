"""Read a call's arguments back from a twin's prompt, with their types.

In a twin every key and string is a marker, so no text can confuse the readers; alignment judges the text.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from dataclasses import dataclass, field

from chatfuzz.contracts.schema import Syntax
from chatfuzz.data.case import Json, arguments_of, calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.rendering.located import Anchor, Located
from chatfuzz.rendering.twin import MARKER, marker

_KEY = r"zq\d{5,}xz"
_QUOTE = r"""<[^<>\s]*>|\\?["'`]"""
_STRING = re.compile(rf"\s*(?P<quote>{_QUOTE})(?P<text>[^\s<>\"'`\\]*)(?P=quote)|\s*(?P<bare>{_KEY})")
_SCALAR = re.compile(r"\s*(-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null|True|False|None)")
_DELIMITER = re.compile(r"[\s,;|<)\]}]|\[/?[A-Z]|\\n|\Z")
_ENCODED = re.compile(r'\s*("[\[{](?:[^"\\]|\\.)*"|"\\"(?:[^"\\]|\\.)*")')
_PUNCTUATION = re.compile(r"\s*([\[\]{},:=])")
_OPENING = re.compile(r'\{\s*"\w+"\s*:\s*"\Z')
_CONSTANTS = {"True": True, "False": False, "None": None}
_XML_VALUE = re.compile(r"\s*(?:<!\[CDATA\[(?P<data>.*?)\]\]>|(?P<plain>[^<]*))\s*<", re.DOTALL)


class Unreadable(Exception):
    """The text is not in the syntax that it began in."""


@dataclass
class Reading:
    syntax: Syntax
    value: Json = None
    """The arguments as read, or None where the syntax is unknown."""
    spellings: set[Damage] = field(default_factory=set)
    """`python_repr`, `escaped_twice` or `malformed`, where the text is so."""
    keys: tuple[str, ...] = ()
    """The arguments that are shown whole, and so could be read."""
    overrun: str = ""
    """A value, with what follows it where its delimiter should."""


def read_arguments(text: str, keys: dict[str, int]) -> Reading:
    """Read the arguments whose top-level keys begin at these positions of `text`."""
    first = min(keys, key=keys.__getitem__)
    start, end = keys[first], keys[first] + len(first)
    before, after = text[max(0, start - 80) : start], text[end : end + 80]
    opening = re.search(r"""\{\s*(\\?["'])\Z""", before)
    if opening and re.match(rf"{re.escape(opening[1])}\s*:", after):
        return _object(text, start - len(opening[0]), opening[1])
    if re.match(r"\s*=", after):
        return _pairs("python", text, keys)
    if re.match(r"\s*:", after):
        return _pairs("key_value", text, keys)
    if re.search(r"<[^<>]*>?\s*\Z", before) and re.match(r"""["']?[^<>]*(>|</)""", after):
        return _xml(text, keys)
    return Reading("unknown")


def _object(text: str, start: int, quote: str) -> Reading:
    if quote == '"':
        try:
            return Reading("json", json.JSONDecoder().raw_decode(text, start)[0])
        except ValueError:
            pass
    reading = Reading("json", spellings={Damage.ESCAPED_TWICE} if quote.startswith("\\") else set())
    try:
        reading.value = _Values(text, start, reading.spellings).value()
    except Unreadable:
        reading.spellings.add(Damage.MALFORMED)
    reading.spellings = reading.spellings or {Damage.MALFORMED}
    return reading


def _pairs(syntax: Syntax, text: str, keys: dict[str, int]) -> Reading:
    reading = Reading(syntax, {})
    for key, start in keys.items():
        values = _Values(text, start + len(key), reading.spellings)
        try:
            values.punctuation("=:")
            begin = values.position
            reading.value[key] = values.value()
        except Unreadable:
            return Reading("unknown")
        if not _DELIMITER.match(text, values.position):
            reading.overrun = text[begin : values.position + 1].strip()
    if syntax == "python":
        reading.spellings.discard(Damage.PYTHON_REPR)
    return reading


def _xml(text: str, keys: dict[str, int]) -> Reading:
    reading = Reading("xml", {})
    for key, start in keys.items():
        position = start + len(key)
        closing = re.compile(r"\s*</[^<>]*>\s*<[^<>]*>").match(text, position)
        head = closing or re.compile(r"""[^<>]*>""").match(text, position)
        body = head and _XML_VALUE.match(text, head.end())
        if not body:
            return Reading("unknown")
        content = (body["plain"] if body["data"] is None else body["data"]).strip()
        if not content and not text.startswith("</", body.end() - 1):
            return Reading("unknown")  # The value is itself markup.
        values = _Values(content, 0, reading.spellings)
        try:
            reading.value[key] = values.value() if content else ""
        except Unreadable:
            return Reading("unknown")
        if values.position < len(content):
            reading.overrun = content
    return reading


class _Values:
    """A reader for JSON and its relatives: Python literals, bare keys, and a tag for a quotation mark."""

    def __init__(self, text: str, position: int, spellings: set[Damage]) -> None:
        self.text = text
        self.position = position
        self.spellings = spellings

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def punctuation(self, allowed: str) -> str:
        match = self.take(_PUNCTUATION)
        if not match or match[1] not in allowed:
            raise Unreadable
        return match[1]

    def ends(self, closer: str) -> bool:
        match = _PUNCTUATION.match(self.text, self.position)
        return bool(match and match[1] == closer and self.take(_PUNCTUATION))

    def value(self) -> Json:
        if match := self.take(_ENCODED):  # No string of a twin begins with a bracket or a quote.
            self.spellings.add(Damage.ESCAPED_TWICE)
            return match[1]
        if match := self.take(_STRING):
            if match["quote"] == "'":
                self.spellings.add(Damage.PYTHON_REPR)
            return match["bare"] or match["text"]
        if match := self.take(_SCALAR):
            if match[1] in _CONSTANTS:
                self.spellings.add(Damage.PYTHON_REPR)
                return _CONSTANTS[match[1]]
            try:
                return json.loads(match[1])
            except ValueError:
                raise Unreadable from None
        closer = "]" if self.punctuation("[{") == "[" else "}"
        items: list[Json] = []
        while not self.ends(closer):
            if items:
                self.punctuation(",")
            items.append(self.value() if closer == "]" else self.member())
        return items if closer == "]" else dict(items)

    def member(self) -> tuple[str, Json]:
        key = self.value()
        if not isinstance(key, str):
            raise Unreadable
        self.punctuation(":=")
        return key, self.value()


def read_call(located: Located, index: int, group: int) -> tuple[Reading, int, int] | None:
    """Those of a call's arguments that are shown whole and once, and the stretch of the prompt with them."""
    given = arguments_of(calls_of(located.case.messages[index])[group])
    if not isinstance(given, dict) or not all(map(MARKER.fullmatch, given)):
        return None
    keys, starts = [], {}
    for key, value in given.items():
        anchors = [located.shown.get(int(number), []) for number in MARKER.findall(json.dumps({key: value}))]
        if all(len(shown) == 1 for shown in anchors):
            keys.append(key)
            starts.update({marker(shown[0].number): shown[0].start for shown in anchors})
    if not keys:
        return None
    last = max(starts.values())
    following = bisect_right(located.anchors, last, key=lambda anchor: anchor.start)
    end = located.anchors[following].start if following < len(located.anchors) else len(located.text)
    reading = read_arguments(located.text, {key: starts[key] for key in keys})
    reading.keys = tuple(keys)
    return reading, min(starts.values()), end


def call_is_json(located: Located, index: int, group: int) -> bool:
    """False only for a call that opens a JSON object with its name or id, and then breaks it."""
    head = located.call_heads.get((index, group))
    opening = head and _OPENING.search(located.text, max(0, head.start - 60), head.start)
    try:
        return not opening or bool(json.JSONDecoder().raw_decode(located.text, opening.start()))
    except ValueError:
        return False


def is_malformed(located: Located, anchor: Anchor) -> bool:
    """Whether a field belongs to a call whose JSON is broken."""
    found = anchor.kind in CALL_KINDS and read_call(located, anchor.message, anchor.group)
    if not found or found[0].syntax != "json":
        return False
    return Damage.MALFORMED in found[0].spellings or not call_is_json(located, anchor.message, anchor.group)
