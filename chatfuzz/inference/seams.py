"""From many sightings of each place in a prompt to a few entries with conditions."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from chatfuzz.contracts.schema import Layout, Seam
from chatfuzz.rendering.conditions import context_of
from chatfuzz.rendering.effects import lost_fields
from chatfuzz.rendering.rendering import NotApplicable, Rendering
from chatfuzz.rendering.seams import facts_of, flawed

Sighting = tuple[dict[str, str], tuple[str, bool]]

_MOST_CONDITIONS = 5


class SeamLearner:
    def __init__(self) -> None:
        self._sightings: dict[str, dict[object, Sighting]] = defaultdict(dict)
        self._lost: set[str] = set()

    def observe(self, rendering: Rendering) -> None:
        try:
            facts = list(facts_of(rendering))
            self._lost.update(lost_fields(rendering))
            for fact in facts:
                context = context_of(rendering.located, fact)
                outcome = fact.text, fact.gap >= 0 and flawed(rendering.located, fact)
                self._sightings[fact.at][outcome, *context.values()] = context, outcome
        except NotApplicable:
            return

    def layout(self) -> Layout:
        seams = []
        for at, sightings in self._sightings.items():
            entries = _entries(list(sightings.values()), {})
            seams += [Seam(at=at, when=when, text=text, loose=loose) for when, (text, loose) in entries] or [
                Seam(at=at)
            ]
        return Layout(lost=sorted(self._lost), seams=seams)


def _entries(sightings: list[Sighting], when: dict[str, str]) -> Iterator[Sighting]:
    """Split on the condition that tells most about the text. What no condition explains is left unsaid."""
    outcomes = {outcome for _, outcome in sightings}
    if len({text for text, _ in outcomes}) == 1:
        # One or two sightings under several conditions may agree by chance.
        if len(when) < 2 or len(sightings) > 2:
            yield when, max(outcomes)
        return
    contexts = {tuple(context.values()) for context, _ in sightings}
    if len(when) == _MOST_CONDITIONS or len(contexts) == 1:
        return
    whole = _entropy(Counter(outcome for _, outcome in sightings))
    name = max(sightings[0][0], key=lambda name: _worth(sightings, name, whole))
    groups: dict[str, list[Sighting]] = defaultdict(list)
    for sighting in sightings:
        groups[sighting[0].get(name, "")].append(sighting)
    if len(groups) > 1:
        for value, group in sorted(groups.items()):
            yield from _entries(group, when | {name: value})


def _worth(sightings: list[Sighting], name: str, whole: float) -> float:
    """Information gain, held against conditions with many values, which explain anything by chance."""
    groups: dict[str | None, Counter[object]] = defaultdict(Counter)
    for context, outcome in sightings:
        groups[context.get(name)][outcome] += 1
    if len(groups) == 1:
        return -math.inf
    left = sum(group.total() * _entropy(group) for group in groups.values()) / len(sightings)
    return (whole - left) / (1 + 0.08 * len(groups))


def _entropy(counts: Counter[object] | Counter[tuple[str, bool]]) -> float:
    total = counts.total()
    return -sum(count / total * math.log(count / total) for count in counts.values())
