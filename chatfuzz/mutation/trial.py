"""Try a target's mutants against its suite."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from chatfuzz.baseline.declaring import declared
from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import SourceError
from chatfuzz.engine.run import Run
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, gate_cases
from chatfuzz.engine.target import Target, target_of
from chatfuzz.loading.workers import Lost, map_isolated
from chatfuzz.mutation.adapters import AdapterFault
from chatfuzz.mutation.mutants import Mutant, Selection, mutants_of
from chatfuzz.mutation.results import MutantResult, MutationResult, Status
from chatfuzz.mutation.suite import Suite
from chatfuzz.mutation.witnesses import FACTOR, Witnesses
from chatfuzz.properties.base import Property
from chatfuzz.properties.rendering import is_chat_template, template_renders
from chatfuzz.rendering.subject import Subject
from chatfuzz.strategies.custom import CaseStrategy

DEFAULT_SAMPLE = 150
LEAST_SAMPLE = 45
"""About one of each operator."""


def mutate(
    target: Target,
    *,
    sample: int | None = DEFAULT_SAMPLE,
    selection: Selection = "all",
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    jobs: int = 1,
    properties: Sequence[Property] | None = None,
    strategies: Sequence[CaseStrategy] = (),
    on_progress: Callable[[int], object] | None = None,
) -> MutationResult:
    """A `sample` of None tries every mutant. `on_progress` is called after each, with how many there are.

    The target's own adapter, engines and parser take no part: they would notice any edit, as a lock does.
    """
    _refuse_unfit(target)
    bundle, contract = target.subject.bundle, contract_of(target)
    suite = Suite(
        bundle,
        contract,
        examples=examples,
        seed=seed,
        regressions=target.regressions,
        properties=properties,
        strategies=strategies,
        pinned=target.subject.pinned or target.subject.inferred,
    )
    witnesses = Witnesses(target_of(bundle, contract).subject, seed, FACTOR * max(examples, DEFAULT_EXAMPLES))
    possible = mutants_of(bundle, selection, seed)
    chosen = possible[:sample]
    results = map_isolated(
        partial(try_mutant, suite, witnesses),
        chosen,
        jobs,
        lambda *_: on_progress and on_progress(len(chosen)),
    )
    return MutationResult(
        source=target.source,
        family=target.family.name if target.family else None,
        seed=seed,
        possible=len(possible),
        witness_cases=len(witnesses.pool),
        open_findings=[finding.id for finding in suite.findings],
        mutants=[_lost(m, r) if isinstance(r, Lost) else r for m, r in zip(chosen, results, strict=True)],
    )


def _refuse_unfit(target: Target) -> None:
    """Before anything else: a template that runs away would cost its time limit on thousands of cases."""

    def unfit(subject: Subject) -> str | None:
        trial = Run(target, [is_chat_template, template_renders])
        trial.feed_all(gate_cases(subject, DEFAULT_EXAMPLES, 0))
        slow = any(
            f.field == "template" and f.damage == Damage.RUNAWAY for f in trial.collector.findings.values()
        )
        return trial.stopped or ("the template runs away" if slow else None)

    [reason] = map_isolated(unfit, [target.subject])
    if reason:
        said = f"a trial run stopped ({reason.message})" if isinstance(reason, Lost) else reason
        raise SourceError(f"{target.source}: {said}, so it has no mutants. See `chatfuzz check`.")


def contract_of(target: Target) -> Contract:
    """The declared contract, or else the one that `init` would write."""
    return declared(target.subject) if target.subject.inferred else target.subject.contract


def try_mutant(suite: Suite, witnesses: Witnesses, mutant: Mutant) -> MutantResult:
    if not witnesses.compiles(mutant):
        return describe(mutant, "invalid")
    case = witnesses.find(mutant)
    if case is None:
        return describe(mutant, "no_witness")
    catch = suite.catch(mutant)
    result = describe(mutant, "caught" if catch else "survived")
    result.caught_by = catch
    result.witness = None if catch else witnesses.reduced(mutant, case)
    return result


def describe(mutant: Mutant, status: Status) -> MutantResult:
    if isinstance(mutant, AdapterFault):
        return MutantResult(operator=mutant.name, kind="adapter", new=mutant.about, status=status)
    start, end = mutant.edit.span
    return MutantResult(
        operator=mutant.operator,
        kind=mutant.kind,
        template=mutant.name,
        line=mutant.sites.line(start),
        old=mutant.sites.source[start:end],
        new=mutant.edit.text,
        status=status,
    )


def _lost(mutant: Mutant, lost: Lost) -> MutantResult:
    return describe(mutant, "lost").model_copy(update={"error": lost.traceback or lost.message})
