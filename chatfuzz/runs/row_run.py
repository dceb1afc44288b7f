"""A run over a user's rows, which asks a property again only where its answer could be another.

Many properties read nothing of a row but its twin. Rows with one twin therefore get one verdict from them.
Every other property, and so any that is not named here, is asked about every row.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.run import Count, Run
from chatfuzz.engine.target import Target
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of, turns_of
from chatfuzz.rendering.twin import any_of

OF_THE_TWIN = frozenset(
    {
        *("template_renders", "refusals_enforced", "conflicting_modes_refused", "prefill_stays_open"),
        *("turns_open_and_close", "tool_blocks_open_and_close", "markers_stand_once"),
        *("answer_is_opened", "transcript_is_closed", "transcript_stops", "starts_match_answers"),
        *("bos_as_declared", "eos_as_declared", "source_stays_out", "line_breaks_agree"),
        *("messages_kept", "messages_in_order", "messages_stay_apart", "prompt_is_a_prefix"),
        *("arguments_read_back", "results_attributed", "results_outside_answer"),
        *("schemas_shown", "schemas_in_order", "schemas_read_back", "schema_types_survive"),
        *("schemas_are_encoded_once", "frame_is_well_formed"),
        *("no_tool_prompt_without_tools", "no_document_prompt_without_documents"),
        *("reasoning_balanced", "reasoning_prefill_stays_open", "reasoning_kept_as_declared"),
        *("thinking_switch_works", "loss_mask_covers_answers", "one_placeholder_per_part", "documents_shown"),
    }
)
"""For a row that is accepted, gives a prompt, continues no message and holds no turn marker."""
OF_THE_LIBRARY = frozenset({"padding_changes_nothing", "rendering_is_pure"})
"""transformers' own code treats all rows alike in these, so one that holds speaks for all."""
_SANITIZING = "sanitizing_stops_forgery"
"""transformers' own code marks the added token whatever text it follows, so the twin decides this too."""
_CHANCE = re.compile(r"\b(random|lipsum)\b")
_KEPT_BYTES = 2**24


@dataclass
class _Shape:
    """What the first row with some twin has shown, and how many have followed it."""

    twin: Case
    verdicts: list[tuple[Count, list[Finding]]]
    findings: list[Finding]
    repeats: int = 0


class RowRun(Run):
    def __init__(
        self, target: Target, properties: Sequence[Property], on_finding: Callable[[Finding], object]
    ) -> None:
        super().__init__(target, properties, on_finding)
        reference, contract = self.subject.reference, self.subject.contract
        stock = reference.stock and not any(map(_CHANCE.search, reference.bundle.templates.values()))
        names = OF_THE_TWIN | OF_THE_LIBRARY | {_SANITIZING} if stock else OF_THE_TWIN
        if contract.refusals.features:
            names -= {"prompt_is_a_prefix"}  # Text may then decide whether an earlier request is refused.
        ours = [count for count in self._active if count.prop in built_in()]
        self._of_the_twin = {count for count in ours if count.prop.name in names}
        self._of_the_library = {count for count in ours if stock and count.prop.name in OF_THE_LIBRARY}
        turns = "".join(turn.open + "".join(closers_of(turn)) for turn in turns_of(contract).values())
        controls = set(reference.control_tokens.values()) - set(contract.signs)
        self._markers = any_of(tuple(sorted(token for token in controls if token in turns)))
        self._shapes: dict[Hashable, _Shape] = {}
        self._kept = 0
        self._each: tuple[list[Count], list[Count]] = [], []
        """The active properties, and those of them that are asked about every row."""

    def check(self, rendering: Rendering) -> None:
        """In place of `feed`."""
        self.cases += 1
        key = self._key(rendering)
        shape = self._shapes.get(key)
        if shape is None:
            verdicts = self._first(rendering, key)
        else:
            verdicts = self._weigh(rendering, self._asked_each_time())
            shape.repeats += 1
        found = {f.id: f for count, owners in verdicts if not count.prop.once for f in owners}
        for finding in shape.findings if shape else ():
            found[finding.id] = finding
        for finding in found.values() if rendering.case.row else ():
            finding.rows = finding.rows or []
            finding.rows.append(rendering.case.row or 0)

    def _key(self, rendering: Rendering) -> Hashable:
        canonical = rendering.canonical
        if rendering.refusal or rendering.case.mode == "prefill" or not isinstance(canonical.outcome, str):
            return None
        twin = canonical.twin
        if self._markers.search(canonical.case.key):
            return None
        return twin.case.key, twin.inline, twin.switched, *rendering.shapes

    def _first(self, rendering: Rendering, key: Hashable) -> list[tuple[Count, list[Finding]]]:
        settled = {count for count in self._of_the_library if key and count.checked and not count.violated}
        verdicts = self._weigh(rendering, [count for count in self._active if count not in settled])
        for count in settled:
            count.checked += 1
        if not self.stopped:
            self._note(rendering)
        if key is None or self.stopped:
            return verdicts
        if self._kept > _KEPT_BYTES:
            self._settle()
        shared = [(count, owners) for count, owners in verdicts if count in self._of_the_twin]
        findings = [finding for _, owners in shared for finding in owners]
        twin = rendering.canonical.twin.case
        self._shapes[key] = _Shape(twin, [*shared, *((count, []) for count in settled)], findings)
        self._kept += 4000 + 8 * len(twin.key)
        return verdicts

    def _asked_each_time(self) -> list[Count]:
        if self._each[0] is not self._active:
            self._each = self._active, [count for count in self._active if count not in self._of_the_twin]
        return self._each[1]

    def _settle(self) -> None:
        """Count the rows that shared a verdict."""
        for shape in self._shapes.values():
            for count, owners in shape.verdicts:
                count.add(owners, shape.repeats)
                for finding in owners:
                    finding.count += shape.repeats
            self._note_roles(shape.twin, shape.repeats)
        self._shapes, self._kept = {}, 0

    def count_afresh(self) -> None:
        """For a worker, which goes on from what its parent has learnt and counted."""
        self._settle()
        self.cases = 0
        self._transitions.clear()
        for count in self._counts:
            count.checked = count.violated = 0
        for finding in self.collector.findings.values():
            finding.count, finding.rows = 0, None

    def result(self) -> TargetResult:
        self._settle()
        return super().result()
