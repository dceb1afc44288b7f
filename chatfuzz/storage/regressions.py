"""Promoted findings: `regressions/FAMILY/ID.json`."""

from __future__ import annotations

from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Literal

from packaging.specifiers import SpecifierSet
from pydantic import Field, field_validator

from chatfuzz.data.errors import StorageError
from chatfuzz.data.migrations import newest
from chatfuzz.data.results import Finding, Severity
from chatfuzz.data.visible import quoted
from chatfuzz.storage.files import Stored, listing, read_model, write_model
from chatfuzz.storage.project import Project, check_name

Status = Literal["open", "fixed"]


class Regression(Stored):
    kind_of_file = "regression"
    format: int = newest("regression")
    id: str
    family: str
    status: Status
    """An `open` one must still fail, and a `fixed` one must pass."""
    reason: str
    resolution: str | None = None
    """The reason given when an open one was marked as fixed."""
    only_with: dict[str, str] = Field(default_factory=dict)
    """For a library's own defect: the versions that have it, such as `{"transformers": ">=5"}`."""
    property: str
    severity: Severity
    field: str = ""
    damage: str = ""
    features: list[str] = Field(default_factory=list)
    path: str = "reference"
    covers: list[str] | None = None
    """The places and characters that it excuses. None: those that its own case shows."""
    message: str
    case: dict[str, Any]

    @field_validator("case")
    @classmethod
    def _has_messages(cls, case: dict[str, Any]) -> dict[str, Any]:
        messages = case.get("messages")
        if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
            raise ValueError('"messages" must be a list of objects')
        return case

    @field_validator("only_with")
    @classmethod
    def _has_specifiers(cls, versions: dict[str, str]) -> dict[str, str]:
        for specifier in versions.values():
            SpecifierSet(specifier)
        return versions

    def unmet(self) -> str | None:
        """The first of `only_with` that the installed libraries do not meet."""
        for library, specifier in self.only_with.items():
            installed = next((found.version for found in distributions(name=library)), None)
            if installed is None or not SpecifierSet(specifier).contains(installed, prereleases=True):
                return f"{library}{specifier}"
        return None

    @classmethod
    def of(cls, finding: Finding, family: str, status: Status, reason: str) -> Regression:
        shared = finding.model_dump(include=set(cls.model_fields) - {"reason"})
        return cls(**shared, family=family, status=status, reason=reason)


def regression_path(project: Project, family: str, id: str) -> Path:
    return project.regressions_dir / check_name(family) / f"{check_name(id, 'finding id')}.json"


def read_regression(path: Path) -> Regression:
    regression = read_model(path, Regression)
    if (regression.family, regression.id) != (path.parent.name, path.stem):
        raise StorageError(
            f"{path}: it holds {quoted(regression.id)} of the family {quoted(regression.family)}, which is "
            'not what its path says. Move it to regressions/FAMILY/ID.json, or correct "family" and "id".'
        )
    return regression


def read_regressions(project: Project, family: str | None = None) -> list[Regression]:
    """A family's regressions by id, or those of every family."""
    folder = "*" if family is None else check_name(family)
    return [read_regression(path) for path in listing(project.regressions_dir, f"{folder}/*.json")]


def write_regression(project: Project, regression: Regression) -> Path:
    path = regression_path(project, regression.family, regression.id)
    write_model(path, regression)
    return path
