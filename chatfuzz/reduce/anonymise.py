"""Put synthetic text and numbers in the place of whatever a reduced case still holds of a real request."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from chatfuzz.data.case import REASONING_FIELDS, Case, Json
from chatfuzz.data.situations import ROLES
from chatfuzz.reduce.texts import PLACEHOLDER
from chatfuzz.rendering.subject import Subject

Atom = str | int | float
WORD = re.compile(r"[^\W_]+")
SMALL = 100
"""Whole numbers below this tell nothing."""

_MOST_ATOMS = 60
_MOST_MARKS = 3
"""A run of more different punctuation marks than this may be a password."""

# The words of the request format and of JSON Schema.
_STRUCTURE = frozenset(
    {
        *ROLES,
        *REASONING_FIELDS,
        *("messages", "tools", "documents", "add_generation_prompt", "continue_final_message"),
        *("chat_template_kwargs", "role", "content", "name", "tool_calls", "tool_call_id", "id", "index"),
        *("type", "function", "arguments", "description", "parameters", "strict", "text", "title", "url"),
        *("image", "audio", "video", "image_url", "audio_url", "video_url", "input_image", "input_audio"),
        *("string", "integer", "number", "boolean", "array", "object", "null", "properties", "required"),
        *("items", "enum", "const", "default", "format", "nullable", "anyOf", "oneOf", "allOf", "$ref"),
        *("$defs", "additionalProperties", "minimum", "maximum", "pattern", "enable_thinking"),
    }
)
# One character for each Unicode category, or else for its major class.
_STAND_INS = {"Lu": "Ә", "Lo": "字", "L": "ә", "M": "\u0301", "N": "٠", "P": "…", "S": "€", "Z": "\u00a0"}
_STAND_INS |= {"Cc": "\x85", "Cf": "\u200d", "C": "\ue000"}


def _stand_in(character: str) -> str:
    if character.isascii():
        return "1" if character.isdigit() else "X" if character.isupper() else "x"
    category = unicodedata.category(character)
    if ord(character) > 0xFFFF:
        return "🙂" if category[0] == "S" else "𠀀"
    return _STAND_INS.get(category) or _STAND_INS[category[0]]


class Synthesiser:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject

    @cached_property
    def template_words(self) -> frozenset[str]:
        return frozenset(WORD.findall(" ".join([*self.subject.bundle.templates.values(), *self._markers])))

    @cached_property
    def _markers(self) -> list[str]:
        """What the model's own files supply. A plain word among them is dealt with as a word."""
        subject, analysis = self.subject, self.subject.analysis
        found = {*subject.reference.control_tokens.values(), *subject.bundle.special_tokens.values()}
        found |= {*subject.contract.switches, *subject.contract.tokens.markers}
        found |= analysis.searched | analysis.compared
        return sorted((text for text in found if text.strip() and not text.isalnum()), key=len, reverse=True)

    @cached_property
    def _piece(self) -> re.Pattern[str]:
        markers = "|".join(map(re.escape, self._markers)) or "(?!)"
        marks = rf"(?:(?!{markers})[!-/:-@\[-`{{-~])+"
        return re.compile(rf"(?P<marker>{markers})|(?P<marks>{marks})|[^\W_]+|[^\x00-\x7f]")

    def shaped(self, text: str, *, words: bool = False) -> str:
        """Text of the same length and classes of character. With `words`, those of the template stay."""

        def replace(match: re.Match[str]) -> str:
            piece = match[0]
            if match["marks"]:
                return piece if len(set(piece)) <= _MOST_MARKS else "." * len(piece)
            if match["marker"] or (words and piece in self.template_words):
                return piece
            return "".join(map(_stand_in, piece))

        return self._piece.sub(replace, text)

    def synthetic(self, case: Case, fails: Callable[[Case], bool], *, costly: bool = False) -> Case:
        """A case that holds nothing private. It fails too, unless only the private parts could make it."""
        atoms: dict[str, Atom] = {}
        request = _walk(case.to_dict(), lambda atom: atoms.setdefault(repr(atom), atom))
        options = {key: self._options(atom, n) for n, (key, atom) in enumerate(atoms.items(), 1)}
        options = {key: choices for key, choices in options.items() if choices}

        def with_(chosen: dict[str, Atom]) -> Case:
            return Case.from_dict(_walk(request, lambda atom: chosen.get(repr(atom), atom)))

        plain = with_({key: choices[0] for key, choices in options.items()})
        if not options or fails(plain):
            return plain
        chosen: dict[str, Atom] = {}
        for key, choices in options.items():
            tried = () if costly or len(options) > _MOST_ATOMS else dict.fromkeys(choices)
            chosen[key] = next((new for new in tried if fails(with_(chosen | {key: new}))), choices[1])
        return with_(chosen)

    def _options(self, atom: Atom, number: int) -> list[Atom]:
        """What may stand for a text or number: a placeholder, its shape, then what else is no secret."""
        if not isinstance(atom, str):
            if atom in (0, 1):
                return []
            digits, e, exponent = repr(atom).partition("e")
            alike = type(atom)(re.sub(r"\d", "1", digits) + e + exponent)
            small = (abs(atom) < SMALL and atom * 2 % 1 == 0) or atom in self.subject.analysis.numbers
            return [type(atom)(1), alike, *([atom] if small else [])]
        if not atom or atom in _STRUCTURE or _is_placeholder(atom) or (shape := self.shaped(atom)) == atom:
            return []
        # One letter, with any accents, stands for its class. Two may be a name.
        own = [a for a, b in zip(atom, shape, strict=True) if a != b]
        single = len({a for a in own if not unicodedata.combining(a)}) <= 1 and len(own) <= _MOST_MARKS
        single = single and sum(a.isalnum() for a in own) <= 1
        return [f"X{number}", shape, self.shaped(atom, words=True), *([atom] if single else [])]


def _is_placeholder(text: str) -> bool:
    """Only as the reducer numbers them: a real `A380` has the form of one."""
    return bool(PLACEHOLDER.fullmatch(text)) and all(int(n) < SMALL for n in re.findall(r"\d+", text))


def _walk(node: Json, visit: Callable[[Atom], Atom], key: str = "") -> Json:
    """Every key, text and number of a request, whether or not chatfuzz knows what it means."""
    if isinstance(node, list):
        return [_walk(item, visit) for item in node]
    if isinstance(node, dict):
        members: dict[str, Json] = {}
        for name, value in node.items():
            new = str(visit(name))
            while new in members:  # Two keys may have one shape.
                new += "x"
            members[new] = _walk(value, visit, name)
        return members
    if key == "arguments" and isinstance(node, str):
        with suppress(ValueError, RecursionError):
            written = json.dumps(_walk(json.loads(node), visit), ensure_ascii=node.isascii(), allow_nan=False)
            return node if written.replace(" ", "") == "".join(node.split()) else written
    return node if node is None or isinstance(node, bool) else visit(node)
