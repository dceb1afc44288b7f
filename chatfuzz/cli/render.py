"""`chatfuzz render`: the text, IDs and tokens of one case."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.cli import options
from chatfuzz.data.errors import CaseError, ChatfuzzError

if TYPE_CHECKING:
    from rich.console import Console

    from chatfuzz.data.case import Case
    from chatfuzz.data.results import Side


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="SOURCE", help=options.SOURCE_HELP)
    parser.add_argument("--family", metavar="NAME|DIR", help="without a source: this family's model")
    parser.add_argument("--case", metavar="FILE", type=Path, required=True, help="one request, as JSON")
    parser.add_argument("--adapter", metavar="SPEC", help="show this adapter's prompt, not the reference's")
    parser.add_argument("--json", metavar="FILE", type=options.output_file, help="write it all as JSON")
    options.add_source_options(parser)


def run(arguments: Namespace) -> int:
    from chatfuzz.engine.usable import isolated
    from chatfuzz.loading.casefile import holds_nothing, row_of
    from chatfuzz.loading.documents import entries
    from chatfuzz.reports.output import write_output
    from chatfuzz.reports.progress import progress
    from chatfuzz.reports.terminal import make_console, show
    from chatfuzz.storage.files import dumps

    if not (arguments.source or arguments.family):
        raise ChatfuzzError("There is nothing to render with. Name a SOURCE, or a family with --family.")
    options.protect_inputs(arguments)
    rows = list(map(row_of, islice(entries(arguments.case), 2)))
    if not rows:
        raise holds_nothing(arguments.case)
    if rows[1:]:
        raise CaseError(f"{arguments.case}: holds several requests. Give a file with the one to render.")
    case, doubt = rows[0]
    if doubt:
        show(make_console(stderr=True), f"note: Rows like this {doubt}.", "dim")
    with progress(make_console(stderr=True), None, "rendering"):
        side, spelling = isolated(arguments.source or arguments.family, lambda: _render(arguments, case))
    if arguments.json:
        masks = side.model_dump(include={"mask", "trained"}, exclude_none=True)
        written = dumps({"text": side.text, "ids": side.ids, "tokens": spelling} | masks)
        write_output(arguments.json, f"{written}\n".encode())
    if arguments.json != options.STDOUT:
        _print(side, case, make_console())
    return 0


def _render(arguments: Namespace, case: Case) -> tuple[Side, list[str] | None]:
    """The prompt, and its tokens as the vocabulary spells them."""
    from chatfuzz.contracts.family import load_family
    from chatfuzz.engine.target import load_bundle
    from chatfuzz.loading.reference import Failure, Reference
    from chatfuzz.rendering.batching import show_mask
    from chatfuzz.rendering.evidence import side_of
    from chatfuzz.serving.registry import open_adapter
    from chatfuzz.storage.project import Project

    family = load_family(arguments.family, Project.find().families_dir) if arguments.family else None
    bundle = load_bundle(arguments.source, family, options.overrides_of(arguments))
    reference, tokenizer = Reference(bundle), bundle.tokenizer
    if arguments.adapter:
        with closing(open_adapter(arguments.adapter, bundle)) as adapter:
            reply = adapter.serve(case)
        if reply.refusal is not None:
            raise ChatfuzzError(f"{adapter.label} refuses {arguments.case}: {reply.refusal}")
        side = side_of(reference, "adapter", reply.text, reply.ids)
        side.trained = reply.example.trained if reply.example else None
        if side.text is None and side.tokens is not None:
            side.text = reference.decode([n for n in side.ids or () if tokenizer and 0 <= n < len(tokenizer)])
    else:
        text = reference.render(case)
        ids = reference.direct_ids(case) if tokenizer is not None and isinstance(text, str) else None
        if isinstance(failure := ids if isinstance(text, str) else text, Failure):
            where = f"{arguments.template or bundle.source}" + (
                f", line {failure.line}" if failure.line else ""
            )
            verb = {"syntax": "does not compile", "crashed": "crashes", "runaway": "was stopped"}
            raise ChatfuzzError(
                f"{where}: the template {verb.get(failure.kind, 'refuses the case')}: {failure.message}. "
                f"Mend the template or {arguments.case}."
            )
        side = side_of(reference, "reference", str(text), ids if isinstance(ids, list) else None)
        show_mask(side, reference, case)
    if tokenizer is None or side.ids is None:
        return side, None
    return side, [
        str(tokenizer.convert_ids_to_tokens(n)) if 0 <= n < len(tokenizer) else "" for n in side.ids
    ]


def _print(side: Side, case: Case, console: Console) -> None:
    from rich.text import Text

    from chatfuzz.data.visible import quoted, visible
    from chatfuzz.reports.terminal import show
    from chatfuzz.reports.text import lengths

    show(console, f"{side.label}: {lengths(side)}", "bold")
    if side.text is not None:
        # Each line break is spelt out as well, or one at the end could not be seen.
        show(console, visible(side.text, keep="\n").replace("\n", "\\n\n").removesuffix("\n"))
    show(console)
    stretches = side.trained_text()
    for stretch in stretches or ():
        show(console, f"trained: {quoted(stretch)}", "green")
    if stretches == []:
        show(console, "Nothing is trained.", "yellow")
    elif side.mask is None and side.label == "reference" and case.is_transcript:
        show(console, "The template has no {% generation %} block, so there is no mask.", "dim")
    if side.ids is None:
        show(console, "There is no tokenizer, so there are no IDs. Give one with --tokenizer.", "dim")
        return
    special, trained = set(side.special), set(side.trained or ())
    column = "" if side.trained is None else "trained  "
    table = Text(f"{'at':>6}  {'ID':>7}  {column}token", "dim")
    lines = [
        Text(
            f"{at:>6}  {number:>7}  {'yes' if at in trained else '':<{len(column)}}"
            f"{quoted(side.tokens[at]) if side.tokens else ''}",
            "magenta" if at in special else "",
        )
        for at, number in enumerate(side.ids)
    ]
    show(console, Text("\n").join([table, *lines]))
