"""The two things that are compared: each a source, a source in another environment, or an adapter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from chatfuzz.compare.sides import Side
from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import Family
from chatfuzz.contracts.schema import Reasoning, Tools
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.diffing.interpreter import OtherReference
from chatfuzz.engine.target import Overrides, Target, load_bundle, target_of
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.serving.registry import notes_on, open_adapter
from chatfuzz.serving.samples import PLAINEST
from chatfuzz.serving.specs import public_spec

# For two adapters and no template: whatever an OpenAI-style gateway may be sent.
_ANY_REQUEST = Contract(tools=Tools(supported=True), reasoning=Reasoning(field="reasoning_content"))


@dataclass(frozen=True)
class Spec:
    source: str | None = None
    adapter: str | None = None
    python: str | None = None

    @classmethod
    def of(cls, given: str, adapter: str | None = None, python: str | None = None) -> Spec:
        """`given` is a source, or an adapter's spec. No Hub id has a colon."""
        is_adapter = (":" in given or given == "minijinja") and not Path(given).exists()
        if is_adapter and adapter:
            raise ChatfuzzError(f"{public_spec(given)}: is an adapter already. Give one adapter for a side.")
        spec = cls(None, given, python) if is_adapter else cls(given, adapter, python)
        if spec.adapter and spec.python:
            raise ChatfuzzError(
                f"{public_spec(spec.adapter)}: an adapter cannot run in another Python. Give only one."
            )
        return spec

    @property
    def label(self) -> str:
        via = public_spec(self.adapter) if self.adapter else self.python
        return " via ".join(filter(None, (self.source, via)))


class TargetSide(Side):
    """A side that can be checked as well."""

    def __init__(self, target: Target, other: OtherReference | None = None) -> None:
        super().__init__(target.subject, target.subject.adapter, other)
        self.target = target


@contextmanager
def open_sides(
    old: Spec, new: Spec, family: Family | None = None, overrides: Overrides | None = None
) -> Iterator[tuple[TargetSide, TargetSide]]:
    overrides = overrides or Overrides()
    # An adapter that stands alone is asked what suits the other side's model.
    fallback = old.source or new.source or overrides.template or overrides.tokenizer
    bundles = [_bundle(spec.source or fallback, family, overrides) for spec in (old, new)]
    with ExitStack() as stack:
        sides = []
        for spec, bundle, partner in zip((old, new), bundles, bundles[::-1], strict=True):
            bundle = _with_tokens_of(partner, bundle)
            contract = family.contract if family else None if bundle.templates["default"] else _ANY_REQUEST
            target, other = target_of(bundle, contract), None
            target.notes = list(bundle.notes)
            subject = stack.enter_context(closing(target.subject))
            if spec.adapter:
                root = family.folder.parent.parent if family else None
                subject.adapter = open_adapter(
                    spec.adapter, bundle, root=root, settings=subject.contract.adapter
                )
                subject.adapter.serve(PLAINEST)  # A dead server ends the run before it starts.
                target.notes += notes_on(subject.adapter)
            elif spec.python:
                other = OtherReference(bundle, spec.python, overrides.trust_remote_code)
                stack.enter_context(closing(other))
                target.notes.append(f"{spec.python} has transformers {other.versions['transformers']}.")
            sides.append(TargetSide(target, other))
        yield sides[0], sides[1]


def _bundle(source: str | None, family: Family | None, overrides: Overrides) -> Bundle:
    if source is None and not (family and family.contract.source):
        return Bundle("", {"default": ""})
    return load_bundle(source, family, overrides)


def _with_tokens_of(partner: Bundle, bundle: Bundle) -> Bundle:
    """Stand-ins for BOS and EOS would differ from real tokens in every prompt, and tell nothing."""
    if bundle.special_tokens != STAND_INS or partner.special_tokens == STAND_INS:
        return bundle
    note = f"{bundle.source} is a bare template, so it was given the tokens of {partner.source}."
    return replace(
        partner,
        source=bundle.source,
        templates=bundle.templates,
        template_copies={},
        notes=(*bundle.notes, note),
    )
