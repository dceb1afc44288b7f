"""Every proposal for one fault, the most particular first."""

from __future__ import annotations

from collections.abc import Iterator

from jinja2 import nodes

from chatfuzz.data.damage import Damage
from chatfuzz.loading.syntax import unix_lines
from chatfuzz.locate.places import TRIALS, changed_spans
from chatfuzz.locate.scene import Scene
from chatfuzz.locate.suspects import suspects_of
from chatfuzz.repair import calls, markers, messages, reasoning, shapes, small, values
from chatfuzz.repair.draft import Draft
from chatfuzz.repair.edits import Edit, Proposal


def proposals_for(scene: Scene) -> Iterator[Proposal]:
    draft = Draft(scene)
    for kind in (shapes, reasoning, values):
        yield from kind.proposals(draft)
    if scene.fault.prop.compares or (scene.of_shape and scene.violation.severity != "error"):
        if scene.violation.damage == Damage.DIFFERS or not scene.of_shape:
            return
        yield from small.simplifications(draft, [s for s in suspects_of(scene, TRIALS // 2) if s.cures][:1])
        return
    suspects = suspects_of(scene, 2 * TRIALS)
    yield from small.simplifications(draft, [suspect for suspect in suspects if suspect.cures])
    yield from small.conditions(draft, [s for s in suspects if isinstance(s.node, nodes.Const)])
    for kind in (messages, calls, markers):
        yield from kind.proposals(draft)
    yield from small.conditions(draft, suspects)
    yield from small.simplifications(draft, [suspect for suspect in suspects if not suspect.cures])


def reversals(template: str, approved: str) -> Iterator[Proposal]:
    """Undo one of the edits that were made since the template was approved."""
    approved = unix_lines(approved)
    for old, new in changed_spans(approved, template):
        yield Proposal("Restore the approved template's wording", [Edit(*new, approved[slice(*old)])])
