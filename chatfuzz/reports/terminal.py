"""A run on the terminal: each of a few targets in full, or a table of many."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from chatfuzz.data.results import Report, TargetResult
from chatfuzz.data.visible import visible
from chatfuzz.reports import summary
from chatfuzz.reports.exploration import exploration_rows
from chatfuzz.reports.github import annotated
from chatfuzz.reports.summary import counted
from chatfuzz.reports.text import STYLES, clipped, finding_lines, finding_text, problem_text, row, rows

FEW = 8
"""Up to this many targets are shown in full."""

_REASONS = 3
_COMMON = 10
_NAME_WIDTH = 56
_VERDICTS = {"passed": "green", "warnings": "yellow", "failed": "bold red", "not checked": "bold magenta"}


def make_console(stderr: bool = False) -> Console:
    """A console that reads no markup into what it is given."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show(console: Console, text: str | Text = "", style: str = "") -> None:
    """Print anything safely, in any encoding. Lines are not broken, so commands can be copied."""
    text = Text(visible(text, keep="\n"), style) if isinstance(text, str) else text
    try:
        text.plain.encode(console.encoding)
    except UnicodeEncodeError:
        # JSON's escapes keep a printed case valid. Splitting first keeps each style on its own text.
        edges = sorted({edge for span in text.spans for edge in (span.start, span.end)})
        parts = text.divide(edges)
        for part in parts:
            plain = "".join(c if c.isascii() else json.dumps(c)[1:-1] for c in part.plain)
            part.plain, part.spans = plain, [span._replace(end=len(plain)) for span in part.spans]
        text = Text().join(parts)
    console.print(text, soft_wrap=True)


def print_report(report: Report, console: Console, *, verbose: bool = False) -> None:
    """Without `verbose`, many targets are a table, and a finding that does not fail the run is one line."""
    with annotated(report.targets, partial(show, console)):
        if report.versions:
            show(console, visible(summary.versions(report)), "dim")
        if verbose or len(report.targets) <= FEW:
            for target in report.targets:
                print_target(target, console, report.strict, verbose)
        else:
            print_table(report, console)
    show(console)
    style = ("bold green", "bold red", "bold magenta")[report.exit_status]
    show(console, Text.assemble((summary.headline(report), style), f": {summary.closing(report)}"))


def print_target(target: TargetResult, console: Console, strict: bool = False, verbose: bool = False) -> None:
    show(console)
    heading = Text(visible(summary.name_of(target)), "bold underline")
    about = [] if target.family in (None, target.source) else [visible(target.source)]
    if target.cases or not target.error:
        about.append(counted(target.cases, "case"))
    if target.seed is not None:
        about.append(f"seed {target.seed}")
    show(console, Text.assemble(heading, (f"  {', '.join(about)}" if about else "", "dim")))

    ascii_only = not console.encoding.startswith("utf")
    whole = summary.by_urgency(target.failing(strict or verbose))
    blocks = [finding_text(finding, ascii_only, verbose=verbose) for finding in whole]
    for block in [*blocks, *map(problem_text, target.problems)]:
        show(console)
        show(console, block)
    if whole or target.problems:
        show(console)
    for line in _overview(target, strict, verbose):
        show(console, line)
    if target.findings:
        show(console)
    for line in finding_lines(summary.by_urgency(target.findings)):
        show(console, line)
    if len(whole) < len(target.failing(strict=True)):
        show(console, "  --verbose shows each warning's case, place and remedy.", "dim")


def _not_run(target: TargetResult, verbose: bool) -> list[Text]:
    groups = summary.not_run(target)
    if verbose or len(groups) <= _REASONS:
        return [
            Text.assemble(f"{visible(reason)}: ", (visible(", ".join(names)), "dim"))
            for reason, names in groups.items()
        ]
    commonest = sorted(groups, key=lambda reason: -len(groups[reason]))[:_REASONS]
    reasons = "; ".join(f"{visible(reason)} ({len(groups[reason])})" for reason in commonest)
    return [Text.assemble(reasons, (f"; {len(groups) - _REASONS} more reasons under --verbose", "dim"))]


def _overview(target: TargetResult, strict: bool, verbose: bool) -> Iterator[Text]:
    if target.error:
        yield from rows("error", [Text(line, "red") for line in visible(target.error, keep="\n").split("\n")])
    yield from rows("not run", _not_run(target, verbose))
    yield from rows(
        "declared",
        [Text.assemble(f"{visible(k)}: ", (visible(v), "dim")) for k, v in target.capabilities.items()],
    )
    if coverage := target.coverage:
        unreached = coverage.unreached if verbose else []
        lines = [f"line {n}: {visible(clipped(code.strip(), 60))}" for n, code in unreached]
        head = f"{coverage.reached} of {counted(coverage.total, 'template branch', 'template branches')}"
        yield from rows(
            "coverage", [head + ("; not reached:" if lines else ""), *(Text(s, "dim") for s in lines)]
        )
    yield from exploration_rows(target.exploration)
    yield from rows("note", [visible(note) for note in target.notes])
    if tally := summary.tally(target):
        verdict = summary.verdict(target, strict)
        yield row("result", Text.assemble((verdict, _VERDICTS[verdict]), f"; properties: {tally}"))


def print_table(report: Report, console: Console) -> None:
    """A line for each target, then the findings that most of them share."""
    names = [_shortened(visible(summary.name_of(target))) for target in report.targets]
    width = max(map(cell_len, ["target", *names]))
    lines = [
        Text(),
        Text(f"{'target':<{width}}  result       errors  warnings  known  not run    cases", "bold"),
    ]
    for name, target in zip(names, report.targets, strict=True):
        verdict = summary.verdict(target, report.strict)
        line = Text.assemble(name, " " * (width - cell_len(name) + 2), (f"{verdict:<11}", _VERDICTS[verdict]))
        if target.error:
            line.append(f"  {visible(target.error)}")
        else:
            found: Counter[str] = Counter(map(summary.status_of, target.findings))
            found["error"] += len(target.problems)
            for status, column in (("error", 8), ("warning", 10), ("known", 7)):
                line.append(f"{found[status] or '-':>{column}}", STYLES[status] if found[status] else "dim")
            skipped = sum(map(len, summary.not_run(target).values()))
            line.append(f"{skipped or '-':>9}{target.cases:>9,}", "dim")
        lines.append(line)

    new = summary.shared(report)
    if new:
        lines += [Text(), Text("targets  most common findings", "bold")]
        for group in new[:_COMMON]:
            number, finding = len(group), group[0][1]
            label = (f"{finding.severity:<8}", STYLES[finding.severity])
            message = (visible(clipped(finding.message, 80)), "dim")
            lines.append(Text.assemble(f"{number:>7}  ", label, visible(finding.id), "  ", message))
    if new or any(target.problems for target in report.targets):
        lines += [Text(), Text("For the details, add --html FILE or --verbose.", "dim")]
    for line in lines:
        show(console, line)


def _shortened(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}"
