"""The places of a finding: up to three, the likeliest first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from jinja2 import nodes

from chatfuzz.compare.texts import MARKER
from chatfuzz.data.errors import SourceError
from chatfuzz.data.results import Place
from chatfuzz.loading.bundle import Bundle, same_template
from chatfuzz.loading.files import MAX_TEMPLATE_BYTES, read_text
from chatfuzz.loading.reference import Failure
from chatfuzz.loading.syntax import Span, unix_lines
from chatfuzz.locate.scene import Fault, Scene
from chatfuzz.locate.suspects import suspects_of
from chatfuzz.locate.trace import Tracer
from chatfuzz.rendering.evidence import shared_length
from chatfuzz.rendering.subject import Subject

MOST = 3
TRIALS = 32
_WIDTH = 160
_LEAST_SHARE = 0.3
"""Of the best score. A place with less would only distract."""


def scene_of(fault: Fault, subject: Subject) -> Scene | None:
    """None if the case does not show the fault, or the template cannot be traced."""
    found = fault.shown_by(subject.render(fault.case))
    outcome = subject.render(fault.case).canonical.outcome
    if not found or (isinstance(outcome, Failure) and outcome.kind in ("syntax", "runaway")):
        return None
    key = Tracer, subject.reference.template_for(fault.case)
    tracer = subject.learnt(key, lambda: Tracer.of(subject.reference, fault.case))
    return None if tracer is None else Scene(fault, found[0], subject, tracer)


def places_of(fault: Fault, subject: Subject, *, thorough: bool = True) -> list[Place]:
    """Without `thorough`, fewer changes are tried."""
    source = unix_lines(subject.reference.template_for(fault.case))
    scene = scene_of(fault, subject)
    if scene is None:
        failure = subject.render(fault.case).canonical.outcome
        lines = source.split("\n")
        if not (isinstance(failure, Failure) and failure.line):
            return []
        number = min(failure.line, len(lines))
        start = sum(len(line) + 1 for line in lines[: number - 1])
        return [_place(source, Span(start, start + len(lines[number - 1])))]
    suspects = suspects_of(scene, TRIALS if thorough else 0 if scene.trace.unfinished else TRIALS // 4)
    spans = [_span(scene, s.node) for s in suspects if s.score >= suspects[0].score * _LEAST_SHARE]
    if subject.approved is not None:
        edited = list(changed_spans(unix_lines(subject.approved.reference.template_for(fault.case)), source))
        spans = (
            _edits_first([new for _, new in edited], [_span(scene, s.node) for s in suspects], scene) + spans
        )
    places: list[Place] = []
    for span in spans:
        place = _place(source, span)
        if not any(_overlap(place, other) for other in places):
            places.append(place)
        if len(places) == MOST:
            break
    return places


def changed_spans(old: str, new: str) -> Iterator[tuple[Span, Span]]:
    """Where two templates differ: the lines, without what they share at either end."""
    lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for kind, *ends in SequenceMatcher(None, *lines, autojunk=False).get_opcodes():
        if kind != "equal":
            a, b, c, d = (sum(map(len, lines[n // 2][:end])) for n, end in enumerate(ends))
            head = shared_length(old[a:b], new[c:d])
            tail = shared_length(old[a + head : b][::-1], new[c + head : d][::-1])
            yield Span(a + head, b - tail), Span(c + head, d - tail)


def _edits_first(edits: list[Span], suspected: list[Span], scene: Scene) -> list[Span]:
    """The approved template was sound, so what was edited since is to blame, if it is suspected or alone."""
    line = scene.syntax.line
    ranked = [
        edit if edit.end - edit.start < _WIDTH else span
        for span in suspected
        for edit in edits
        if line(edit.start) <= line(span.end) and line(span.start) <= line(edit.end)
    ]
    return [*ranked, *edits] if len(edits) < MOST else ranked


def _span(scene: Scene, node: nodes.Node) -> Span:
    """In a text of several lines, the line that wrote the damage, or else its last marker."""
    span = scene.syntax.span(node.iter if isinstance(node, nodes.For) else node)
    written = scene.syntax.source[slice(*span)]
    if isinstance(node, nodes.Const | nodes.TemplateData) and "\n" in written.strip():
        chain = scene.trace.writers(scene.char) if scene.char is not None else []
        if chain and chain[0][0].node is node:
            event, offset = chain[0]
            if (at := written.find(event.text[offset:].partition("\n")[0] or "\n")) >= 0:
                at = offset + written.find(event.text) if event.text in written else at
                return Span(span.start + at, span.end)
        if match := MARKER.search(written):
            return Span(span.start + match.start(), span.end)
    return span


def _place(source: str, span: Span) -> Place:
    text = source[slice(*span)]
    start = span.start + (len(text) - len(text.lstrip()) if text.strip() else 0)
    begin = source.rfind("\n", 0, start) + 1
    line = source[begin:].partition("\n")[0]
    column = start - begin
    cut = max(0, min(column - _WIDTH // 3, len(line) - _WIDTH))
    shown = line[cut : cut + _WIDTH]
    width = max(1, min(span.end - start, len(shown) - (column - cut)))
    return Place(
        line=source.count("\n", 0, start) + 1,
        column=column + 1,
        source=shown,
        start=column - cut,
        width=width,
    )


def _overlap(one: Place, other: Place) -> bool:
    """A line that is shown whole is named once."""
    apart = one.column + one.width <= other.column or other.column + other.width <= one.column
    return one.line == other.line and (len(one.source) < _WIDTH or not apart)


def file_of(template: str, bundle: Bundle) -> str | None:
    """The local file that holds just this template, as short as it can be written from here."""
    for name, path in bundle.files.items():
        if path.suffix in (".json", ".gguf") or (bundle.repository and not name.startswith("template/")):
            continue
        with suppress(SourceError):
            if same_template(read_text(path, MAX_TEMPLATE_BYTES), template.removeprefix("\ufeff")):
                return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return None
