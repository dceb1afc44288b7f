"""Join the results of several shards or runs."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from chatfuzz.data.extent import joined
from chatfuzz.data.results import Coverage, Exploration, Finding, Legs, News, Report, Tally, TargetResult
from chatfuzz.storage.files import parse, read_json


def read_report(path: Path) -> Report:
    """Read what `--json` wrote."""
    return parse(path, read_json(path), Report, key="schema")


def smaller(first: Finding, second: Finding) -> Finding:
    """The finding with the smaller case, whatever their order; with equal cases, the second."""

    def size(finding: Finding) -> tuple[int, str]:
        text = json.dumps(finding.case, ensure_ascii=False)
        return len(text), text

    return min(second, first, key=size)


def merge_reports(reports: Iterable[Report]) -> Report:
    """Targets merge by source and family, findings by id, and counts add up."""
    merged = Report()
    targets: dict[tuple[str, str | None], TargetResult] = {}
    versions: dict[str, dict[str, None]] = {}
    for report in reports:
        merged.strict |= report.strict
        for library, version in report.versions.items():
            versions.setdefault(library, {}).update(dict.fromkeys(version.split(", ")))
        for target in report.targets:
            key = (target.source, target.family)
            targets[key] = merge_targets(targets[key], target) if key in targets else target
    merged.versions = {library: ", ".join(seen) for library, seen in versions.items()}
    merged.targets = list(targets.values())
    return merged


def merge_targets(a: TargetResult, b: TargetResult) -> TargetResult:
    findings: dict[str, Finding] = {}
    for finding in (*a.findings, *b.findings):
        findings[finding.id] = (
            _merge_findings(findings[finding.id], finding) if finding.id in findings else finding
        )
    properties = a.properties | b.properties
    for name in a.properties.keys() & b.properties.keys():
        properties[name] = _merge_tallies(a.properties[name], b.properties[name])
    transitions = Counter(a.transitions)
    transitions.update(b.transitions)
    return a.model_copy(
        update={
            "error": a.error or b.error,
            "cases": a.cases + b.cases,
            "seed": a.seed if a.seed == b.seed else None,
            "properties": properties,
            "findings": list(findings.values()),
            "problems": list({(p.kind, p.name, p.message): p for p in (*a.problems, *b.problems)}.values()),
            "capabilities": a.capabilities | b.capabilities,
            "transitions": dict(transitions),
            "coverage": _merge_coverage(a.coverage, b.coverage),
            "exploration": _merge_explorations(a.exploration, b.exploration),
            "notes": list(dict.fromkeys(a.notes + b.notes)),
        }
    )


def _merge_findings(a: Finding, b: Finding) -> Finding:
    # What fails one shard must fail the whole.
    known = a.known and b.known
    return smaller(a, b).model_copy(
        update={
            "count": a.count + b.count,
            "rows": None if a.rows is b.rows is None else sorted({*(a.rows or ()), *(b.rows or ())}),
            "covers": None
            if a.covers is b.covers is None
            else sorted(joined(frozenset(a.covers or ()), frozenset(b.covers or ()))),
            "severity": "error" if "error" in (a.severity, b.severity) else "warning",
            "known": known,
            "reason": a.reason if known else None,
            "returned": a.returned or b.returned,
        }
    )


def _merge_tallies(a: Tally, b: Tally) -> Tally:
    return Tally(
        checked=a.checked + b.checked,
        violated=a.violated + b.violated,
        not_applicable=a.not_applicable + b.not_applicable,
        not_run=a.not_run if b.not_run else None,
    )


def _merge_coverage(a: Coverage | None, b: Coverage | None) -> Coverage | None:
    """A report names unreached lines, and a line can hold several branches: the count is a lower bound."""
    if a is None or b is None:
        return a or b
    best, other = (a, b) if a.reached >= b.reached else (b, a)
    unreached = [line for line in best.unreached if line in other.unreached]
    reached = min(best.total, best.reached + len(best.unreached) - len(unreached))
    return Coverage(reached=reached, total=best.total, unreached=unreached)


def merge_legs(a: Legs, b: Legs) -> Legs:
    """Legs add up within one lap through one subject. Otherwise the later lap counts, or else `b`."""
    if (a.subject, a.lap) != (b.subject, b.lap):
        return a if a.lap > b.lap else b
    return b.model_copy(update={"passed": sorted({*a.passed, *b.passed})})


def _merge_explorations(a: Exploration | None, b: Exploration | None) -> Exploration | None:
    """Shards run side by side, so a thing is new when the first of them sees it. Counts are lower bounds."""
    if a is None or b is None:
        return a or b
    first: dict[tuple[str, str], News] = {}
    for news in sorted([*a.news, *b.news], key=lambda news: news.seconds):
        first.setdefault((news.kind, news.name), news)
    return Exploration(
        seconds=max(a.seconds, b.seconds),
        kept=max(a.kept, b.kept),
        resumed=max(a.resumed, b.resumed),
        code_branches=max(a.code_branches, b.code_branches),
        tour=merge_legs(a.tour, b.tour),
        news=list(first.values()),
    )
