"""The plugin's options. Their values are plain data, because xdist sends them to its workers."""

from __future__ import annotations

from os.path import abspath
from typing import Any, TextIO

import pytest

NIGHTLY = "nightly"
NIGHTLY_EXAMPLES = 20_000
PROGRESS = pytest.StashKey[TextIO]()
"""Standard error as it is outside pytest's capture."""

_FAMILY: dict[str, Any] = {
    "dest": "chatfuzz_family",
    "metavar": "NAME",
    "action": "append",
    "help": "only this family (repeatable)",
}


def add(parser: pytest.Parser) -> None:
    option = parser.getgroup("chatfuzz").addoption
    option("--chatfuzz-family", **_FAMILY)
    option(
        "--chatfuzz-profile",
        choices=("gate", NIGHTLY),
        help=f"gate: bounded and repeatable (default); {NIGHTLY}: saved findings, then fresh seeds",
    )
    option(
        "--chatfuzz-examples",
        metavar="N",
        type=_count,
        help=f"generated cases for each family (0: the matrix alone; {NIGHTLY}: {NIGHTLY_EXAMPLES})",
    )
    option(
        "--chatfuzz-time",
        metavar="DURATION",
        type=_duration,
        help=f"fuzz each family for this long, such as 20m; implies the {NIGHTLY} profile",
    )
    option("--chatfuzz-seed", metavar="N", type=int, help=f"the cases' seed (default: 0; {NIGHTLY}: fresh)")
    option("--chatfuzz-strict", action="store_const", const=True, help="fail on warnings too")
    option("--chatfuzz-adapter", metavar="SPEC", help="as `chatfuzz check --adapter`")
    option("--chatfuzz-expected", metavar="MODULE:FUNCTION", help="as `chatfuzz check --expected`")
    option("--chatfuzz-parser", metavar="SPEC", help="as `chatfuzz check --parser`")
    option("--chatfuzz-like", metavar="FILE", type=abspath, help="as `chatfuzz check --like`")
    option("--chatfuzz-keep-text", action="store_const", const=True, help="let reports quote that file")
    option(
        "--chatfuzz-trust-remote-code", action="store_const", const=True, help="run a tokenizer's own code"
    )
    option("--chatfuzz-json", metavar="FILE", type=_output_file, help="write everything as JSON")
    option("--chatfuzz-html", metavar="FILE", type=_output_file, help="write one self-contained page")


def add_short_family(parser: pytest.Parser) -> None:
    """`--family` is a common word, so another plugin or a conftest file that has it keeps it."""
    probe = "--family=name"
    try:
        free = probe in parser.parse_known_and_unknown_args([probe])[1]
    except pytest.UsageError:  # It is taken, by an option that refuses this value.
        free = False
    if free:
        parser.getgroup("chatfuzz").addoption("--family", **_FAMILY)


def any_given(config: pytest.Config) -> bool:
    return any(name.startswith("chatfuzz_") and v is not None for name, v in vars(config.option).items())


def is_nightly(config: pytest.Config) -> bool:
    option = config.option
    profile = option.chatfuzz_profile or getattr(option, "hypothesis_profile", None)
    return profile == NIGHTLY or option.chatfuzz_time is not None


def _count(text: str) -> int:
    from chatfuzz.cli.options import count

    return count(text)


def _duration(text: str) -> float:
    from chatfuzz.data.durations import duration

    return duration(text)


def _output_file(text: str) -> str:
    from chatfuzz.cli.options import output_file

    return str(output_file(text).absolute())
