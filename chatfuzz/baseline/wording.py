"""The approved template of a family: its own, or that of the model which it extends."""

from __future__ import annotations

from dataclasses import replace

from chatfuzz.baseline.approvals import read_record
from chatfuzz.baseline.lock import LOCK, Lock, read_lock
from chatfuzz.contracts.family import Family
from chatfuzz.data.errors import ChatfuzzError, ContractError
from chatfuzz.engine.target import Overrides, load_bundle
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.syntax import unix_lines
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage import files


def wording_of(family: Family) -> Family | None:
    """A fine-tune is held to its base's wording, until its own is approved."""
    inherited = wording_of(family.base) if family.base else None
    if inherited is not None and not read_record(family.folder).own_wording:
        return inherited
    return family if read_lock(family.folder) else inherited


def hold_to_wording(
    subject: Subject, family: Family, *, own_model: bool, trust_remote_code: bool = False
) -> None:
    """Give a subject the approved template. It costs nothing more where that is the subject's own."""
    owner = wording_of(family)
    lock = read_lock(owner.folder) if owner else None
    if owner is None or lock is None:
        return
    bundle = subject.bundle
    try:
        templates = _templates(owner, lock, bundle, trust_remote_code)
    except ChatfuzzError:
        if own_model and owner is family:
            return  # The lock reports that the template has changed.
        raise
    # Stand-ins would differ from real tokens in every prompt, and tell nothing.
    real = lock.special_tokens is not None and STAND_INS not in (lock.special_tokens, bundle.special_tokens)
    used = {
        name: text
        for name, text in (lock.special_tokens or {}).items()
        if name in "".join(templates.values())
    }
    tokens = bundle.special_tokens | (used if real else {})
    subject.pinned = True
    if tokens != bundle.special_tokens or _as_read(templates) != _as_read(bundle.templates):
        approved = replace(bundle, templates=templates, special_tokens=tokens, template_copies={})
        subject.approved = Subject(Reference(approved), subject.contract)


def _as_read(templates: dict[str, str]) -> dict[str, str]:
    return {name: unix_lines(text) for name, text in templates.items()}


def _templates(owner: Family, lock: Lock, at_hand: Bundle, trust_remote_code: bool) -> dict[str, str]:
    """From the lock. Where that keeps only their hashes, from the source that it pins."""
    if all(template.lines is not None for template in lock.templates.values()):
        return {name: template.text for name, template in lock.templates.items()}
    hashes = {name: template.sha256 for name, template in lock.templates.items()}

    def locked(bundle: Bundle) -> bool:
        return hashes == {name: files.sha256(text) for name, text in bundle.templates.items()}

    if locked(at_hand):
        return at_hand.templates
    if owner.contract.source and lock.repository:
        owner = replace(
            owner, contract=owner.contract.having("source", location=lock.repository, revision=lock.revision)
        )
    pinned = load_bundle(None, owner, Overrides(trust_remote_code=trust_remote_code))
    if not locked(pinned):
        raise ContractError(
            f"{owner.folder / LOCK}: it keeps only the hash of the approved template, and the family's "
            "source no longer has that template. Restore it, or accept the new one with `chatfuzz approve`."
        )
    return pinned.templates
