"""The two things that are compared: each a source, a source in another environment, or an adapter."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import Family
from chatfuzz.contracts.schema import Reasoning, Tools
from chatfuzz.data.case import Case
from chatfuzz.data.errors import ChatfuzzError
from chatfuzz.data.serving import Adapter
from chatfuzz.diffing.interpreter import OtherReference
from chatfuzz.engine.target import Overrides, Target, load_bundle, target_of
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.adapters import open_adapter, sound_out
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


@dataclass(frozen=True)
class Prompt:
    text: str | None = None
    ids: list[int] | None = None
    """Only as an adapter gave them. A reference's are encoded when they are needed."""


class Side:
    def __init__(self, target: Target, other: OtherReference | None = None) -> None:
        self.target = target
        self.subject = target.subject
        self.bundle = target.subject.bundle
        self.adapter: Adapter | None = target.subject.adapter
        self.other = other
        self.reference: Reference = other or target.subject.reference

    @classmethod
    def of(cls, bundle: Bundle, contract: Contract | None = None) -> Side:
        return cls(target_of(bundle, contract))

    @property
    def has_template(self) -> bool:
        return bool(self.bundle.templates["default"])

    def answer(self, case: Case) -> Prompt | Failure | None:
        """None where the case is past a server's context, which says nothing about its prompts."""
        if self.adapter is None:
            outcome = self.other.render(case) if self.other else self.subject.prompt(case)
            return outcome if isinstance(outcome, Failure) else Prompt(outcome)
        reply = self.adapter.serve(case)
        if reply.refusal is not None:
            return None if reply.too_long else Failure("refused", "refusal", reply.refusal)
        return Prompt(reply.text, reply.ids)

    def encode(self, text: str) -> list[int] | None:
        return None if self.adapter or self.bundle.tokenizer is None else self.reference.encode(text)


@contextmanager
def open_sides(
    old: Spec, new: Spec, family: Family | None = None, overrides: Overrides | None = None
) -> Iterator[tuple[Side, Side]]:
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
            stack.enter_context(closing(target.subject))
            if spec.adapter:
                _connect(target.subject, spec.adapter, family)
                target.notes += sound_out(target.subject.adapter) if target.subject.adapter else []
            elif spec.python:
                other = OtherReference(bundle, spec.python, overrides.trust_remote_code)
                stack.enter_context(closing(other))
                target.notes.append(f"{spec.python} has transformers {other.versions['transformers']}.")
            sides.append(Side(target, other))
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


def _connect(subject: Subject, spec: str, family: Family | None) -> None:
    root = family.folder.parent.parent if family else None
    subject.adapter = open_adapter(spec, subject.bundle, root=root, settings=subject.contract.adapter)
