"""Judge a real prompt against its twin: it must be the twin's, with each marker replaced by its text.

Where a marker stands decides how its text may be written. Text that is written otherwise is damaged, and the
damage is named after the change that explains it. Where the template's own text differs, it is reframed.
"""

from __future__ import annotations

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, cast

from markupsafe import escape

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, Field
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.located import Anchor, Located

_JSON_BEFORE = re.compile(r'(?:"\s*:\s*|[\[{]\s*|",\s*)"\Z')
_JSON_VALUE = re.compile(r'"\s*:\s*"\Z')
_FILLER = re.compile(r"[\s/#*]|\\n")
_SPOKEN = MESSAGE_KINDS | {"reasoning"}


def _in_json(text: str, ensure_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]


_ENCODINGS: dict[str, Callable[[str], list[str]]] = {
    "lost": lambda text: [""],
    "unescaped": lambda text: [text],
    "escaped": lambda text: [_in_json(text)],
    "ascii_escaped": lambda text: [_in_json(text, True), _in_json(_in_json(text, True))],
    "escaped_twice": lambda text: [_in_json(_in_json(text))],
    "python_repr": lambda text: [repr(text)[1:-1]],
    "html_escaped": lambda text: [escape(text), escape(_in_json(text)), html.escape(text, quote=False)],
}
"""What templates do to text, each under the name that it has where it is not called for."""


class Damage(NamedTuple):
    field: Field
    kind: str
    char: int
    """Where it begins in the real prompt."""
    shown: str
    """What stands there."""
    wanted: str


class Reframing(NamedTuple):
    """The text has changed what the template writes around it."""

    char: int
    field: Field | None = None
    """A field that it thereby shows too seldom or too often."""
    surplus: int = 0


@dataclass
class Alignment:
    damage: list[Damage] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """Where each anchor's text begins in the real prompt, as far as the two prompts could be followed."""
    reframing: Reframing | None = None
    edges: list[tuple[int, str, str]] = field(default_factory=list)
    """For anchors whose text has white space at an edge: what is left of it at the start and at the end."""


def align(text: str, located: Located, fields: list[Field], contract: Contract) -> Alignment:
    result = Alignment()
    glue, quotes = _frame(located)
    if not text.startswith(glue[0]):
        return _reframed(result, text, located, fields, shared_length(text, glue[0]))
    position = len(glue[0])
    for index, anchor in enumerate(located.anchors):
        source, after, quote = fields[anchor.number], glue[index + 1], quotes[index]
        value, last = source.text, index + 1 == len(quotes)
        result.starts.append(position)
        plain = quote != "'" and (value.isalnum() or not quote) and value == value.strip()
        if plain and _stands(text, position, value + after, last):  # Nearly every field, so it comes first.
            position += len(value) + len(after)
            continue
        spellings = _spellings(source, quote, located.glue[index], after, contract)
        wanted = (first := next(spellings))[0]
        found = next(
            (s for s in chain([first], spellings) if _stands(text, position, s[0] + after, last)), None
        )
        if found is None:
            end = _laid_out(source, text, position, after) or _resume(text, position, wanted, after, last)
            whole = text.startswith(wanted, position) or (
                source.message >= 0 and wanted in text[position:end]
            )
            if end < 0 or (whole and source.kind != "call_id"):
                agreed = shared_length(text[position : position + len(wanted + after)], wanted + after)
                return _reframed(result, text, located, fields, position + agreed)
            found = (
                text[position:end],
                text[position:end],
                _change(source, text[position:end], wanted, contract),
            )
        shown, kept, damage = found
        if damage and not _derived(located, anchor):
            result.damage.append(
                Damage(source, damage, position, kept if damage == "trimmed" else shown, wanted)
            )
        elif value != value.strip():
            result.edges.append((index, kept[: len(kept) - len(kept.lstrip())], kept[len(kept.rstrip()) :]))
        position += len(shown) + len(after)
    return result


def _stands(text: str, position: int, piece: str, last: bool) -> bool:
    return text.startswith(piece, position) and (not last or position + len(piece) == len(text))


def _derived(located: Located, anchor: Anchor) -> bool:
    """A name that is shown as it is may be shown again in another letter case, as the name of its type."""
    spellings = {located.text[a.start : a.end] for a in located.shown[anchor.number]}
    return len(spellings) > 1 and not located.text[anchor.start : anchor.end].islower()


def _frame(located: Located) -> tuple[list[str], list[str]]:
    """The glue, and each anchor's quotes. Python chooses its quotes by the text, so those are not glue."""
    if "frame" not in located.memo:
        glue = list(located.glue)
        quotes = [
            next((q for q in ('\\"', '"', "'") if before.endswith(q) and after.startswith(q)), "")
            for before, after in pairwise(glue)
        ]
        for index, quote in enumerate(quotes):
            if quote == "'":
                glue[index], glue[index + 1] = glue[index][:-1], glue[index + 1][1:]
        located.memo["frame"] = glue, quotes
    return cast(tuple[list[str], list[str]], located.memo["frame"])


def _resume(text: str, position: int, wanted: str, glue: str, last: bool) -> int:
    """Where the template's own text goes on after a damaged field, or -1."""
    if last:
        return len(text) - len(glue) if text.endswith(glue) and len(text) - len(glue) >= position else -1
    for _ in range(wanted.count(glue) if glue else 0):
        if (found := text.find(glue, position)) >= 0 and text.count(glue, found) > 1:
            position = found + len(glue)
    return text.find(glue, position) if glue else -1


