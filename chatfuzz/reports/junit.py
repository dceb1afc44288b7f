"""JUnit XML: a suite for each target, and a test case for each property and each problem."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from chatfuzz.data.results import Report, TargetResult
from chatfuzz.data.visible import visible
from chatfuzz.reports.output import write_output
from chatfuzz.reports.summary import name_of, outcomes
from chatfuzz.reports.text import format_finding, format_problem


def write_junit(report: Report, path: Path) -> None:
    root = Element("testsuites", name="chatfuzz")
    for target in report.targets:
        _add_suite(root, target, report)
    for element in (root, *root):
        totals = {"tests": "testcase", "failures": "failure", "errors": "error"}
        totals |= {} if element is root else {"skipped": "skipped"}  # The schema has none on <testsuites>.
        element.attrib |= {total: str(len(element.findall(f".//{tag}"))) for total, tag in totals.items()}
    ElementTree.indent(root)
    write_output(path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _add(parent: Element, tag: str, text: str | None = None, **attributes: str) -> Element:
    """Every character that XML forbids is an invisible one, and so gets spelt out."""
    element = SubElement(parent, tag, {key: visible(value) for key, value in attributes.items()})
    element.text = text and visible(text, keep="\n")
    return element


def _add_suite(root: Element, target: TargetResult, report: Report) -> None:
    suite = _add(root, "testsuite", name=name_of(target))
    properties = _add(suite, "properties")
    for name, value in {
        "source": target.source,
        "cases": target.cases,
        "seed": target.seed,
        **report.versions,
    }.items():
        if value is not None:
            _add(properties, "property", name=name, value=str(value))

    def case(name: str) -> Element:
        return _add(suite, "testcase", classname=name_of(target), name=name)

    if target.error:
        _add(case("run"), "error", target.error, message=target.error.split("\n")[0])
    all_failing = target.failing(report.strict)
    for name, outcome in outcomes(target).items():
        test = case(name)
        failing = [finding for finding in outcome.findings if finding in all_failing]
        tolerated = [finding for finding in outcome.findings if finding not in failing]
        if failing:
            # Many readers show only a test case's first failure, so all share one.
            message = "; ".join(finding.message for finding in failing)
            text = "\n\n".join(map(format_finding, failing))
            _add(test, "failure", text, message=message, type=failing[0].severity)
        elif outcome.status == "not run":
            _add(test, "skipped", message=outcome.detail)
        if tolerated:
            _add(test, "system-out", "\n\n".join(map(format_finding, tolerated)))
    for problem in target.problems:
        test = case(f"{problem.kind}[{problem.name}]")
        _add(test, "failure", format_problem(problem), message=problem.message, type=problem.kind)
    if target.notes:
        _add(suite, "system-out", "\n".join(target.notes))
