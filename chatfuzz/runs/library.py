"""`chatfuzz.check`, for callers in Python."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from chatfuzz.baseline.wording import hold_to_wording
from chatfuzz.contracts.family import Family, load_family
from chatfuzz.data.results import TargetResult
from chatfuzz.engine.run import run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.engine.target import Overrides, Target, open_target
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.strategies.custom import CaseStrategy


def check(
    source: str | Path,
    family: Family | str | Path | None = None,
    *,
    tokenizer: str | Path | None = None,
    template: str | Path | None = None,
    adapter: str | None = None,
    parser: str | None = None,
    expected: str | None = None,
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    properties: Iterable[Property] = (),
    strategies: Iterable[CaseStrategy] = (),
) -> TargetResult:
    """Hold a source to a family's contract, or to an inferred one, in this process. Nothing is saved.

    `properties` and `strategies` are added to the built-in ones. Raises ChatfuzzError if no run can be made.
    """
    target = target_for(source, family, tokenizer, template, adapter, parser, expected)
    with closing(target.subject):
        one = partial(
            run,
            examples=examples,
            seed=seed,
            properties=[*built_in(), *properties],
            strategies=list(strategies),
        )
        return with_siblings(target, one)


def target_for(
    source: str | Path,
    family: Family | str | Path | None,
    tokenizer: str | Path | None,
    template: str | Path | None,
    adapter: str | None = None,
    parser: str | None = None,
    expected: str | None = None,
) -> Target:
    """Close its `subject` after use."""
    overrides = Overrides(
        tokenizer=None if tokenizer is None else str(tokenizer),
        template=None if template is None else str(template),
        adapter=adapter,
        parser=parser,
        expected=expected,
    )
    target = open_target(
        str(source), load_family(family) if isinstance(family, str | Path) else family, overrides
    )
    with ExitStack() as on_error:
        on_error.callback(target.subject.close)
        if target.family is not None:
            hold_to_wording(target.subject, target.family, own_model=False)
        on_error.pop_all()
    return target
