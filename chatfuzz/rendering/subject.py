"""What is under test: a bundle, its contract and the paths that must agree with it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, cast

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.case import Case
from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.loading.analysis import Analysis, analyse
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.rendering.located import Located
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import Twin

if TYPE_CHECKING:
    from chatfuzz.serving.intent import Intent
    from chatfuzz.serving.served import Served

T = TypeVar("T")

_CACHE_CHARS = 2**21


class Subject:
    def __init__(
        self,
        reference: Reference,
        contract: Contract,
        *,
        inferred: bool = False,
        adapter: Adapter | None = None,
        parser: Parser | None = None,
        engines: Sequence[Adapter] = (),
    ) -> None:
        self.reference = reference
        self.bundle = reference.bundle
        self.contract = contract
        self.inferred = inferred
        """The contract comes from a few probes that nobody reviewed: trimming and refusing are then free."""
        self.adapter = adapter
        self.parser = parser
        self.engines = list(engines)
        """Other implementations of the template or the format, besides the adapter."""
        self.intent: Intent | None = None
        """What the adapter is declared to do to a request, and to promise."""
        self.served: Callable[[Rendering], Served] | None = None
        """Makes `rendering.served`, where there is an adapter."""
        self.approved: Subject | None = None
        """The family's approved template, where that is not this one byte for byte."""
        self.pinned = False
        """The family has an approved template, which holds the exact wording."""
        self._learnt: dict[object, object] = {}
        self.prompts: OrderedDict[str, str | Failure] = OrderedDict()
        """Recent outcomes of the reference, by case."""
        self._located: dict[str, Located] = {}
        self._cached = 0

    def under(self, contract: Contract, *, inferred: bool = False) -> Subject:
        """The same bundle and paths under another contract. Nothing is rendered a second time."""
        other = Subject(
            self.reference,
            contract,
            inferred=inferred,
            adapter=self.adapter,
            parser=self.parser,
            engines=self.engines,
        )
        other.prompts, other._cached = self.prompts.copy(), self._cached
        return other

    def render(self, case: Case) -> Rendering:
        return Rendering(self, case)

    def prompt(self, case: Case) -> str | Failure:
        outcome = self.prompts.get(case.key)
        if outcome is None:
            outcome = self.prompts[case.key] = self.reference.render(case)
            self._cached += _size(case.key, outcome)
            while self._cached > _CACHE_CHARS and self.prompts:
                key, old = self.prompts.popitem(last=False)
                self._located.pop(key, None)
                self._cached -= _size(key, old)
        else:
            self.prompts.move_to_end(case.key)
        return outcome

    def locate(self, twin: Twin) -> Located | Failure:
        located = self._located.get(twin.case.key)
        if located is None:
            outcome = self.prompt(twin.case)
            if isinstance(outcome, Failure):
                return outcome
            located = Located(twin, outcome, self.contract)
            if twin.case.key in self.prompts:
                self._located[twin.case.key] = located
        else:
            self.prompts.move_to_end(twin.case.key)
        return located

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(*self.bundle.templates.values())

    def learnt(self, key: object, make: Callable[[], T]) -> T:
        """What is made once for this subject, such as all that is known of one of its paths."""
        if key not in self._learnt:
            self._learnt[key] = make()
        return cast(T, self._learnt[key])

    @property
    def paths(self) -> list[Adapter | Parser]:
        return [path for path in (self.adapter, self.parser, *self.engines) if path is not None]

    def close(self) -> None:
        for path in self.paths:
            path.close()
        if self.intent is not None:
            self.intent.close()


def _size(key: str, outcome: str | Failure) -> int:
    return 500 + len(key) + (len(outcome) if isinstance(outcome, str) else 0)
