"""Nothing of the template's source shows in the prompt, and its line breaks are the same in every branch."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.data.results import Severity
from chatfuzz.inference.atoms import markers
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import structure_of, turns_of

_MARKER = r"(?:<[^<>\s]{2,40}>|\[/?[A-Z_]{3,30}\])"
_EDGE = rf"(?:{_MARKER}|zq\d+xz)"
_LEAKS: list[tuple[Damage, Severity, re.Pattern[str], str]] = [
    (
        Damage.ESCAPED,
        "error",
        re.compile(rf"{_EDGE}\w*\\n|\\n(?:{_EDGE}|\Z)"),
        "a backslash and an n for a line break",
    ),
    (Damage.SYNTAX, "error", re.compile(r"\{\{-? ?[a-z_][\w.\[\]'|]* ?-?\}\}|\{%|%\}"), "a piece of Jinja"),
    (Damage.NULL_PRINTED, "error", re.compile(rf"(?:\A|{_EDGE}\s*)None\s*(?:{_EDGE}|\Z)"), "the word None"),
    (
        Damage.INDENTED,
        "warning",
        re.compile(rf"\A\s+{_MARKER}|\n[ \t]{{2,}}(?:{_EDGE}|\Z)"),
        "the template's own layout",
    ),
]
_BROKEN = [
    (Damage.HTML_ESCAPED, re.compile(r"[{\[=]\s*(&(?:#34|#39|quot);)\w+"), "its own quotes HTML-escaped"),
    (Damage.HTML_ESCAPED, re.compile(r"(&lt;)[|/]?\w+\|?&gt;\s*[{\[]"), "its own markers HTML-escaped"),
    (Damage.MALFORMED, re.compile(r"([{\[,],)[ \"']?\w"), "a comma with nothing before it"),
]


@invariant(every=4)
def source_stays_out(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Each prompt has text that the model was not trained on: an escape, a piece of Jinja, an indent."""
    need(
        rendering.features.isdisjoint({"tools", "calls", "documents", "parts", "empty"}),
        "the case is not plain",
    )
    text = rendering.frame.text
    for damage, severity, pattern, what in _LEAKS:
        if match := pattern.search(text):
            message = f"The prompt has {what}: {match[0][:60]!r}."
            yield Violation("prompt", damage, message, severity, twin_char=match.start())


@invariant()
def frame_is_well_formed(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The template's own syntax around a tool or a call is broken, and the model copies it."""
    need(not rendering.features.isdisjoint({"tools", "calls", "documents"}), "the case is plain")
    located = rendering.frame
    for damage, pattern, what in _BROKEN:
        for match in pattern.finditer(located.text):
            # A schema's patterns and defaults are shown as they are, whatever they hold.
            if match[1] not in located.case.key:
                message = f"The prompt has {what}: {match[0][:60]!r}."
                yield Violation("frame", damage, message, twin_char=match.start())
                break


@invariant(severity="warning", every=4)
def line_breaks_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """One branch lacks a line break that the others write, so the model gets tokens in an unusual order."""
    turns, user = turns_of(contract), contract.turns.user
    require(user, "the contract declares no turn markers")
    assert user is not None
    located = rendering.frame
    text, spans = located.text, structure_of(located).spans
    closer, head = user.close.strip(), user.open[len(user.open.rstrip()) :]
    for span in (span for span in spans if span.marked and span.role in turns):
        earlier = text[max(span.start - 80, 0) : span.start]
        if closer and "\n" in user.close and earlier.endswith(closer):
            message = f"No line break follows {closer!r} here, as one does after the user's turn."
            yield Violation("marker", Damage.SPACING, message, twin_char=span.start)
        opener = turns[span.role].open.strip()
        like_user = (
            "\n" in head and "\n" not in opener and [] != markers(opener)[:1] == markers(user.open)[:1]
        )
        end = span.start + len(opener)
        bare = (
            end == len(text)
            if not span.anchors
            else span.anchors[0].start == end and span.anchors[0].kind in MESSAGE_KINDS
        )
        if like_user and bare and located.case.mode != "prefill":
            message = f"No line break follows {opener!r} here, as one does after the user's marker."
            yield Violation(span.role, Damage.SPACING, message, twin_char=end)
