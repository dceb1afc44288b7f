"""Which expressions are to blame for a fault, each with a score.

The trace tells what wrote the damaged text, and what dropped the lost one. Then the likeliest conditions are
turned round and the likeliest filters passed over, one at a time, to see which of that ends the fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jinja2 import nodes

from chatfuzz.compare.texts import MARKER as TAG
from chatfuzz.data.build import conversation
from chatfuzz.data.damage import Damage
from chatfuzz.loading.reference import Failure
from chatfuzz.locate.scene import Scene, is_cured
from chatfuzz.locate.trace import Event, Nudge, subject_of
from chatfuzz.reduce.reducer import removals
from chatfuzz.rendering.rendering import NotApplicable
from chatfuzz.rendering.subject import Subject
from chatfuzz.rendering.turns import structure_of
from chatfuzz.rendering.twin import MARKER

Clue = tuple[nodes.Node, float]

_NEIGHBOURS = 6
_EVENTS = 60_000
"""What the trials may evaluate in all, so a long case gets fewer."""
_AT_END = (Damage.UNCLOSED, Damage.ENDLESS, Damage.JOINED, Damage.CLOSED, Damage.MISSING)
_AT_START = (Damage.UNOPENED, Damage.WRONG_ROLE, Damage.JOINED, Damage.OUTSIDE_BLOCK, Damage.MERGED)


class Suspect(NamedTuple):
    node: nodes.Node
    score: float
    cure: bool | None = None
    """A condition ends the fault when it has this value, or is turned round: then None."""
    cures: bool = False


def suspects_of(scene: Scene, trials: int) -> list[Suspect]:
    """The likeliest first. At most `trials` changes are tried."""
    if scene.fault.prop.compares or scene.violation.field == "mask":
        trials = 0  # The traced copy has no approved template beside it, and gives no mask.
    known = {id(event.node): event.node for event in scene.trace.events}
    scores: dict[int, float] = defaultdict(float)
    for clues in (_crash, _position, _losses, _changes, _missing):
        best: dict[int, float] = {}
        for node, score in clues(scene):
            known[id(node)] = node
            best[id(node)] = max(score, best.get(id(node), 0))
        for key, score in best.items():
            scores[key] += score
    for node, score in [*_circumstances(scene, trials > 0), *_guards(scene, known, scores)]:
        scores[id(node)] += score
    cured: dict[int, tuple[float, bool | None]] = {}
    ranked = sorted(_nudges(scene), key=lambda nudge: -scores[id(nudge[0])])
    for node, value, nudge in ranked[: min(trials, _EVENTS // (len(scene.trace.events) + 1))]:
        with scene.nudged(node, nudge) as subject:
            if is_cured(scene.fault, scene.subject, subject):
                worth = max(8 - 2.5 * _harm(scene, subject), 1)
                if worth > cured.get(id(node), (0,))[0]:
                    cured[id(node)] = worth, value
    found = [
        Suspect(node, scores[key] + cured.get(key, (0,))[0], cured.get(key, (0, None))[1], key in cured)
        for key, node in known.items()
    ]
    return sorted((s for s in found if s.score > 0), key=lambda suspect: -suspect.score)


def _origins(event: Event, score: float) -> Iterator[Clue]:
    """The assignments behind an expression's variables."""
    if event.source is not None and score > 1:
        yield event.source.node, score
        yield from _origins(event.source, score - 1)
    for child in event.children:
        yield from _origins(child, score)


def _crash(scene: Scene) -> Iterator[Clue]:
    if (event := scene.trace.unfinished) is None:
        if scene.violation.damage == Damage.CRASHED and scene.trace.events:
            yield scene.trace.events[-1].node, 14  # A statement could not use its value.
        return
    odd = [child for child in event.children if not isinstance(child.value, str)]
    yield (odd[0] if odd and isinstance(event.node, nodes.Add) else event).node, 14
    yield from _origins(event, 6)
    if event.parent is not None:
        yield event.parent.node, 2


def _wrote(scene: Scene, char: int, score: float) -> Iterator[Clue]:
    for depth, (event, _) in enumerate(scene.trace.writers(char)):
        yield event.node, score - min(depth, 2)


