"""Options that several commands share. Nothing heavy is imported until a command runs."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from chatfuzz.data.errors import ChatfuzzError

if TYPE_CHECKING:
    from chatfuzz.engine.target import Overrides

SOURCE_HELP = "a Hub id with an optional @revision, a model folder, or a .jinja, .json or .gguf file"
STDOUT = Path("/dev/stdout")

_MOST_JOBS = 4
_INPUT_SUFFIXES = (".jinja", ".jinja2", ".j2", ".gguf", ".jsonl", ".toml", ".py")
_INPUT_NAMES = ("tokenizer_config.json", "chat_template.json", "tokenizer.json", "config.json", "lock.json")


def add_source_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("loading")
    group.add_argument("--tokenizer", metavar="SOURCE", help="take the tokenizer from this source")
    group.add_argument("--template", metavar="FILE", help="take the template from this source")
    group.add_argument("--template-name", metavar="NAME", help="which of several named templates to use")
    group.add_argument("--trust-remote-code", action="store_true", help="run the tokenizer code of the model")


def add_serving_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("serving path")
    group.add_argument(
        "--adapter",
        metavar="SPEC",
        help="compare with the prompts of module:function, vllm[:URL], llamacpp[:URL] or ollama:URL",
    )
    group.add_argument(
        "--expected", metavar="MODULE:FUNCTION", help="turns a request into the one the adapter means to send"
    )
    group.add_argument("--parser", metavar="SPEC", help="give each assistant turn to this parser")


def add_like_options(parser: ArgumentParser, *, case: bool = False) -> None:
    group = parser.add_argument_group("your own requests")
    files = group.add_mutually_exclusive_group()
    if case:
        files.add_argument(
            "--case", metavar="FILE", type=Path, help="only these rows: JSON, JSON Lines or Parquet"
        )
    files.add_argument("--like", metavar="FILE", help="also generate cases like these requests, or tools")
    group.add_argument(
        "--keep-text", action="store_true", help="let reports and fixtures hold the text of those requests"
    )


def add_family_option(parser: ArgumentParser, help: str | None = None) -> None:
    """`arguments.family` is a list, which may be empty."""
    parser.add_argument(
        "--family",
        metavar="NAME|DIR",
        action="append",
        default=[],
        help=help or "with sources, the contract to hold them to; without, only this family (repeatable)",
    )


def add_budget_options(parser: ArgumentParser) -> None:
    """`arguments.examples` is None unless it was given."""
    group = parser.add_argument_group("budget")
    group.add_argument(
        "--examples", metavar="N", type=count, help="generated cases after the matrix (0: the matrix alone)"
    )
    group.add_argument("--seed", metavar="N", type=int, default=0, help="their seed (default: %(default)s)")


def add_jobs_option(parser: ArgumentParser) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive,
        default=min(cores, _MOST_JOBS),
        help=f"processes to work in (default: one a core, up to {_MOST_JOBS})",
    )


def add_report_options(parser: ArgumentParser) -> None:
    """What `chatfuzz.cli.output.finish` reads."""
    group = parser.add_argument_group("reports")
    group.add_argument("--strict", action="store_true", help="fail on warnings too")
    group.add_argument("-v", "--verbose", action="store_true", help="show every finding in full")
    group.add_argument("--json", metavar="FILE", type=output_file, help="write everything as JSON")
    group.add_argument("--junit", metavar="FILE", type=output_file, help="write JUnit XML")
    group.add_argument("--html", metavar="FILE", type=output_file, help="write one self-contained page")


def overrides_of(arguments: Namespace) -> Overrides:
    """From whichever of the loading and serving options a command has."""
    from chatfuzz.engine.target import Overrides

    given = vars(arguments)
    return Overrides(**{field.name: given[field.name] for field in fields(Overrides) if field.name in given})


def protect_inputs(arguments: Namespace) -> None:
    """Refuse a report that would be written over a file which the same command reads."""
    given = vars(arguments)
    inputs = [
        *given.get("sources", ()),
        *map(given.get, ("source", "old", "new", "case", "like", "template", "tokenizer")),
    ]
    for path in filter(None, map(given.get, ("json", "junit", "html"))):
        if path.is_file() and any(
            os.path.realpath(name) == os.path.realpath(path) for name in inputs if name
        ):
            raise ChatfuzzError(
                f"{path}: is an input too, and would be overwritten. Name another file to write."
            )


def reason(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("a reason cannot be empty")
    return text


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def output_file(text: str) -> Path:
    """`-` is standard output. Whoever takes `--json` for a flag must not lose the file named after it."""
    path = STDOUT if text == "-" else Path(text)
    if path.is_dir():
        raise ArgumentTypeError(f"{text!r} is a folder; name the file to write")
    if path.is_file() and (path.suffix.lower() in _INPUT_SUFFIXES or path.name in _INPUT_NAMES):
        raise ArgumentTypeError(
            f"{text!r} looks like an input and would be overwritten; name a file to write"
        )
    return path
