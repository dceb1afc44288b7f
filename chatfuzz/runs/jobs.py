"""From the sources and families that a user names to the jobs of a run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from chatfuzz.contracts.family import FILE, Family, bundled_folder, family_folders, load_family
from chatfuzz.data.errors import ContractError
from chatfuzz.data.results import TargetResult
from chatfuzz.engine.target import Overrides
from chatfuzz.runs.check import Job
from chatfuzz.storage.files import listing
from chatfuzz.storage.project import Project


def plan(
    project: Project, sources: Sequence[str], families: Sequence[str], overrides: Overrides
) -> list[Job | TargetResult]:
    """A job for each target, in order. One whose contract cannot be read already has its result."""
    if not sources:
        return _of_families(project, families, overrides)
    if len(set(families)) > 1:
        raise ContractError("Sources are held to one contract. Give --family once.")
    try:
        family = load_family(families[0], project.families_dir) if families else None
    except ContractError as error:
        return [TargetResult(source=source, error=str(error)) for source in sources]
    return [Job(_home(family, project), source, family, overrides) for source in sources]


def _of_families(project: Project, names: Sequence[str], overrides: Overrides) -> list[Job | TargetResult]:
    planned: list[Job | TargetResult] = []
    wanted: Sequence[str | Path] = names or family_folders(project.families_dir)
    for name in dict.fromkeys(wanted):
        try:
            family = load_family(name, project.families_dir)
        except ContractError as error:
            planned.append(TargetResult(source=Path(name).name, family=Path(name).name, error=str(error)))
            continue
        if names or family.contract.source is not None:
            planned.append(Job(_home(family, project), None, family, overrides))
    if not planned:
        raise ContractError(
            f"{project.root}: no families/NAME/{FILE} here has a [source], so there is no model to check. "
            "Name a source, or make a family with `chatfuzz init SOURCE --name NAME`."
        )
    return planned if names else [*planned, *_orphans(project)]


def _orphans(project: Project) -> Iterator[TargetResult]:
    """After a family is renamed, nothing would replay its regressions, and nobody would notice."""
    for folder in dict.fromkeys(path.parent for path in listing(project.regressions_dir, "*/*.json")):
        if not (project.families_dir / folder.name / FILE).is_file():
            error = f"{folder}: no family has this name, so nothing replays it. Rename it, or delete it."
            yield TargetResult(source=folder.name, family=folder.name, error=error)


def _home(family: Family | None, project: Project) -> Project:
    """A family that was named by its folder has its regressions and properties in its own project."""
    if family is None:
        return project
    parent = family.folder.parent
    linked = (project.families_dir / family.name).resolve() == family.folder
    if linked or parent.name != project.families_dir.name or parent == bundled_folder().resolve():
        return project
    return Project(parent.parent)
