"""The run under test: does an ordinary check notice a mutant?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.results import Finding
from chatfuzz.engine.ids import Signature, alike
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.engine.target import Target, target_of
from chatfuzz.loading.bundle import Bundle
from chatfuzz.mutation.adapters import AdapterFault, FaultyAdapter
from chatfuzz.mutation.mutants import Mutant
from chatfuzz.mutation.results import Catch
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.properties.layout import layout_as_declared
from chatfuzz.storage.regressions import Regression
from chatfuzz.strategies.custom import CaseStrategy


class _Enough(Exception):
    pass


class Suite:
    """Checks the original at once. With no contract, each template is held to the one inferred from it.

    `pinned`: the original is an approved template, which a mutant is compared with if no property catches it.
    """

    def __init__(
        self,
        bundle: Bundle,
        contract: Contract | None,
        *,
        examples: int = DEFAULT_EXAMPLES,
        seed: int = 0,
        regressions: Iterable[Regression] = (),
        properties: Sequence[Property] | None = None,
        strategies: Sequence[CaseStrategy] = (),
        pinned: bool = False,
    ) -> None:
        self.bundle = bundle
        self.contract = contract
        self.pinned = pinned
        self.examples = examples
        self.seed = seed
        self.properties = {prop.name: prop for prop in (built_in() if properties is None else properties)}
        self.strategies = strategies
        self.regressions = {regression.id: regression for regression in regressions}
        self.original = target_of(bundle, contract)
        self.findings = self._run(self.original, None)
        # As open regressions they are replayed for each mutant, which is cheaper than reducing them.
        for finding in self.findings:
            self.regressions[finding.id] = Regression.of(finding, "original", "open", "The original has it.")

    def catch(self, mutant: Mutant) -> Catch | None:
        """The run stops at its first new error."""
        if isinstance(mutant, AdapterFault):
            target = target_of(self.bundle, self.contract)
            target.subject.adapter = FaultyAdapter(self.original.subject, mutant)
        else:
            target = target_of(mutant.bundle(self.bundle), self.contract)
        new: list[Finding] = []

        def found(finding: Finding) -> None:
            if not finding.known and not self._inherited(finding, target):
                new.append(finding)
                if finding.severity == "error":
                    raise _Enough

        with suppress(_Enough):
            self._run(target, found)
            if not new and self.pinned and not isinstance(mutant, AdapterFault):
                target.subject.approved = self.original.subject
                self._run(target, found, layout_as_declared)
        if not new:
            return None
        first = min(new, key=lambda finding: finding.severity != "error")
        return Catch(id=first.id, property=first.property, severity=first.severity)

    def _run(
        self, target: Target, on_finding: Callable[[Finding], object] | None, *only: Property
    ) -> list[Finding]:
        target.regressions, target.subject.pinned = list(self.regressions.values()), self.pinned
        return run(
            target,
            examples=self.examples,
            seed=self.seed,
            properties=only or list(self.properties.values()),
            strategies=self.strategies,
            on_finding=on_finding,
            coverage=False,
        ).findings

    def _inherited(self, finding: Finding, target: Target) -> bool:
        """An edit shifts the stream, which may then meet one of the original's faults. That is luck."""
        case = Case.from_dict(finding.case)
        rendering = self.original.subject.render(case)
        signature = Signature.of(finding.property, finding)
        return rendering.outcome == target.subject.prompt(case) and bool(
            alike(self.properties.get(finding.property, layout_as_declared), signature, rendering)
        )
