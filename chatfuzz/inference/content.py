"""What a template does with text, media and documents."""

from __future__ import annotations

import json
import re
from functools import partial

from chatfuzz.data.fields import Field, rewrite
from chatfuzz.inference.atoms import markers, shared_end, shared_start
from chatfuzz.inference.prober import Prober, before, find

_SWITCH = re.compile(r"(?=.*[^\W\d_]{2})(?=.*[^\w\s]|.*\S \S).{3,}", re.DOTALL)
_TRICKY = 'a"b\\c'


def infer_form(prober: Prober) -> None:
    """A template that only reads lists of parts is given those. That it loses a string is still reported."""
    prober.needs_tools = prober.see("user") is None and prober.see("tools user") is not None
    probes = {"user": "user", "assistant": "user assistant", "system": "system user"}
    for role, outline in probes.items():
        if find(prober.see(outline), role) is None:
            known = prober.contract.content.parts_for
            prober.learn("content", parts_for=[*known, role])
            if find(prober.see(outline), role) is None:
                prober.learn("content", parts_for=known)


def infer_switches(prober: Prober) -> None:
    """Only a marker or a phrase can be a switch. A template that removes a letter or a space damages text."""
    analysis, tokens = prober.subject.analysis, prober.subject.bundle.special_tokens
    source = "".join(prober.subject.bundle.templates.values())
    searched = {text.strip() for text in analysis.searched}
    searched.update(
        token for name, token in tokens.items() if re.search(rf"{name}\s+(not )?in |\(\s*{name}", source)
    )
    switches = sorted(text for text in searched if _SWITCH.fullmatch(text))
    prober.learn("content", switches=switches)


def infer_content(prober: Prober) -> None:
    _infer_quoting(prober)
    analysis = prober.subject.analysis
    source = "".join(prober.subject.bundle.templates.values())
    if "documents" in source:
        for outline in ("user", "system user"):
            located = prober.see(outline, documents=[{"title": "H1", "text": "B1"}])
            if find(located, "document") or find(located, "document_title"):
                prober.learn("content", documents=True)
    words = analysis.compared | analysis.searched
    media = {kind: _placeholder(prober, kind) for kind in ("image", "audio", "video") if kind in words}
    prober.learn("content", media={kind: text for kind, text in media.items() if text})
    for kind, placeholder in prober.contract.content.media.items():
        part, said = {"type": kind}, {"type": "text", "text": "zqtext"}
        for parts, wanted in (
            ([part, said, part], [1, 1]),
            ([said, part], [0, 1]),
            ([part, said], [1, 0]),
        ):
            text = prober.prompt(prober.write("user").replace(messages=[{"role": "user", "content": parts}]))
            counts = (
                [piece.count(placeholder) for piece in text.split("zqtext")] if isinstance(text, str) else []
            )
            if counts != wanted and sum(counts) == sum(wanted):
                prober.learn("content", media_first=True)


def _infer_quoting(prober: Prober) -> None:
    """A kind of text that stands between quotes and is escaped there is consistently, reversibly encoded."""
    quoted = []
    outlines = {"user": "user", "assistant": "user assistant user", "system": "system user"}
    if prober.contract.tools.supported:
        outlines["result"] = "tools user call result"
    for kind, outline in outlines.items():
        if (before(prober.see(outline), kind) or "").endswith(('"', "'")):
            case = rewrite(prober.write(outline), partial(_tricky, kind))
            text = prober.prompt(case)
            if isinstance(text, str) and (json.dumps(_TRICKY) in text or repr(_TRICKY) in text):
                quoted.append(kind)
    prober.learn("content", json_quoted=quoted)


def _tricky(kind: str, field: Field) -> str:
    return _TRICKY if field.kind == kind else field.text


def _placeholder(prober: Prober, kind: str) -> str:
    case = prober.write("user")
    text = {"type": "text", "text": "U1"}
    without, within = (
        prober.prompt(case.replace(messages=[{"role": "user", "content": parts}]))
        for parts in ([text], [{"type": kind}, text])
    )
    if not isinstance(without, str) or not isinstance(within, str):
        return ""
    head = len(shared_start(without, within))
    added = within[head : len(within) - len(shared_end(without[head:], within[head:]))]
    own = [marker for marker in markers(added) if within.count(marker) == 1]
    if len(own) == 1 and (numbered := re.fullmatch(r"(\W+[^\W\d]+\W?)[01]\W+", own[0])):
        return numbered[1]
    # A run of markers is one placeholder; words around it may be a label that counts the parts.
    return "".join(own) if "".join(own) in added else own[len(own) // 2]
