"""Judge a real prompt against its twin: it must be the twin's, with each marker replaced by its text."""

from __future__ import annotations

import html
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, cast

from markupsafe import escape

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, Field
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.located import Anchor, Located

_JSON_BEFORE = re.compile(r'(?:"\s*:\s*|[\[{]\s*|",\s*)"\Z')
_FILLER = re.compile(r"[\s/#*]|\\n")
_JSON_VALUE = re.compile(r'"\s*:\s*"\Z')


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
    anchors = located.anchors
    if not text.startswith(glue[0]):
        return _reframed(result, text, located, fields, shared_length(text, glue[0]))
    position = len(glue[0])
    for index, anchor in enumerate(anchors):
        source = fields[anchor.number]
        value, after, quote = source.text, glue[index + 1], quotes[index]
        last = index == len(anchors) - 1
        result.starts.append(position)
        as_it_is = quote != "'" and (value.isalnum() or not quote) and not _has_edges(value)
        if (
            as_it_is
            and text.startswith(value, position)
            and _follows(text, position + len(value), after, last)
        ):
            position += len(value) + len(after)
            continue
        stop = source.kind.endswith("description") and value.endswith(".") and after.startswith(".")
        if stop and text.startswith(value[:-1] + after, position):
            position += len(value) - 1 + len(after)  # The template adds a full stop only where there is none.
            continue
        styles = _styles(source, quote, located.glue[index], contract)
        spellings = _spellings(source, styles, quote, contract)
        wanted = next(spellings)
        for match in chain([wanted], spellings):
            if text.startswith(match[0], position) and _follows(text, position + len(match[0]), after, last):
                shown, kept, verdict = match
                break
        else:
            end = _laid_out(source, text, position, after) or _resume(text, position, wanted[0], after, last)
            added = wanted[0] in text[position:end] and source.kind != "call_id" and source.message >= 0
            if end < 0 or added or (text.startswith(wanted[0], position) and source.kind != "call_id"):
                expected = wanted[0] + after
                agreed = shared_length(text[position : position + len(expected)], expected)
                return _reframed(result, text, located, fields, position + agreed)
            shown = kept = text[position:end]
            verdict = _verdict(source, shown, wanted[0], contract)
        if verdict and not _derived(located, anchor):
            result.damage.append(
                Damage(source, verdict, position, kept if verdict == "trimmed" else shown, wanted[0])
            )
        elif _has_edges(value):
            result.edges.append((index, kept[: len(kept) - len(kept.lstrip())], kept[len(kept.rstrip()) :]))
        position += len(shown) + len(after)
    return result


def _derived(located: Located, anchor: Anchor) -> bool:
    """A name that is shown as it is may be shown again in another letter case, as the name of its type."""
    spellings = {located.text[a.start : a.end] for a in located.shown[anchor.number]}
    return len(spellings) > 1 and not located.text[anchor.start : anchor.end].islower()


def _has_edges(text: str) -> bool:
    return text[0].isspace() or text[-1].isspace()


def _frame(located: Located) -> tuple[list[str], list[str]]:
    """The glue, and each anchor's quotes. Python chooses its quotes by the text, so those are not glue."""
    if "frame" not in located.memo:
        glue = list(located.glue)
        quotes = [_quote(before, after) for before, after in pairwise(glue)]
        for index, quote in enumerate(quotes):
            if quote == "'":
                glue[index], glue[index + 1] = glue[index][:-1], glue[index + 1][1:]
        located.memo["frame"] = glue, quotes
    return cast(tuple[list[str], list[str]], located.memo["frame"])


def _follows(text: str, position: int, glue: str, last: bool) -> bool:
    return text.startswith(glue, position) and (not last or position + len(glue) == len(text))


def _resume(text: str, position: int, wanted: str, glue: str, last: bool) -> int:
    """Where the template's own text goes on after a damaged field, or -1."""
    if last:
        return len(text) - len(glue) if text.endswith(glue) and len(text) - len(glue) >= position else -1
    for _ in range(wanted.count(glue) if glue else 0):
        if (found := text.find(glue, position)) >= 0 and text.count(glue, found) > 1:
            position = found + len(glue)
    return text.find(glue, position) if glue else -1


def _quote(before: str, after: str) -> str:
    if before.endswith('\\"') and after.startswith('\\"'):
        return '\\"'
    return before[-1] if before and before[-1] in "\"'" and after.startswith(before[-1]) else ""


