"""Make a family of a source: its contract, lock, snapshots and samples."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from chatfuzz.baseline.declaring import declared
from chatfuzz.baseline.first_snapshots import first_snapshots
from chatfuzz.baseline.lock import make_lock, write_lock
from chatfuzz.baseline.samples import take_samples, write_samples
from chatfuzz.baseline.snapshots import write_snapshots
from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import FILE, Family, bundled_folder, family_folders, load_family, overlay
from chatfuzz.contracts.schema import Source
from chatfuzz.contracts.serving import AdapterTable, ParserTable
from chatfuzz.contracts.writing import to_toml
from chatfuzz.data.errors import ContractError, StorageError
from chatfuzz.engine.target import Overrides, Target, open_target
from chatfuzz.engine.usable import require_usable
from chatfuzz.inference.recognition import recognise
from chatfuzz.loading.hub import fetch
from chatfuzz.loading.sources import is_hub_id
from chatfuzz.serving.importing import names_function
from chatfuzz.serving.specs import public_spec
from chatfuzz.storage import files
from chatfuzz.storage.project import Project


@dataclass(frozen=True)
class NewFamily:
    extends: str | None
    snapshots: list[str]
    notes: list[str]
    """What a person should review in the contract."""


def make_family(
    project: Project, name: str, source: str, base: Family | None, overrides: Overrides
) -> NewFamily:
    """With a `base` the source is held to that contract. Without, its own is inferred and made strict."""
    folder = project.family_dir(name)
    _refuse_taken(project, name)
    target = open_target(source, base, overrides)
    with closing(target.subject):
        require_usable(target)
        contract = (base.contract if base else declared(target.subject)).model_copy(
            update={"source": _source(source, overrides, folder, project.root), "extends": None}
        )
        contract = _connected(contract, overrides)
        base = base or _recognised(target, contract, project)
        text = _written(contract, base, folder, target.notes)
        subject = target.subject.under(contract)
        cases, samples = first_snapshots(subject), take_samples(subject)
        lock = make_lock(subject.bundle, contract.serving).model_copy(
            update={"samples": len(samples.samples)}
        )
        with files.exclusive(project.root):
            _refuse_taken(project, name)
            # The contract is what makes the folder a family, so it comes last: a kill leaves no half of one.
            write_snapshots(folder, target.subject.reference, cases)
            write_samples(folder, samples)
            write_lock(folder, lock)
            files.write_bytes(folder / FILE, text.encode())
    return NewFamily(
        tomllib.loads(text).get("extends"), list(cases), [*target.notes, *_left_out(project, overrides)]
    )


def _refuse_taken(project: Project, name: str) -> None:
    path = project.family_dir(name) / FILE
    if path.exists():
        raise StorageError(
            f"{path}: the family exists, and was left as it is. Choose another --name, or accept a changed "
            "model with `chatfuzz approve --reason TEXT`."
        )
    for folder in family_folders(project.families_dir) if (bundled_folder() / name).is_dir() else ():
        if load_family(folder).contract.extends == name:
            raise ContractError(
                f"{folder / FILE} extends the bundled '{name}', and a family of that name beside it would "
                "take its place. Choose another --name."
            )


def _connected(contract: Contract, overrides: Overrides) -> Contract:
    for key, table in (
        ("adapter", contract.adapter or AdapterTable()),
        ("parser", contract.parser or ParserTable()),
    ):
        if spec := getattr(overrides, key):
            contract = contract.model_copy(update={key: table.model_copy(update={"spec": public_spec(spec)})})
    if overrides.expected:
        contract = contract.having("adapter", expected=overrides.expected)
    return contract


def _left_out(project: Project, overrides: Overrides) -> Iterator[str]:
    """What this command had, and later runs of the family will not."""
    if overrides.trust_remote_code:
        yield "--trust-remote-code is never recorded. Give it to each command that needs it."
    for spec in filter(None, (overrides.adapter, overrides.parser, overrides.expected)):
        module = spec.partition(":")[0].partition(".")[0]
        if public_spec(spec) != spec:
            yield f"{public_spec(spec)} is recorded without its credentials. Set CHATFUZZ_API_KEY instead."
        elif names_function(spec) and _holds(Path.cwd(), module) and not _holds(project.root, module):
            yield f"{module} lies in the current folder. Move it to {project.root}, or install it."


def _holds(folder: Path, module: str) -> bool:
    return PathFinder.find_spec(module, [str(folder)]) is not None


def _recognised(target: Target, contract: Contract, project: Project) -> Family | None:
    base = recognise(contract, target.subject.bundle)
    # `extends` would find the project's own family of that name first.
    return None if base is None or (project.families_dir / base.name / FILE).exists() else base


def _written(contract: Contract, base: Family | None, folder: Path, notes: list[str]) -> str:
    if base is None:
        return to_toml(contract, notes=notes)
    by_name = base.folder.parent == folder.parent or (
        base.folder.parent == bundled_folder().resolve() and not (folder.parent / base.name / FILE).exists()
    )
    extends = base.name if by_name else Path(os.path.relpath(base.folder, folder)).as_posix()
    extending = contract.model_copy(update={"extends": extends, "description": ""})
    text = to_toml(extending, base.contract, notes)
    inherited = base.contract.model_dump(exclude={"source", "description"}, exclude_none=True)
    if Contract.model_validate(overlay(inherited, tomllib.loads(text))) == extending:
        return text
    # TOML cannot unset a key, so a template that lacks something of its base stands alone.
    return to_toml(contract.model_copy(update={"description": f"A variant of {base.name}."}), notes=notes)


def _source(source: str, overrides: Overrides, folder: Path, root: Path) -> Source:
    def pinned(given: str) -> str:
        if not is_hub_id(given):
            return _path_from(folder, given, root)
        repository, _, revision = given.partition("@")
        commit = fetch(repository, revision or "main", code=overrides.trust_remote_code).folder.name
        return f"{repository}@{commit}"

    location, revision = pinned(source).split("@") if is_hub_id(source) else (pinned(source), None)
    return Source(
        location=location,
        revision=revision,
        tokenizer=overrides.tokenizer and pinned(overrides.tokenizer),
        template=overrides.template and pinned(overrides.template),
        template_name=overrides.template_name,
        like=overrides.like and _path_from(folder, overrides.like, root),
    )


def _path_from(folder: Path, given: str, root: Path) -> str:
    """Relative where the model is likely to move with the project: inside it, or named by a relative path."""
    named = Path(given).expanduser() if given.startswith("~/") else Path(given)
    # The last link stays: it may be the name under which the user swaps one model for another.
    path = named.resolve() if named.name in ("", "..") else named.parent.resolve() / named.name
    if (named.is_absolute() and not path.is_relative_to(root)) or path.drive != folder.drive:
        return path.as_posix()
    relative = Path(os.path.relpath(path, folder.resolve())).as_posix()
    return relative if relative.startswith(".") else f"./{relative}"
