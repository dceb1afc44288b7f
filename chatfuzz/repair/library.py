"""`chatfuzz.fix`, for callers in Python."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from chatfuzz.contracts.family import Family
from chatfuzz.engine.run import run
from chatfuzz.engine.siblings import with_siblings
from chatfuzz.engine.stream import DEFAULT_EXAMPLES
from chatfuzz.properties.base import Property
from chatfuzz.properties.catalogue import built_in
from chatfuzz.repair.fixing import Repair, repair
from chatfuzz.runs.library import target_for


def fix(
    source: str | Path,
    family: Family | str | Path | None = None,
    *,
    tokenizer: str | Path | None = None,
    template: str | Path | None = None,
    unsafe: bool = False,
    examples: int = DEFAULT_EXAMPLES,
    seed: int = 0,
    properties: Iterable[Property] = (),
) -> Repair:
    """Check a source as `check` does, and mend its template. Nothing is written.

    Only with `unsafe` may the patch change a prompt that had not crashed or lost anything.
    """
    target, held = target_for(source, family, tokenizer, template), [*built_in(), *properties]
    with closing(target.subject):
        result = with_siblings(target, lambda one: run(one, examples=examples, seed=seed, properties=held))
        return repair(target, result, held, unsafe=unsafe, seed=seed, examples=examples)
