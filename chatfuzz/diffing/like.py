"""`diff --like`: after the usual cases, those like a user's own, whose differences are anonymised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from chatfuzz.data.results import Finding, Problem
from chatfuzz.diffing.diff import DEFAULT_EXAMPLES, DiffResult, diff
from chatfuzz.diffing.groups import urgency
from chatfuzz.diffing.sides import TargetSide
from chatfuzz.properties.base import Property
from chatfuzz.runs.like import Like
from chatfuzz.storage.merging import merge_targets

F = TypeVar("F", bound=Finding)


def diff_like(
    like: Like,
    old: TargetSide,
    new: TargetSide,
    *,
    examples: int | None = None,
    seed: int = 0,
    properties: Sequence[Property] | None = None,
) -> DiffResult:
    usual = diff(old, new, examples=examples, seed=seed, properties=properties)
    for side in (old, new):
        like.watch(side.target, properties or ())
    remarks = like.generate(
        (old.subject, new.subject), DEFAULT_EXAMPLES if examples is None else examples, seed
    )
    if not like.count:
        usual.problems.append(
            Problem(kind="unchecked", name="same_text", message=like.nothing_usable(remarks))
        )
        return usual
    own = diff(old, new, incidents=like, properties=properties)
    counts = merge_targets(usual, own)
    return usual.model_copy(
        update={
            "cases": counts.cases,
            "properties": counts.properties,
            "problems": counts.problems,
            "notes": [*counts.notes, *remarks],
            "findings": sorted(_added(usual.findings, own.findings), key=urgency),
            "appeared": _added(usual.appeared, own.appeared),
            "gone": _added(usual.gone, own.gone),
        }
    )


def _added(first: list[F], second: list[F]) -> list[F]:
    """Where both have one, the first has the better case: it did not have to be anonymised."""
    ids = {finding.id for finding in first}
    return [*first, *(finding for finding in second if finding.id not in ids)]
