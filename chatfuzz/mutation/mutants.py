"""Every fault that can be injected into a bundle, and a fair sample of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from random import Random
from typing import Literal

from chatfuzz.loading.bundle import Bundle
from chatfuzz.mutation.adapters import FAULTS, AdapterFault
from chatfuzz.mutation.held_out import HELD_OUT
from chatfuzz.mutation.operators import TUNING
from chatfuzz.mutation.sites import Edit, Operator, Sites

Selection = Literal["all", "tuning", "held_out"]


@dataclass(frozen=True)
class TemplateMutant:
    operator: str
    kind: str
    name: str
    """Of the template, among the bundle's."""
    sites: Sites
    edit: Edit

    @property
    def template(self) -> str:
        return self.sites.apply(self.edit)

    def bundle(self, original: Bundle) -> Bundle:
        """Without the stored copies, which would give any edit away as a lock does."""
        return replace(
            original, templates=original.templates | {self.name: self.template}, template_copies={}
        )


Mutant = TemplateMutant | AdapterFault


def mutants_of(bundle: Bundle, selection: Selection = "all", seed: int = 0) -> list[Mutant]:
    """Shuffled, with the operators taking turns: any first part of the list is a fair sample."""
    operators = {"all": TUNING + HELD_OUT, "tuning": TUNING, "held_out": HELD_OUT}[selection]
    groups = list(edits_of(bundle, operators))
    groups += [[f] for f in FAULTS if selection == "all" or f.held_out == (selection == "held_out")]
    return in_turns(groups, seed)


def edits_of(bundle: Bundle, operators: Iterable[Operator]) -> Iterator[list[Mutant]]:
    """A list for each operator. transformers chooses only between two names, so no other is edited."""
    parsed = {name: Sites(text) for name, text in bundle.templates.items() if name in ("default", "tool_use")}
    for operator in operators:
        yield [
            TemplateMutant(operator.name, operator.kind, name, sites, edit)
            for name, sites in parsed.items()
            for edit in dict.fromkeys(operator.edits(sites))
        ]


def in_turns(groups: list[list[Mutant]], seed: int) -> list[Mutant]:
    random = Random(seed)
    shuffled = [random.sample(group, len(group)) for group in random.sample(groups, len(groups))]
    return list(filter(None, chain.from_iterable(zip_longest(*shuffled))))