def _position(scene: Scene) -> Iterator[Clue]:
    violation, text = scene.violation, scene.trace.text
    shown, char = scene.shown(violation.at), scene.char
    if shown and violation.damage in _AT_END:
        yield from _between(scene, shown[-1][1], len(text) if char is None else char, 6)
    if shown and violation.damage in _AT_START:
        yield from _wrote(scene, shown[0][0] - 1, 5)
        lead = [match.start() for match in TAG.finditer(text, 0, shown[0][0])]
        yield from _wrote(scene, max(lead, default=0), 6)
        earlier = [match.end() for match in MARKER.finditer(text, 0, shown[0][0])]
        yield from _between(scene, max(earlier, default=0), shown[0][0], 5)
    if shown and violation.field in ("call", "result", "argument"):
        yield from _between(scene, shown[0][0] - 1, shown[-1][1] + 1, 3.5)
        yield from _between(scene, shown[-1][1], (char or 0) + 1 if violation.damage in _AT_END else 0, 4)
    if char is not None:
        yield from _wrote(scene, char, 4 if shown and violation.damage in (*_AT_END, *_AT_START) else 7)
        yield from _wrote(scene, char - 1, 5)
        yield from _between(scene, char, char, 6)
    elif not scene.lost and scene.trace.unfinished is None:
        ends = [match.end() for match in MARKER.finditer(text)]
        yield from _wrote(scene, shown[0][0] if shown else len(text) - 1, 5)
        yield from _between(scene, max(ends, default=0), len(text), 4)
        yield from _wrote(scene, 0, 7 if violation.field == "bos" else 1)


def _between(scene: Scene, start: int, end: int, score: float) -> Iterator[Clue]:
    """What wrote a stretch of the prompt. An expression that wrote nothing there counts too."""
    for at, event in scene.trace.writes:
        if (at < end and start < at + len(event.text)) or (not event.text and start <= at <= end):
            inner = scene.trace.writers(max(at, start)) if event.text else []
            yield from ((e.node, score - 0.5 * bool(depth)) for depth, (e, _) in enumerate(inner))
            yield event.node, score - 0.5 * bool(inner)


def _holds(event: Event, texts: list[str]) -> bool:
    return isinstance(event.value, str | list | dict) and any(text in event.text for text in texts)


def _losses(scene: Scene) -> Iterator[Clue]:
    """What was given the lost text and did not pass it on."""
    if not (lost := scene.lost):
        return
    held: dict[str, Event] = {}
    for event in scene.trace.events:
        node, holds = event.node, _holds(event, lost)
        given = [child for child in event.children if _holds(child, lost)]
        if given and not holds and isinstance(event.value, str | list):
            picks = isinstance(node, nodes.Getattr | nodes.Getitem) and isinstance(given[0].value, dict)
            if not picks:
                yield node, 6 if _reaches_output(scene, event) else 3
        if name := getattr(node, "assigned_to", None):
            if name in held and not holds and event.parent is None and isinstance(event.value, str):
                yield node, 5
            if holds:
                held[name] = event
                yield node, 3 if isinstance(event.value, str) else 1
            else:
                held.pop(name, None)
        if isinstance(event.value, str) and holds:
            yield node, 2


def _reaches_output(scene: Scene, event: Event) -> bool:
    """As opposed to being tested."""
    tests = set(map(id, scene.tests))
    return not any(id(node) in tests for node in scene.syntax.above(event.node))


def _changes(scene: Scene) -> Iterator[Clue]:
    """What changed a request's text on its way."""
    texts = [f.text for f in scene.rendering.twin.fields if f.text.strip()] if not scene.marked else []
    for event in scene.trace.events:
        given = [
            text for text in texts if any(text in c.value for c in event.children if isinstance(c.value, str))
        ]
        changed = isinstance(event.value, str) and any(text not in event.value for text in given)
        if changed and _reaches_output(scene, event):
            yield event.node, 4
        if scene.violation.damage in (Damage.PYTHON_REPR, Damage.NULL_PRINTED) and is_printed(scene, event):
            yield event.node, 8


def is_printed(scene: Scene, event: Event) -> bool:
    """Whether a value is made into text by Python's own rules, which are not JSON's."""
    parent = scene.syntax.parent(event.node)
    as_text = isinstance(parent, nodes.Output | nodes.Concat) or (
        isinstance(parent, nodes.Filter) and parent.name in ("string", "trim") and parent.node is event.node
    )
    plain = event.value is None or isinstance(event.value, bool | list | dict)
    return as_text and plain and not isinstance(event.node, nodes.For)


