"""The items. Each reads its verdict from its family's one result."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import pytest

from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Finding, Problem, TargetResult
from chatfuzz.data.visible import visible
from chatfuzz.plugin.runner import Kind, Runner, has_no_case
from chatfuzz.reports.summary import outcomes
from chatfuzz.reports.text import format_finding, format_problem
from chatfuzz.runs.check import Job
from chatfuzz.storage.regressions import read_regression

GATES = {"lock": "lock", "snapshots": "snapshot", "regressions": "regression"}
"""The items that a family has besides its properties, each with its kind of problem."""


@dataclass
class Member:
    """A family of a project, as its items see it."""

    job: Job
    runner: Runner
    error: str | None = None
    """What is wrong with the family before anything is run."""
    told_by: dict[str, str] = field(default_factory=dict)
    """The item that printed each error, which the others point to."""


class FamilyItem(pytest.Item):
    kind: ClassVar[Kind] = "stream"

    def __init__(self, *, member: Member, line: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self.member = member
        self._line = line
        if hasattr(self.config.option, "dist"):  # Without xdist the mark is unknown.
            self.add_marker(pytest.mark.xdist_group(f"chatfuzz-{member.job.name}"))

    def setup(self) -> None:
        """What fails here is an error to pytest: the family was not checked."""
        member = self.member
        self.result = member.runner.result(member.job, self.kind, member.error)
        if error := self.result.error or self._unfinished(self.result):
            first = member.told_by.setdefault(error, self.nodeid)
            _fail(error if first == self.nodeid else f"{member.job.name} was not checked: see {first}")

    def _unfinished(self, result: TargetResult) -> str | None:
        """A worker that had to be stopped leaves its one finding, and no count."""
        return None if result.cases else next((f.message for f in result.findings if has_no_case(f)), None)

    def _judge(self, findings: list[Finding], problems: list[Problem]) -> None:
        if findings or problems:
            _fail("\n\n".join([*map(format_finding, findings), *map(format_problem, problems)]))

    def _failing(self) -> list[Finding]:
        return self.result.failing(bool(self.config.option.chatfuzz_strict))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._line, self.name


class PropertyItem(FamilyItem):
    @property
    def _property(self) -> str:
        return self.name.partition("[")[0]

    def _unfinished(self, result: TargetResult) -> str | None:
        own = any(finding.property == self._property for finding in result.findings)
        return None if own else super()._unfinished(result)

    def runtest(self) -> None:
        cut_short = [p for p in self.result.problems if p.kind == "unchecked" and p.name == self._property]
        self._judge([finding for finding in self._failing() if finding.property == self._property], cut_short)
        outcome = outcomes(self.result).get(self._property)
        if outcome is None:
            _fail(f"The run has no property {self._property}. Bind it to a name in a file of properties/.")
        if outcome.status == "not run":
            pytest.skip(visible(outcome.detail))


class GateItem(FamilyItem):
    def runtest(self) -> None:
        kind = GATES[self.name.partition("[")[0]]
        self._judge([], [problem for problem in self.result.problems if problem.kind == kind])


class RegressionItem(FamilyItem):
    kind = "replay"

    def setup(self) -> None:
        try:
            read_regression(self.path)
        except StorageError as error:
            _fail(str(error))
        super().setup()

    def runtest(self) -> None:
        id, result = self.path.stem, self.result
        self._judge([f for f in self._failing() if f.id == id], [p for p in result.problems if p.name == id])
        for note in result.notes:
            if f" {id} " in note:
                pytest.skip(visible(note))


class RegressionFile(pytest.File):
    def __init__(self, *, member: Member, **options: Any) -> None:
        super().__init__(**options)
        self._member = member

    def collect(self) -> Iterator[pytest.Item]:
        yield RegressionItem.from_parent(self, name="replay", member=self._member)


def property_module(parent: pytest.Collector, path: Path) -> pytest.Module:
    """pytest rewrites assertions only in files that `python_files` names, unless it is asked to."""
    name = f"{path.parent.name}.{path.stem}" if (path.parent / "__init__.py").exists() else path.stem
    if name not in sys.modules:
        pytest.register_assert_rewrite(name)
    return pytest.Module.from_parent(parent, path=path)


def _fail(text: str) -> NoReturn:
    raise pytest.fail.Exception(visible(text, keep="\n"), pytrace=False) from None
