"""Follow a run's cases through an instrumented copy of the template. No verdict ever sees the copy."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial

import jinja2

from chatfuzz.coverage.branches import RECORD, Branch, instrument
from chatfuzz.coverage.novelty import Novelty
from chatfuzz.data.case import Case
from chatfuzz.data.results import Coverage
from chatfuzz.loading.analysis import analyse
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import compiled_template
from chatfuzz.loading.limits import Runaway, limited
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.rendering.rendering import Rendering


class Tracker:
    def __init__(self, bundle: Bundle) -> None:
        self.branches: list[Branch] = []
        self.reached: defaultdict[int, bool] = defaultdict(bool)
        """Its keys are the numbers of the branches reached so far."""
        copies = {}
        for name, template in bundle.templates.items():
            if name in ("default", "tool_use"):
                copies[name], branches = limited(partial(instrument, template, len(self.branches)))
                prefix = "" if name == "default" else f"{name}: "
                self.branches += [Branch(line, prefix + label) for line, label in branches]
                limited(partial(compiled_template, copies[name]))
        self._copy = Reference(replace(bundle, templates=copies))
        self._novelty = Novelty(analyse(*bundle.templates.values()))
        self._ran_away = False

    @classmethod
    def of(cls, bundle: Bundle) -> Tracker | None:
        """None for a template that does not compile: the run itself reports that."""
        try:
            return cls(bundle)
        except (jinja2.TemplateError, SyntaxError, ValueError, Runaway):
            return None

    def observe(self, rendering: Rendering) -> None:
        """Follow a case only if it is of a new shape, and a branch is still to be reached."""
        if len(self.reached) < len(self.branches) and not self._ran_away and self._novelty.adds(rendering):
            self.follow(rendering.case)
            if rendering.refusal is None and rendering.canonical is not rendering:
                self.follow(rendering.canonical.case)

    def follow(self, case: Case) -> str | Failure:
        # transformers passes only plain data as arguments, and shares its compiled templates.
        compiled_template(self._copy.template_for(case)).globals[RECORD] = self.reached
        outcome = self._copy.render(case)
        self._ran_away |= isinstance(outcome, Failure) and outcome.kind == "runaway"
        return outcome

    def result(self) -> Coverage:
        unreached = [branch for number, branch in enumerate(self.branches) if number not in self.reached]
        return Coverage(
            reached=len(self.branches) - len(unreached),
            total=len(self.branches),
            unreached=[(line, label) for line, label in sorted(unreached, key=lambda branch: branch.line)],
        )