def _missing(scene: Scene) -> Iterator[Clue]:
    """The conditions that kept the template from writing the wanted marker or the lost field."""
    violation = scene.violation
    turn = dict(scene.contract.turns).get(violation.field)
    wanted = {
        Damage.UNCLOSED: turn and turn.close.strip(),
        Damage.ENDLESS: turn and turn.close.strip(),
        Damage.UNOPENED: turn and turn.open.strip(),
        Damage.START_MISSING: "add_generation_prompt",
        Damage.SWITCH_IGNORED: scene.contract.reasoning.switch,
        Damage.SWITCH_INVERTED: scene.contract.reasoning.switch,
    }.get(violation.damage)  # type: ignore[call-overload]
    if scene.lost:
        wanted = {
            "call": "tool_calls",
            "tool": "tools",
            "argument": "arguments",
            "result": "tool",
            "parts": "content",
        }.get(violation.field, violation.field)
    for test in scene.tests if wanted else ():
        if violation.field == "reasoning" and wanted in scene.syntax.text(test):
            yield test, 6
        elif not all(event.value for event in scene.evaluations[id(test)]):
            owner = scene.syntax.parent(test)
            body = "".join(map(scene.syntax.text, getattr(owner, "body", [owner])))
            yield (
                test,
                3 if wanted in scene.syntax.text(test) else 2 if wanted in body and len(body) < 400 else 0,
            )


def _circumstances(scene: Scene, compare: bool) -> Iterator[Clue]:
    """What ran for the message concerned, and what goes another way for similar sound requests."""

    def ways(events: list[Event]) -> set[tuple[int, bool]]:
        return {(id(event.node), id(event.node) in tests and bool(event.value)) for event in events}

    tests, at = set(map(id, scene.tests)), scene.violation.at
    near = islice(removals(scene.case, scene.contract), _NEIGHBOURS if compare else 0)
    sound = [c for c in near if not scene.fault.shown_by(scene.subject.render(c))]
    others = [ways(scene.follow(case).events) for case in sound]
    for events in scene.evaluations.values():
        node, own = events[0].node, ways(events)
        if not (id(node) in tests or getattr(node, "written", False) or hasattr(node, "assigned_to")):
            continue
        rare = max(sum(way not in other for other in others) for way in own) / max(len(others), 1)
        yield node, 0.01 + 1.5 * rare + 1.5 * (at is not None and any(e.message == at for e in events))


def _guards(scene: Scene, known: dict[int, nodes.Node], scores: dict[int, float]) -> Iterator[Clue]:
    """The nearest condition around each of the likeliest, and assignments to a name that nothing reads."""
    for key in sorted(scores, key=lambda key: -scores[key])[:2]:
        owner = next((n for n in scene.syntax.above(known[key]) if isinstance(n, nodes.If)), None)
        if owner is not None and id(owner.test) in known and owner.test is not known[key]:
            yield owner.test, 2
    read = {node.name for node in scene.syntax.each(nodes.Name) if node.ctx == "load"}
    for node in scene.syntax.each(nodes.Assign):
        if isinstance(node.target, nodes.Name) and node.target.name not in read and id(node.node) in known:
            yield node.node, 3


def _nudges(scene: Scene) -> Iterator[tuple[nodes.Node, bool | None, Nudge]]:
    at = scene.violation.at
    for test in scene.tests:
        events = scene.evaluations[id(test)]
        values = {bool(event.value) for event in events}
        own = {bool(event.value) for event in events if event.message == at and at is not None}
        if len(values) > 1 and len(own) == 1:
            yield test, not min(own), lambda e: bool(e.value) != (e.message == at)
        else:
            yield from ((test, not v, lambda _, v=v: not v) for v in sorted(values))
        if len(values) > 1:
            yield test, None, lambda event: not event.value
    for events in scene.evaluations.values():
        if any(_unprocessed(event) is not event.value for event in events) and _reaches_output(
            scene, events[0]
        ):
            yield events[0].node, None, _unprocessed


def _unprocessed(event: Event) -> object:
    """The value that a filter, a method or a slice was given, if it is of the same kind as its result."""
    inner = event
    while (subject := subject_of(inner.node)) and inner.children and inner.children[0].node is subject:
        inner = inner.children[0]
        if isinstance(inner.value, dict):
            break
        if any(isinstance(inner.value, kind) and isinstance(event.value, kind) for kind in (str, list)):
            return event.value if inner.value == event.value else inner.value
    return event.value


def _harm(scene: Scene, subject: Subject) -> int:
    """How much a change that ends the fault breaks: on its own case, and on an ordinary conversation."""

    def flaws(of: Subject) -> list[int]:
        counts = []
        for case in (scene.rendering.canonical.case, conversation("system user assistant user")):
            rendering = of.render(case).canonical
            if isinstance(rendering.outcome, Failure):
                counts.append(2)
                continue
            try:
                located = rendering.located
            except NotApplicable:
                counts.append(2)
                continue
            fields = [n for n, f in enumerate(rendering.twin.fields) if f.kind != "call_id"]
            wrong = sum(len(located.shown.get(number, ())) != 1 for number in fields)
            counts.append(min(wrong + len(structure_of(located).flaws), 2))
        return counts

    return sum(max(new - old, 0) for new, old in zip(flaws(subject), flaws(scene.subject), strict=True))