def _called_for(source: Field, quote: str, before: str, contract: Contract) -> tuple[str, ...]:
    """The encodings that are sound at this place, the expected one first."""
    raw, in_json, in_python = "unescaped", "escaped", "python_repr"
    if source.kind in _SPOKEN:
        declared = source.kind in contract.content.json_quoted
        # Where a whole list of parts is printed, that is one fault, whatever the text holds.
        if quote == "'" and (declared or before.endswith("'text': '")):
            return (in_python,)
        if declared or (quote == '"' and _JSON_VALUE.search(before[-40:])):
            return (in_json,) if quote else (in_json, raw)
        return (raw,)
    if quote == '\\"':
        return ("escaped_twice",)
    if source.kind not in CALL_KINDS:
        return (in_json,) if quote == '"' and _JSON_BEFORE.search(before[-40:]) else (raw, in_json, in_python)
    if quote:
        return (in_json,) if quote == '"' else (in_python, in_json)
    element = source.kind == "argument" and not source.depth and contract.tools.syntax == "xml"
    return (raw,) if element else (raw, in_json)


def _spellings(
    source: Field, quote: str, before: str, after: str, contract: Contract
) -> Iterator[tuple[str, str, str]]:
    """Ways in which a field may be shown, the sound ones first: the text, what it keeps, and the damage."""
    value, edge = source.text, "'" if quote == "'" else ""
    starts = (value, value.lstrip("\n"), value.lstrip())
    cuts = dict.fromkeys(cut for start in starts for cut in (start, start.rstrip("\n"), start.rstrip()))
    versions = sorted(((cut, _trimming(source, cut, contract)) for cut in cuts), key=lambda v: bool(v[1]))
    for name in _called_for(source, quote, before, contract):
        for kept, damage in versions:
            in_python = edge and name == "python_repr"
            yield repr(kept) if in_python else edge + _ENCODINGS[name](kept)[0] + edge, kept, damage
    if source.kind == "argument" and not quote:
        yield f"<![CDATA[{value}]]>", value, ""
    if source.kind.endswith("description") and value.endswith(".") and after.startswith("."):
        yield value[:-1], value, ""  # The template adds a full stop only where there is none.
    for kept, _ in versions:
        for name, encode in _ENCODINGS.items():
            yield from ((f"{edge}{shown}{edge}", kept, name) for shown in encode(kept))


def trimmed_edges(value: str, kept: str) -> list[str]:
    strips = (("start", str.lstrip), ("end", str.rstrip))
    return [edge for edge, strip in strips if len(kept) - len(strip(kept)) < len(value) - len(strip(value))]


def _trimming(source: Field, kept: str, contract: Contract) -> str:
    """The damage, if any, in keeping this much of a text's white space."""
    if source.kind.endswith("description"):
        return "laid_out" if contract.tools.exact_descriptions and kept != source.text else ""
    allowed = contract.content.trim.get(source.kind)  # type: ignore[call-overload]
    undeclared = any(allowed not in ("both", edge) for edge in trimmed_edges(source.text, kept))
    return "trimmed" if undeclared and source.kind in _SPOKEN | {"argument"} else ""


def _change(source: Field, shown: str, wanted: str, contract: Contract) -> str:
    """Names damage that no encoding explains."""
    if source.kind == "call_id":
        return ""  # Templates cut ids to their own length, or number them afresh.
    if shown.strip() == source.text.strip() or _laid_out(source, f"{shown}\0", 0, "\0") == len(shown):
        return _trimming(source, shown, contract)
    if not shown.strip():
        return "lost"
    if html.unescape(shown) in (wanted, source.text) or re.search(r"\\u00(3c|3e|26|27)", shown):
        return "html_escaped"
    if wanted.startswith(shown) or wanted.endswith(shown):
        return "truncated"
    normalised = any(unicodedata.normalize(form, wanted) == shown for form in ("NFC", "NFD", "NFKC"))
    return "normalised" if normalised else "altered"


def _laid_out(source: Field, text: str, position: int, glue: str) -> int | None:
    """Where a description ends, if it is indented, reflowed, or has a comment sign before each line."""
    if not source.kind.endswith("description"):
        return None
    for number, word in enumerate([*source.text.split(), glue]):
        # Words stay apart, but the first needs nothing before it, and nor does the template's own text.
        apart = number == 0 or word is glue
        while not (apart and text.startswith(word, position)):
            if not (filler := _FILLER.match(text, position)):
                return None
            position, apart = filler.end(), True
        position += len(word)
    return position - len(glue)


def _reframed(result: Alignment, text: str, located: Located, fields: list[Field], char: int) -> Alignment:
    """From here on, fields can only be searched for. What looked like damage before may be this as well."""
    guesses = [damage for damage in result.damage if damage.kind in ("altered", "lost", "truncated")]
    result.damage = [damage for damage in result.damage if damage not in guesses]
    char = guesses[0].char if guesses else char
    sources = [fields[anchor.number] for anchor in located.anchors]
    shown = [
        next((s for s in (core, _in_json(core), repr(core)[1:-1]) if s in text), "")
        for core in (source.text.strip() for source in sources)
    ]
    expected = "".join(chain.from_iterable(zip(located.glue, [*shown, ""], strict=True)))
    if all(shown) and "".join(expected.split()) == "".join(text.split()):
        return result
    result.reframing = Reframing(char)
    for source, found in list(zip(sources, shown, strict=True))[:200]:
        if source.kind != "call_id" and source.text.strip() and len(found) != 1:
            surplus = text.count(found) - expected.count(found) if found else -1
            if surplus:
                result.reframing = Reframing(char, source, surplus)
                if surplus < 0:
                    break
    return result
