"""Put a subject together from a source, a family, or both."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import FILE, Family
from chatfuzz.data.errors import ContractError, ServingError
from chatfuzz.inference.infer import infer
from chatfuzz.inference.pairing import paired
from chatfuzz.loading.analysis import analyse
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from chatfuzz.rendering.subject import Subject
from chatfuzz.serving.importing import import_function, names_function
from chatfuzz.serving.intent import Intent
from chatfuzz.serving.parity import Parity
from chatfuzz.serving.registry import notes_on, open_adapter, open_parser
from chatfuzz.serving.served import Served
from chatfuzz.serving.specs import public_spec
from chatfuzz.storage.regressions import Regression


@dataclass(frozen=True)
class Overrides:
    """What a caller puts in place of the source's or the family's own."""

    tokenizer: str | None = None
    template: str | None = None
    template_name: str | None = None
    adapter: str | None = None
    parser: str | None = None
    expected: str | None = None
    trust_remote_code: bool = False
    like: str | None = None
    keep_text: bool = False
    """Reports and saved findings may quote the `like` file."""


@dataclass
class Target:
    source: str
    """As it was given; for a family's own model, the family's name."""
    subject: Subject
    family: Family | None = None
    regressions: list[Regression] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    explained: bool = False
    """A person reads its findings, so they get places and remedies."""


def open_target(
    source: str | None, family: Family | None = None, overrides: Overrides | None = None
) -> Target:
    """With no source, the family's own model. With no family, an inferred contract.

    Close its `subject` after use.
    """
    overrides = overrides or Overrides()
    bundle = load_bundle(source, family, overrides)
    served = family and (family.contract.adapter or family.contract.parser)
    bundle = paired(bundle, keep_tokenizer=bool(served or overrides.adapter or overrides.parser))
    target = target_of(bundle, family.contract if family else None)
    target.source, target.family = source or (family.name if family else ""), family
    target.explained = True
    if family:
        _check_reasoning_field(family, bundle)
    with ExitStack() as on_failure:
        on_failure.callback(target.subject.close)
        _connect(target.subject, family, overrides)
        if (adapter := target.subject.adapter) is not None:
            Parity.of(adapter, target.subject).calibrate()  # A dead server ends the run before it starts.
            target.notes += notes_on(adapter)
        if (parser := target.subject.parser) and parser.note and parser.note not in target.notes:
            target.notes.append(parser.note)
        on_failure.pop_all()
    return target


def target_of(bundle: Bundle, contract: Contract | None = None) -> Target:
    reference = Reference(bundle)
    subject, notes = (
        (Subject(reference, contract.bound(bundle.special_tokens)), []) if contract else infer(reference)
    )
    return Target(bundle.source, subject, notes=[*bundle.notes, *notes])


def load_bundle(source: str | None, family: Family | None, overrides: Overrides) -> Bundle:
    tokenizer, template, name, revision = (
        overrides.tokenizer,
        overrides.template,
        overrides.template_name,
        None,
    )
    if source is None:
        own = family.contract.source if family else None
        if family is None or own is None:
            where = f"{family.folder / FILE} has no [source]" if family else "There is no source"
            raise ContractError(
                f"{where}, so there is no model to check. Name a source to hold to this contract."
            )
        source, revision, name = _beside(family, own.location), own.revision, name or own.template_name
        tokenizer = tokenizer or (own.tokenizer and _beside(family, own.tokenizer))
        template = template or (own.template and _beside(family, own.template))
    return load(
        source,
        tokenizer=tokenizer,
        template=template,
        template_name=name,
        revision=revision,
        trust_remote_code=overrides.trust_remote_code,
    )


def _beside(family: Family, location: str) -> str:
    """A path in a contract starts at the family's folder. Anything else is a Hub id."""
    path = family.folder / Path(location).expanduser()
    is_path = (
        path.exists()
        or location.startswith((".", "/", "~"))
        or location.endswith((".jinja", ".json", ".gguf"))
    )
    return str(path) if is_path else location


def _check_reasoning_field(family: Family, bundle: Bundle) -> None:
    name = family.contract.reasoning.field
    analysis = analyse(*bundle.templates.values())
    # A template that does not compile reads nothing, and has a finding of its own.
    if name and analysis.keys and name not in analysis.keys.keys() | analysis.compared:
        raise ContractError(
            f"{family.folder / FILE}: reasoning.field: the template of {bundle.source} never reads {name!r}. "
            "Name the key that it does read, or use a contract without reasoning."
        )


def _connect(subject: Subject, family: Family | None, overrides: Overrides) -> None:
    adapter, parser = subject.contract.adapter, subject.contract.parser
    root = family.folder.parent.parent if family else None
    # First, since a server that is started for the parser can be the adapter too.
    if spec := overrides.parser or (parser.spec if parser else None):
        subject.parser = open_parser(spec, subject.bundle, root=root, settings=parser)
    if spec := overrides.adapter or (adapter.spec if adapter else None):
        subject.adapter = open_adapter(spec, subject.bundle, root=root, settings=adapter)
    if adapter and adapter.engines:
        subject.engines = [open_adapter(engine, subject.bundle, root=root) for engine in adapter.engines]
    expected = overrides.expected or (adapter.expected if adapter else None)
    if subject.adapter is None or subject.adapter.engine:
        if overrides.expected:
            raise ServingError(
                "--expected says what a gateway means to send. Name the gateway with --adapter."
            )
    elif expected and not names_function(expected):
        raise ServingError(f"{public_spec(expected)!r} names no `expected`. Give it as module:function.")
    else:
        subject.intent = Intent(
            subject, import_function(expected, root) if expected else None, expected, adapter
        )
    if subject.adapter is not None:
        subject.served = Served
