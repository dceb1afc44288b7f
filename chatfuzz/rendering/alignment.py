"""Judge a real prompt against its twin: it must be the twin's, with each marker replaced by its text."""

from __future__ import annotations

import html
import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import escape

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.fields import CALL_KINDS, MESSAGE_KINDS, Field
from chatfuzz.rendering.located import Located

_JSON_BEFORE = re.compile(r'(?:"\s*:\s*|[\[{]\s*|",\s*)"\Z')
_JSON_VALUE = re.compile(r'"\s*:\s*"\Z')
_WORDS = re.compile(r"\w+")


class Damage(NamedTuple):
    field: Field
    kind: str
    char: int
    """Where it begins in the real prompt."""
    shown: str
    """What stands there."""
    wanted: str


@dataclass
class Alignment:
    damage: list[Damage] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    """Where each anchor's text begins in the real prompt, as far as the two prompts could be followed."""
    edges: list[tuple[int, str, str]] = field(default_factory=list)
    """For anchors whose text has white space at an edge: what is left of it at the start and at the end."""


def align(text: str, located: Located, fields: list[Field], contract: Contract) -> Alignment:
    result = Alignment()
    glue, anchors = located.glue, located.anchors
    if not text.startswith(glue[0]):
        return _reframed(result, text, located, fields, 0, len(os.path.commonprefix([text, glue[0]])))
    position = len(glue[0])
    for index, anchor in enumerate(anchors):
        source = fields[anchor.number]
        value, after = source.text, glue[index + 1]
        last = index == len(anchors) - 1
        result.starts.append(position)
        if (
            value.isalnum()
            and text.startswith(value, position)
            and _follows(text, position + len(value), after, last)
        ):
            position += len(value) + len(after)
            continue
        quote = _quote(glue[index], after)
        styles = _styles(source.kind, quote, glue[index], contract)
        opened = position - (quote == "'")  # Python chooses its quotes by the text, so they are part of it.
        rest = after[1:] if quote == "'" else after
        match = next(
            (
                (shown, kept, verdict)
                for shown, kept, verdict in _spellings(source, styles, quote, contract)
                if text.startswith(shown, opened) and _follows(text, opened + len(shown), rest, last)
            ),
            None,
        )
        if match is None:
            wanted = next(_spellings(source, styles, quote, contract))[0]
            end = _resume(text, opened, wanted, rest, last)
            if end < 0 or (text.startswith(wanted, opened) and source.kind != "call_id"):
                agreed = len(
                    os.path.commonprefix([text[opened : opened + len(wanted + rest)], wanted + rest])
                )
                return _reframed(result, text, located, fields, index, opened + agreed)
            shown = text[opened:end]
            match = shown, shown, _verdict(source, shown, wanted, contract)
        shown, kept, verdict = match
        if verdict:
            wanted = next(_spellings(source, styles, quote, contract))[0]
            result.damage.append(
                Damage(source, verdict, opened, kept if verdict == "trimmed" else shown, wanted)
            )
        elif value[0].isspace() or value[-1].isspace():
            result.edges.append((index, kept[: len(kept) - len(kept.lstrip())], kept[len(kept.rstrip()) :]))
        position = opened + len(shown) + len(rest)
    return result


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


def _styles(kind: str, quote: str, before: str, contract: Contract) -> tuple[str, ...]:
    """The encodings that are sound at this place, the expected one first."""
    if kind in MESSAGE_KINDS or kind == "reasoning":
        if kind in contract.content.json_quoted:
            return ("json", "raw") if not quote else ("repr",) if quote == "'" else ("json",)
        return ("json",) if quote == '"' and _JSON_VALUE.search(before[-40:]) else ("raw",)
    if quote == '\\"':
        return ("twice",)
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
    if value[0].isspace() or value[-1].isspace():
        starts = (value, value.lstrip("\n"), value.lstrip())
        cuts = dict.fromkeys(cut for start in starts for cut in (start, start.rstrip("\n"), start.rstrip()))
        versions = [(cut, _trim_verdict(source, cut, contract)) for cut in cuts]
        versions.sort(key=lambda version: bool(version[1]))
    for style in styles:
        for kept, verdict in versions:
            yield _encode(kept, style, quote), kept, verdict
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
    if source.message < 0 and _laid_out(source.text, shown):
        return ""
    if html.unescape(shown) in (wanted, source.text) or re.search(r"\\u00(3c|3e|26|27)", shown):
        return "html_escaped"
    if shown.strip() and (wanted.startswith(shown) or wanted.endswith(shown)):
        return "truncated"
    if any(unicodedata.normalize(form, wanted) == shown for form in ("NFC", "NFD", "NFKC")):
        return "normalised"
    return "altered" if shown.strip() else "lost"


def _laid_out(value: str, shown: str) -> bool:
    """A description may be indented, reflowed or have a comment sign put before each line."""
    remaining = iter(_WORDS.findall(shown))
    lines_only = "".join(re.sub(r"(?m)^\s*(//|#|\*)+", "", shown).split()) == "".join(value.split())
    return lines_only or ("\n" in value.strip() and all(word in remaining for word in _WORDS.findall(value)))


def _reframed(
    result: Alignment, text: str, located: Located, fields: list[Field], index: int, char: int
) -> Alignment:
    """The text changed what the template writes around it. From here on, fields can only be searched for."""
    pieces = [located.glue[0]]
    lost = False
    for place, anchor in enumerate(located.anchors):
        source = fields[anchor.number]
        core = source.text.strip()
        shown = next((s for s in (core, _in_json(core), repr(core)[1:-1]) if s in text), None)
        if shown is None and place >= index and not lost and source.kind != "call_id":
            lost = True
            hint = core[:12] in text or core[-12:] in text
            result.damage.append(Damage(source, "altered" if hint else "lost", char, "", source.text))
        pieces += [shown or "", located.glue[place + 1]]
    if not lost and located.anchors and "".join("".join(pieces).split()) != "".join(text.split()):
        result.damage.append(_reframing(text, located, fields, index, char))
    return result


def _reframing(text: str, located: Located, fields: list[Field], index: int, char: int) -> Damage:
    """Blames a field that went missing or is shown too often, and otherwise the nearest one."""
    glue = "\0".join(located.glue)
    values = [fields[anchor.number].text for anchor in located.anchors]
    for anchor, value in zip(located.anchors, values, strict=True):
        if value.isalnum() and anchor.kind != "call_id":
            surplus = text.count(value) - glue.count(value) - sum(other.count(value) for other in values)
            if surplus:
                return Damage(fields[anchor.number], "duplicated" if surplus > 0 else "lost", char, "", value)
    return Damage(fields[located.anchors[index].number], "reframed", char, text[char : char + 40], "")
