"""What `diff` found, on the terminal. Its files are those of any report, with a difference as a finding."""

from __future__ import annotations

from rich.console import Console
from rich.text import Text

from chatfuzz.data.results import Finding, Report
from chatfuzz.data.visible import visible
from chatfuzz.diffing.diff import DiffResult
from chatfuzz.diffing.groups import GROUPS
from chatfuzz.reports.summary import counted, not_run, status_of
from chatfuzz.reports.terminal import show
from chatfuzz.reports.text import STYLES, clipped, finding_lines, finding_text, problem_text, rows

_WHOLE = 3


class DiffReport(Report):
    targets: list[DiffResult] = []  # type: ignore[assignment]  # noqa: RUF012 - pydantic copies defaults

    def with_findings_as_notes(self) -> Report:
        """For the formats that know nothing of what appeared or went away."""
        targets = [
            target.model_copy(update={"notes": [*target.notes, *_noted(target)]}) for target in self.targets
        ]
        return self.model_copy(update={"targets": targets})


def _noted(result: DiffResult) -> list[str]:
    lists = {"Appeared": result.appeared, "Went away": result.gone}
    return [f"{word}: {_line(finding).plain}" for word, findings in lists.items() for finding in findings]


def _line(finding: Finding) -> Text:
    message = visible(clipped(finding.message, 160))
    return Text.assemble((finding.severity, STYLES[finding.severity]), f" {visible(finding.id)}  {message}")


def print_differences(result: DiffResult, console: Console, aside: Console, verbose: bool = False) -> None:
    """Nothing goes to `console` if nothing differs. The notes and the totals go `aside`.

    The first few of the urgent groups are shown with their cases, and then every group as a list.
    """
    ascii_only = not console.encoding.startswith("utf")
    groups = {name: [f for f in result.findings if f.group == name] for name in GROUPS}
    whole = result.findings
    if not verbose and len(whole) > _WHOLE:
        whole = [f for name in GROUPS[:2] for f in groups[name][:_WHOLE]]
    for finding in whole:
        rest = finding_text(finding, ascii_only, verbose=verbose)[len(status_of(finding)) :]
        show(console, Text.assemble(("differs", STYLES["error"]), rest))
        show(console)
    for name, changes in groups.items():
        if changes:
            show(console, f"{name.capitalize()} ({len(changes)})", "bold")
        for line in finding_lines(changes, labelled=False):
            show(console, line)
    if len(whole) < len(result.findings):
        show(console, "--verbose shows each difference with its case.", "dim")
    for label, findings in (("appeared", result.appeared), ("went away", result.gone)):
        for line in rows(label, map(_line, findings)):
            show(console, line)
    skipped = [f"{reason}: {', '.join(names)}" for reason, names in not_run(result).items()]
    for line in (*rows("not run", skipped), *rows("note", map(visible, result.notes))):
        show(aside, line)
    number = len(result.findings)
    for problem in result.problems:
        show(aside, problem_text(problem))
    none = (
        ("Incomplete: no difference", "bold magenta") if result.problems else ("No difference", "bold green")
    )
    headline = (counted(number, "difference"), "bold red") if number else none
    show(aside, Text.assemble(headline, f" in {counted(result.cases, 'case')}: {visible(result.source)}"))
