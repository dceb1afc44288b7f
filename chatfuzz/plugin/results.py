"""The session's results: carried from xdist's workers, saved, summed up and written as reports."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from chatfuzz.data.errors import StorageError
from chatfuzz.data.results import Report, TargetResult
from chatfuzz.data.versions import library_versions
from chatfuzz.data.visible import visible
from chatfuzz.plugin.options import is_nightly
from chatfuzz.plugin.runner import Kind, has_no_case
from chatfuzz.reports import summary
from chatfuzz.reports.github import annotated
from chatfuzz.reports.html import write_html
from chatfuzz.reports.output import write_json
from chatfuzz.reports.text import format_finding
from chatfuzz.runs.check import Job
from chatfuzz.storage.findings import save_finding
from chatfuzz.storage.project import Project

_COLOURS = {"error": "red", "warning": "yellow", "known": "cyan"}


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._results: dict[tuple[str, str], dict[Kind, TargetResult]] = {}
        """By the name of the family and the way from pytest's root to its project."""
        self._parcels: list[str] = []
        self._messages: dict[str, None] = {}
        self._report = Report(strict=bool(config.option.chatfuzz_strict), versions=library_versions())
        self._had_header = False

    def add(self, job: Job, kind: Kind, result: TargetResult) -> None:
        place = os.path.relpath(job.project.root, self._config.rootpath.resolve())
        if self._is_worker:
            self._parcels.append(json.dumps([place, kind, result.model_dump()]))
        else:
            self._enter(place, kind, result)

    def outgoing(self) -> list[str]:
        parcels, self._parcels = self._parcels, []
        return parcels

    def receive(self, parcel: str) -> None:
        """A worker saves findings on its own disk, which may be another machine's."""
        place, kind, data = json.loads(parcel)
        result = TargetResult.model_validate(data)
        self._enter(place, kind, result)
        project = Project((self._config.rootpath.resolve() / place).resolve())
        try:
            for finding in result.failing(strict=True):
                if not has_no_case(finding):
                    saved = finding.model_copy(update={"count": 1})
                    save_finding(project, result.source, saved, replace=True)
        except StorageError as error:
            self._messages[f"Findings were not saved. {error}"] = None

    def _enter(self, place: str, kind: Kind, result: TargetResult) -> None:
        result.family = result.source
        results = self._results.setdefault((result.source, place), {})
        if kind in results and self._config.getoption("dist", None) != "each":
            self._messages["A family ran on several workers. With --dist loadgroup it runs once."] = None
        results[kind] = result

    def _targets(self) -> list[TargetResult]:
        # A stream begins with the regressions, so it has all that their replay has.
        return [kinds.get("stream") or kinds["replay"] for _, kinds in sorted(self._results.items())]

    def pytest_report_header(self) -> str:
        self._had_header = True
        return self._header()

    def _header(self) -> str:
        profile = "nightly" if is_nightly(self._config) else "gate"
        return f"chatfuzz {profile}: {summary.versions(self._report)}"

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = self._config.option
        if self._is_worker or not self._results:
            return
        self._report.targets = self._targets()
        for write, path in ((write_json, option.chatfuzz_json), (write_html, option.chatfuzz_html)):
            try:
                if path is not None:
                    write(self._report, Path(path))
                    self._messages[f"Wrote {path}"] = None
            except StorageError as error:
                self._messages[str(error)] = None
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        if not self._results:
            return
        terminalreporter.section("chatfuzz")
        with annotated(self._targets(), terminalreporter.line):
            self._sum_up(terminalreporter, exitstatus)

    def _sum_up(self, terminalreporter: Any, exitstatus: int) -> None:
        if not self._had_header:
            terminalreporter.line(self._header())
        for target in self._targets():
            for text, style in self._lines(target):
                terminalreporter.line(visible(text), **({style: True} if style else {}))
            if exitstatus == pytest.ExitCode.INTERRUPTED:  # The items that would show them may not have run.
                for finding in target.failing(self._report.strict):
                    terminalreporter.line(f"\n{format_finding(finding)}")
        if any(target.failing(strict=True) for target in self._targets()):
            terminalreporter.line("`chatfuzz promote` lists the new findings, and keeps them as regressions.")
        for message in self._messages:
            terminalreporter.line(visible(message))

    def _lines(self, target: TargetResult) -> Iterator[tuple[str, str | None]]:
        facts = ["not checked" if target.error else summary.counts([target])]
        facts += [summary.counted(target.cases, "case")] if target.cases else []
        facts += [] if target.seed is None else [f"seed {target.seed}"]
        yield f"{target.source}: {', '.join(facts)}", "bold"
        for finding in summary.by_urgency(target.findings):
            status = summary.status_of(finding)
            label, text = ("open", finding.reason) if finding.known else (status, finding.message)
            yield f"  {label:<8} {finding.id}  {text}", _COLOURS[status]
        for note in target.notes:
            yield f"  {'note':<8} {note}", None
