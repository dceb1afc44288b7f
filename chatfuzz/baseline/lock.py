"""What a family is pinned to: `families/NAME/lock.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from chatfuzz.data.migrations import newest
from chatfuzz.data.results import Evidence, Problem, Side
from chatfuzz.data.versions import library_versions
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.stated import PROCESSOR
from chatfuzz.loading.syntax import unix_lines
from chatfuzz.rendering.evidence import evidence_of
from chatfuzz.storage import files

LOCK = "lock.json"
_TEXT_FILES = {".json", ".jinja", ".txt"}


class LockedTemplate(files.Strict):
    sha256: str
    lines: list[str] | None
    """The exact text, with each line's ending: inside JSON strings, no checkout can convert it.
    None where the contract says not to keep it."""

    @classmethod
    def of(cls, text: str, keep: bool = True) -> LockedTemplate:
        return cls(sha256=files.sha256(text), lines=re.findall(r"[^\n]*\n|[^\n]+", text) if keep else None)

    @property
    def text(self) -> str:
        return "".join(self.lines or ())

    @model_validator(mode="after")
    def _matches(self) -> Self:
        if self.lines is not None and files.sha256(self.text) != self.sha256:
            raise ValueError("the template's text does not have its SHA-256, so the lock was edited by hand")
        return self


class LockedFile(files.Strict):
    sha256: str
    content: str
    """The SHA-256 of what matters: a text file with LF line endings and no BOM."""


class Lock(files.Stored):
    kind_of_file = "lock"
    format: int = newest("lock")
    repository: str | None
    revision: str | None
    templates: dict[str, LockedTemplate]
    files: dict[str, LockedFile]
    serving: dict[str, Any]
    versions: dict[str, str]
    special_tokens: dict[str, str] | None
    """What the templates were given as `bos_token` and the like."""
    samples: int | None = None
    """How many prompts `samples.json` holds."""


def make_lock(bundle: Bundle, serving: Mapping[str, Any], keep_template: bool = True) -> Lock:
    return Lock(
        repository=bundle.repository,
        revision=bundle.revision,
        templates={
            name: LockedTemplate.of(text, keep_template) for name, text in sorted(bundle.templates.items())
        },
        files={
            name: _locked_file(bundle.files[name], digest) for name, digest in sorted(bundle.hashes().items())
        },
        serving=_as_stored(dict(serving)),
        versions=library_versions(),
        special_tokens=bundle.special_tokens,
    )


def read_lock(folder: Path) -> Lock | None:
    """The lock of a family's folder, or None if it has none."""
    return files.read_model(folder / LOCK, Lock) if (folder / LOCK).exists() else None


def write_lock(folder: Path, lock: Lock) -> None:
    """Write a first lock. Later changes go through `approve`, which records why."""
    files.write_model(folder / LOCK, lock)


def compare(lock: Lock | None, current: Lock) -> tuple[list[Problem], list[str]]:
    """What changed since the lock: problems, which fail the run, and notes, which do not."""
    if lock is None:
        return [Problem(kind="lock", name=LOCK, message="The family has no lock.")], []
    problems, notes = [], []

    def changed(name: str, message: str, evidence: Evidence | None = None) -> None:
        problems.append(Problem(kind="lock", name=name, message=message, evidence=evidence))

    for name, old, new in _differences(_facts(lock), _facts(current)):
        changed(name, f"It was {old or 'not set'} and is now {new or 'not set'}.")

    for name, was, now in _differences(lock.templates, current.templates):
        if was and now and None in (was.lines, now.lines):
            if was.sha256 != now.sha256:
                changed(f"template {name}", _what_became(was, now))
            else:
                notes.append(f"`keep_template` has changed. The next approval applies it to '{name}'.")
        elif was and now and unix_lines(was.text) == unix_lines(now.text):
            notes.append(
                f"The template '{name}' differs from the lock only in its line endings (a git checkout can "
                "convert them). Jinja reads both alike."
            )
        else:
            sides = (
                Side(label="now", text=now.text if now else ""),
                Side(label="locked", text=was.text if was else ""),
            )
            changed(f"template {name}", _what_became(was, now), evidence_of(*sides))

    for name, was, now in _differences(lock.files, current.files):
        if was and now and was.content == now.content:
            notes.append(
                f"{name} differs from the lock only in its line endings or byte order mark (a git checkout "
                "or an editor can change them). Its content is the same."
            )
        elif not was and name.endswith(PROCESSOR) and lock.special_tokens is None:
            # Only the locks of release 0.1.0 lack the special tokens, and it did not read this file.
            notes.append(
                f"{name} holds a template, and the lock is too old to pin it. The next approval will."
            )
        else:
            changed(name, _what_became(was, now))

    for name, old, new in _differences(lock.versions, current.versions):
        notes.append(
            f"{name} was {old or 'not installed'} in the lock and is now {new or 'not installed'}. "
            "The approved prompts decide whether that matters."
        )
    return problems, notes


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(key, old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)]


def _facts(lock: Lock) -> dict[str, str]:
    """Each stated fact by its dotted name, as JSON text, which tells 1 from true."""

    def flat(prefix: str, table: Mapping[str, Any]) -> dict[str, str]:
        facts: dict[str, str] = {}
        for key, value in table.items():
            if isinstance(value, dict):
                facts |= flat(f"{prefix}{key}.", value)
            elif value is not None:
                facts[prefix + key] = files.dumps(value, indent=None)
        return facts

    return flat("", lock.model_dump(include={"repository", "revision", "serving"}))


def _what_became(was: LockedFile | LockedTemplate | None, now: LockedFile | LockedTemplate | None) -> str:
    if was and now:
        return f"It changed: its SHA-256 was {was.sha256[:12]} and is now {now.sha256[:12]}."
    return "It is in the lock, but no longer in use." if was else "It is in use, but not in the lock."


def _as_stored(value: dict[str, Any]) -> dict[str, Any]:
    """What a read will give back: a TOML date, for one, becomes a string."""
    stored: dict[str, Any] = json.loads(json.dumps(value, default=str))
    return stored


def _locked_file(path: Path, digest: str) -> LockedFile:
    if path.suffix not in _TEXT_FILES:
        return LockedFile(sha256=digest, content=digest)
    return LockedFile(sha256=digest, content=files.sha256(files.as_on_unix(files.read_bytes(path))))
