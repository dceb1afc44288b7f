"""Other implementations of the template, or of its format, give the same prompt. Each is opted into."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.data.serving import Adapter
from chatfuzz.properties.adapter import differences
from chatfuzz.properties.base import NotApplicable, Violation, invariant, require
from chatfuzz.rendering.rendering import Rendering


def _engines(rendering: Rendering) -> dict[str, Adapter]:
    """By kind and settings, since a file's path must not reach a finding's id."""
    subject = rendering.subject
    paths = [path for path in (subject.adapter, *subject.engines) if path is not None and path.engine]
    require(paths, "no other engine is asked for")
    return {e.label if e.label.startswith("minijinja") else e.label.partition(":")[0]: e for e in paths}


@invariant()
def engines_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Servers that do not use transformers' Jinja fail on this template, or show the model another prompt."""
    engines = _engines(rendering)
    skipped = []
    for name, engine in engines.items():
        try:
            yield from differences(rendering, engine, name)
        except NotApplicable as reason:
            skipped.append(reason)
    if len(skipped) == len(engines):
        raise skipped[0]


@invariant(severity="warning", once=True)
def engines_take_the_template(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A server on another engine cannot load the template as it is published."""
    for name, engine in _engines(rendering).items():
        if engine.caveat is not None:
            yield Violation("template", Damage.UNSUPPORTED, f"{name}: {engine.caveat}", path=name)