def _styles(source: Field, quote: str, before: str, contract: Contract) -> tuple[str, ...]:
    """The encodings that are sound at this place, the expected one first."""
    kind = source.kind
    if kind in MESSAGE_KINDS or kind == "reasoning":
        if kind in contract.content.json_quoted:
            return ("json", "raw") if not quote else ("repr",) if quote == "'" else ("json",)
        if quote == "'" and before.endswith("'text': '"):
            return ("repr",)  # A whole list of parts is printed. That is one fault, whatever the text holds.
        return ("json",) if quote == '"' and _JSON_VALUE.search(before[-40:]) else ("raw",)
    if quote == '\\"':
        return ("twice",)
    if kind == "argument" and not quote and not source.depth and contract.tools.syntax == "xml":
        return ("raw",)
    if kind in CALL_KINDS:
        return ("json",) if quote == '"' else ("repr", "json") if quote else ("raw", "json")
    return ("json",) if quote == '"' and _JSON_BEFORE.search(before[-40:]) else ("raw", "json", "repr")


def _in_json(text: str, ensure_ascii: bool = False) -> str:
    return json.dumps(text, ensure_ascii=ensure_ascii)[1:-1]


def _encode(text: str, style: str, quote: str) -> str:
    if style == "repr":
        return repr(text) if quote == "'" else repr(text)[1:-1]
    encoded = text if style == "raw" else _in_json(text) if style == "json" else _in_json(_in_json(text))
    return f"'{encoded}'" if quote == "'" else encoded


def trimmed_edges(value: str, kept: str) -> list[str]:
    strips = (("start", str.lstrip), ("end", str.rstrip))
    return [edge for edge, strip in strips if len(kept) - len(strip(kept)) < len(value) - len(strip(value))]


def _trim_verdict(source: Field, kept: str, contract: Contract) -> str:
    if source.kind.endswith("description") and contract.tools.exact_descriptions:
        return "laid_out" if kept != source.text else ""
    if not (source.kind in MESSAGE_KINDS or source.kind in ("reasoning", "argument")):
        return ""
    allowed = contract.content.trim.get(source.kind)  # type: ignore[call-overload]
    return "" if all(allowed in ("both", edge) for edge in trimmed_edges(source.text, kept)) else "trimmed"


def _spellings(
    source: Field, styles: tuple[str, ...], quote: str, contract: Contract
) -> Iterator[tuple[str, str, str]]:
    """Ways in which a field may be shown: the text, what it keeps of the value, and the damage, if any."""
    value = source.text
    versions = [(value, "")]
    if _has_edges(value):
        starts = (value, value.lstrip("\n"), value.lstrip())
        cuts = dict.fromkeys(cut for start in starts for cut in (start, start.rstrip("\n"), start.rstrip()))
        versions = [(cut, _trim_verdict(source, cut, contract)) for cut in cuts]
        versions.sort(key=lambda version: bool(version[1]))
    for style in styles:
        for kept, verdict in versions:
            yield _encode(kept, style, quote), kept, verdict
    if source.kind == "argument" and not quote:
        yield f"<![CDATA[{value}]]>", value, ""
    edge = "'" if quote == "'" else ""
    for kept, _ in versions:
        in_json = _in_json(kept)
        for shown, verdict in (
            ("", "lost"),
            (kept, "unescaped"),
            (in_json, "escaped"),
            (_in_json(kept, True), "ascii_escaped"),
            (_in_json(_in_json(kept, True)), "ascii_escaped"),
            (_in_json(in_json), "escaped_twice"),
            (repr(kept)[1:-1], "python_repr"),
            (str(escape(kept)), "html_escaped"),
            (str(escape(in_json)), "html_escaped"),
            (html.escape(kept, quote=False), "html_escaped"),
            (html.escape(kept), "html_escaped"),
        ):
            yield edge + shown + edge, kept, verdict


def _verdict(source: Field, shown: str, wanted: str, contract: Contract) -> str:
    """Names damage that is none of the known spellings."""
    if source.kind == "call_id":
        return ""  # Templates cut ids to their own length, or number them afresh.
    if shown.strip() == source.text.strip():
        return _trim_verdict(source, shown, contract)
    if _laid_out(source, f"{shown}\0", 0, "\0") == len(shown):
        return "laid_out" if contract.tools.exact_descriptions else ""
    if html.unescape(shown) in (wanted, source.text) or re.search(r"\\u00(3c|3e|26|27)", shown):
        return "html_escaped"
    if shown.strip() and (wanted.startswith(shown) or wanted.endswith(shown)):
        return "truncated"
    if any(unicodedata.normalize(form, wanted) == shown for form in ("NFC", "NFD", "NFKC")):
        return "normalised"
    return "altered" if shown.strip() else "lost"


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
