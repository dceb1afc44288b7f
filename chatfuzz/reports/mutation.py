"""What `mutate` found, on the terminal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from chatfuzz.data.visible import quoted, visible
from chatfuzz.mutation.results import MutantResult, MutationReport, MutationResult
from chatfuzz.reports.summary import counted
from chatfuzz.reports.terminal import show
from chatfuzz.reports.text import STYLES, case_lines, clipped, row, rows

_AROUND = 40
_NOT_COUNTED = {"no_witness": "changed no prompt", "invalid": "did not compile"}


def print_mutation(report: MutationReport, console: Console, *, each: bool = False) -> None:
    """With `each`, a line for every mutant that was caught."""
    for result in report.targets:
        heading = (visible(result.family or result.source), "bold underline")
        about = f"  {len(result.mutants):,} of {counted(result.possible, 'mutant')}, seed {result.seed}"
        show(console, Text.assemble(heading, ("" if result.error else about, "dim")))
        for line in (
            [row("error", visible(result.error, keep="\n"))] if result.error else _lines(result, each)
        ):
            show(console, line)
        show(console)
    totals = sum((Counter(result.totals) for result in report.targets), Counter[str]())
    word, style = (("Passed", "green"), ("Failed", "red"), ("Incomplete", "magenta"))[report.exit_status]
    caught = f"{totals['caught']:,} of {counted(totals['counted'], 'mutant')} caught"
    closing = f": {caught}, {totals['survived']:,} survived."
    show(console, Text.assemble((word, f"bold {style}"), closing))


def _lines(result: MutationResult, each: bool) -> Iterator[Text]:
    for mutant in result.having("survived", "lost"):
        yield Text()
        yield from _survivor(mutant)
    yield Text()
    for mutant in result.having("caught") if each else ():
        assert mutant.caught_by is not None
        yield row("caught", Text.assemble(_title(mutant), (f"  by {mutant.caught_by.property}", "dim")))
    yield from rows("caught by", [f"{n:>4}  {visible(name)}" for name, n in result.by_property.items()])
    tried = Counter(mutant.kind for mutant in result.having("caught", "survived"))
    caught = Counter(mutant.kind for mutant in result.having("caught"))
    yield row("by kind", ", ".join(f"{kind} {caught[kind]}/{tried[kind]}" for kind in sorted(tried)))
    statuses = Counter[str](mutant.status for mutant in result.mutants)
    if left := [f"{statuses[status]} {words}" for status, words in _NOT_COUNTED.items() if statuses[status]]:
        yield row("left out", f"{', '.join(left)} (in {counted(result.witness_cases, 'case')})")
    if result.open_findings:
        yield row("original", f"has {counted(len(result.open_findings), 'finding')}, which catch nothing")
    totals = result.totals
    share = f" ({totals['caught'] / totals['counted']:.1%})" if totals["counted"] else ""
    yield row(
        "result",
        f"{totals['caught']} of {totals['counted']} caught{share}, {totals['caught_as_error']} as errors",
    )
    yield row("", f"{totals['caught_by_properties']} by the properties, which need no original")
    yield row(
        "", f"{totals['caught_only_by_approved_template']} only by comparison with the approved template"
    )


def _title(mutant: MutantResult) -> Text:
    named = "" if mutant.template == "default" else f" of {mutant.template}"
    where = "the adapter" if mutant.line is None else f"line {mutant.line}{named}"
    return Text.assemble((mutant.operator, "bold"), f" at {visible(where)}")


def _survivor(mutant: MutantResult) -> Iterator[Text]:
    yield Text.assemble((mutant.status, STYLES["error"]), " ", _title(mutant))
    if mutant.old:
        yield row("was", Text(visible(clipped(mutant.old, 200)), "red"))
    yield row("now", Text(visible(clipped(mutant.new, 200)), "green"))
    if mutant.error:
        yield from rows("error", visible(mutant.error, keep="\n").splitlines())
    if witness := mutant.witness:
        yield from rows("witness", case_lines(witness.case))
        evidence = witness.evidence
        start = max(0, (evidence.char or 0) - _AROUND)
        for side in filter(None, (evidence.expected, evidence.actual)):
            name, _, failed = side.label.partition(" ")
            excerpt = "..." * bool(start) + quoted((side.text or "")[start : start + 2 * _AROUND])
            yield row(name, failed or excerpt)
        if not witness.accepted:
            yield row("note", "It shows only on requests that the contract refuses.")
