"""Verdicts and counts, worked out once for every kind of report."""

from __future__ import annotations

import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from chatfuzz.data.features import rarity
from chatfuzz.data.results import Finding, Report, Tally, TargetResult, listed_rows
from chatfuzz.data.visible import INVISIBLE

Status = Literal["error", "warning", "known", "passed", "not run"]


Verdict = Literal["not checked", "failed", "warnings", "passed"]


@dataclass(frozen=True)
class Outcome:
    """One property on one target."""

    status: Status
    tally: Tally
    findings: list[Finding]

    @property
    def detail(self) -> str:
        if self.status == "not run":
            return self.tally.not_run or "no case applied"
        return f"{self.tally.checked} checked, {self.tally.violated} violated"


def status_of(finding: Finding) -> Literal["error", "warning", "known"]:
    return "known" if finding.known else finding.severity


def by_urgency(findings: list[Finding]) -> list[Finding]:
    """New before known, errors before warnings, and then the most ordinary request first."""
    return sorted(findings, key=lambda f: (f.known, f.severity != "error", rarity(f.features)))


def request_of(finding: Finding) -> str:
    """What a request needs to show it, such as `calls, parallel`, or the given rows that do."""
    if finding.rows:
        return listed_rows(finding.rows)
    # The rarest say most, and a call implies an answer.
    telling = [name for name in finding.features if name != "answer" or len(finding.features) == 1]
    return ", ".join(telling[-2:]) or "any request"


def shared(report: Report) -> list[list[tuple[int, Finding]]]:
    """The new findings by id, each with its target's number: errors first, and then the most widespread."""
    groups: dict[tuple[str, str], list[tuple[int, Finding]]] = {}
    for number, target in enumerate(report.targets, 1):
        for finding in by_urgency(target.findings):
            if not finding.known:
                groups.setdefault((finding.severity, finding.id), []).append((number, finding))
    return sorted(groups.values(), key=lambda group: (group[0][1].severity != "error", -len(group)))


def outcomes(target: TargetResult) -> dict[str, Outcome]:
    result = {}
    for name in dict.fromkeys([*target.properties, *(finding.property for finding in target.findings)]):
        tally = target.properties.get(name, Tally())
        findings = by_urgency([finding for finding in target.findings if finding.property == name])
        status: Status
        if findings:
            status = status_of(findings[0])
        elif why := next(
            (p.message for p in target.problems if (p.kind, p.name) == ("unchecked", name)), None
        ):
            status, tally = "not run", tally.model_copy(update={"not_run": why})
        else:
            status = "not run" if tally.not_run or not tally.checked else "passed"
        result[name] = Outcome(status, tally, findings)
    return result


def not_run(target: TargetResult) -> dict[str, list[str]]:
    """The properties that did not run, by reason."""
    groups: dict[str, list[str]] = {}
    for name, outcome in outcomes(target).items():
        if outcome.status == "not run":
            groups.setdefault(outcome.detail, []).append(name)
    return groups


def tally(target: TargetResult) -> str:
    """Such as `36 held, 7 violated, 36 not run`."""
    statuses = Counter(outcome.status for outcome in outcomes(target).values())
    passed, skipped = statuses.pop("passed", 0), statuses.pop("not run", 0)
    numbers = {"held": passed, "violated": statuses.total(), "not run": skipped}
    return ", ".join(f"{number} {word}" for word, number in numbers.items() if number)


def name_of(target: TargetResult) -> str:
    return target.family or target.source


def verdict(target: TargetResult, strict: bool) -> Verdict:
    if target.error or (target.problems and not target.has_faults(strict)):
        return "not checked"
    if target.failed(strict):
        return "failed"
    return "warnings" if target.failing(strict=True) else "passed"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def counts(targets: list[TargetResult]) -> str:
    """Such as `2 errors, 1 known finding`."""
    found = Counter(status_of(finding) for target in targets for finding in target.findings)
    numbers = {
        "error": found["error"],
        "problem": sum(len(target.problems) for target in targets),
        "warning": found["warning"],
        "known finding": found["known"],
    }
    return ", ".join(counted(number, noun) for noun, number in numbers.items() if number) or "no findings"


def headline(report: Report) -> str:
    return ("Passed", "Failed", "Incomplete")[report.exit_status]


def closing(report: Report) -> str:
    """What follows the headline."""
    targets = report.targets
    text = f"{counts(targets)} in {counted(sum(target.cases for target in targets), 'case')}"
    verdicts = Counter(verdict(target, report.strict) for target in targets)
    if len(targets) != 1:
        text += f"; {counted(len(targets), 'target')}"
        text += "".join(f", {verdicts[word]} {word}" for word in ("failed", "not checked") if verdicts[word])
    return f"{text}. Warnings fail only with --strict." if verdicts["warnings"] else f"{text}."


def versions(report: Report) -> str:
    return ", ".join(f"{name} {version}" for name, version in report.versions.items())


def command(arguments: list[str], ascii_only: bool = False) -> str:
    """A shell command that is safe both to print and to paste."""

    def quote(argument: str) -> str:
        if not INVISIBLE.search(argument) and (argument.isascii() or not ascii_only):
            return shlex.quote(argument)
        # Plain quotes would carry the raw characters, and a Python escape would name another file.
        try:
            data = argument.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            data = argument.encode("utf-8", "surrogatepass")
        return (
            "$'"
            + "".join(chr(b) if 32 <= b < 127 and chr(b) not in "'\\!" else f"\\{b:03o}" for b in data)
            + "'"
        )

    return " ".join(map(quote, arguments))
