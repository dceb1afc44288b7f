"""How a field's text may be written at a place in the prompt, and what each other way is called."""

from __future__ import annotations

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from markupsafe import escape

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, Field

_JSON_BEFORE = re.compile(r'(?:"\s*:\s*|[\[{]\s*|",\s*)"\Z')
_JSON_VALUE = re.compile(r'"\s*:\s*"\Z')
_FILLER = re.compile(r"[\s/#*]|\\n")
_SPOKEN = MESSAGE_KINDS | {"reasoning"}


def in_json(text: str, ensure_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]


_ENCODINGS: dict[Damage, Callable[[str], list[str]]] = {
    Damage.LOST: lambda text: [""],
    Damage.UNESCAPED: lambda text: [text],
    Damage.ESCAPED: lambda text: [in_json(text)],
    Damage.ASCII_ESCAPED: lambda text: [in_json(text, True), in_json(in_json(text, True))],
    Damage.ESCAPED_TWICE: lambda text: [in_json(in_json(text))],
    Damage.PYTHON_REPR: lambda text: [repr(text)[1:-1]],
    Damage.HTML_ESCAPED: lambda text: [escape(text), escape(in_json(text)), html.escape(text, quote=False)],
}
"""What templates do to text, each under the name that it has where it is not called for."""


class Spelling(NamedTuple):
    shown: str
    kept: str
    """As much of the text as it stands for."""
    damage: Damage | None = None


def _called_for(source: Field, quote: str, before: str, contract: Contract) -> tuple[Damage, ...]:
    """The encodings that are sound at this place, the expected one first."""
    raw, as_json, as_python = Damage.UNESCAPED, Damage.ESCAPED, Damage.PYTHON_REPR
    if source.kind in _SPOKEN:
        declared = source.kind in contract.content.json_quoted
        # Where a whole list of parts is printed, that is one fault, whatever the text holds.
        if quote == "'" and (declared or before.endswith("'text': '")):
            return (as_python,)
        if declared or (quote == '"' and _JSON_VALUE.search(before[-40:])):
            return (as_json,) if quote else (as_json, raw)
        return (raw,)
    if quote == '\\"':
        return (Damage.ESCAPED_TWICE,)
    if source.kind not in CALL_KINDS:
        return (as_json,) if quote == '"' and _JSON_BEFORE.search(before[-40:]) else (raw, as_json, as_python)
    if quote:
        return (as_json,) if quote == '"' else (as_python,)
    return (
        (raw,) if source.kind == "argument" else (raw, as_json)
    )  # Outside quotes, nothing undoes an escape.


def _literals(text: str, quote: str) -> list[str]:
    """Other ways to write a Python string between these quotes: with JSON's escapes, or with the fewest."""
    fewest = text.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    escaped = [fewest, fewest.replace("\t", "\\t"), *([in_json(text)] if quote == "'" else [])]
    return [each.replace(quote, f"\\{quote}") for each in escaped]


def spellings_of(
    source: Field, quote: str, before: str, after: str, contract: Contract
) -> Iterator[Spelling]:
    """Ways in which a field may be shown, the sound ones first. Python's single quotes are part of them."""
    value, edge = source.text, "'" if quote == "'" else ""
    starts = (value, value.lstrip("\n"), value.lstrip())
    cuts = dict.fromkeys(cut for start in starts for cut in (start, start.rstrip("\n"), start.rstrip()))
    versions = sorted(((cut, _trimming(source, cut, contract)) for cut in cuts), key=lambda v: bool(v[1]))
    for name in _called_for(source, quote, before, contract):
        for kept, damage in versions:
            shown = (
                repr(kept) if edge and name == Damage.PYTHON_REPR else edge + _ENCODINGS[name](kept)[0] + edge
            )
            yield Spelling(shown, kept, damage)
    if source.kind in CALL_KINDS and (edge or (quote == '"' and contract.tools.syntax == "python")):
        yield from (Spelling(edge + shown + edge, value) for shown in _literals(value, quote))
    if source.kind == "argument" and not quote:
        yield Spelling(f"<![CDATA[{value}]]>", value)
    if source.kind.endswith("description") and value.endswith(".") and after.startswith("."):
        yield Spelling(value[:-1], value)  # The template adds a full stop only where there is none.
    for kept, _ in versions:
        if edge and "'" in kept:  # JSON's escapes leave this quote as it is.
            yield Spelling(edge + in_json(kept) + edge, kept, Damage.UNESCAPED)
        for name, encode in _ENCODINGS.items():
            yield from (Spelling(f"{edge}{shown}{edge}", kept, name) for shown in encode(kept))


def trimmed_edges(value: str, kept: str) -> list[str]:
    strips = (("start", str.lstrip), ("end", str.rstrip))
    return [edge for edge, strip in strips if len(kept) - len(strip(kept)) < len(value) - len(strip(value))]


def _trimming(source: Field, kept: str, contract: Contract) -> Damage | None:
    """The damage, if any, in keeping this much of a text's white space."""
    if source.kind.endswith("description"):
        return Damage.LAID_OUT if contract.tools.exact_descriptions and kept != source.text else None
    allowed = contract.content.trim.get(source.kind)  # type: ignore[call-overload]
    undeclared = any(allowed not in ("both", edge) for edge in trimmed_edges(source.text, kept))
    return Damage.TRIMMED if undeclared and source.kind in _SPOKEN | {"argument"} else None


def change_in(source: Field, shown: str, wanted: str, contract: Contract) -> Damage | None:
    """Names damage that no encoding explains."""
    if source.kind == "call_id":
        return None  # Templates cut ids to their own length, or number them afresh.
    if shown.strip() == source.text.strip() or laid_out(source, f"{shown}\0", 0, "\0") == len(shown):
        return _trimming(source, shown, contract)
    if not shown.strip():
        return Damage.LOST
    if html.unescape(shown) in (wanted, source.text) or re.search(r"\\u00(3c|3e|26|27)", shown):
        return Damage.HTML_ESCAPED
    if wanted.startswith(shown) or wanted.endswith(shown):
        return Damage.TRUNCATED
    normalised = any(unicodedata.normalize(form, wanted) == shown for form in ("NFC", "NFD", "NFKC"))
    return Damage.NORMALISED if normalised else Damage.ALTERED


def laid_out(source: Field, text: str, position: int, glue: str) -> int | None:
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
