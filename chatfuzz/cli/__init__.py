"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from chatfuzz.data.errors import ChatfuzzError

COMMANDS = {
    "check": "Fuzz templates, or the project's families, with a bounded number of cases.",
    "fix": "Print a verified patch for a template's findings, as a unified diff.",
    "render": "Show the text, IDs and tokens of one case.",
    "init": "Make a family of a model: its contract, lock and snapshots, in a project that runs.",
    "fuzz": "Fuzz for a long time, with fresh seeds.",
    "promote": "Move saved findings into regressions/, or list those that wait.",
    "approve": "Accept a family's changed lock and snapshots.",
    "diff": "Find the smallest conversations on which two sources differ.",
    "mutate": "Inject faults, and report which of them the suite catches.",
    "merge": "Join the JSON reports of several shards into one.",
}
_EXIT = "exit status: 0 nothing new, 1 findings, 2 the run could not be made"


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except ChatfuzzError as error:
        complain(str(error))
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130
    except BrokenPipeError:
        # Python flushes once more at exit, and would report the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        # Python's own status for an exception is 1, which would read as findings.
        if os.environ.get("CHATFUZZ_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        complain(
            f"Unexpected {type(error).__name__}: {error}. Set CHATFUZZ_TRACEBACK=1 to see where it came from."
        )
    return 2


def complain(message: str) -> None:
    from chatfuzz.data.visible import visible

    print("chatfuzz:", visible(message, keep="\n"), file=sys.stderr)


def _dispatch(argv: list[str]) -> int:
    top = _top_parser()
    if not argv:
        top.print_help(sys.stderr)
        return 2
    chosen = top.parse_args(argv[:1])
    if chosen.version:
        from chatfuzz.data.versions import library_versions

        versions = library_versions()
        print("chatfuzz", versions.pop("chatfuzz", "(not installed)"))
        print(", ".join(f"{name} {version}" for name, version in versions.items()))
        return 0
    name = chosen.command or top.error("a command is required")
    # Hypothesis would otherwise leave its caches in whatever folder the user is in.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 - never raises
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache / "chatfuzz" / "hypothesis"))

    command = import_module(f"chatfuzz.cli.{name}")
    parser = argparse.ArgumentParser(
        f"chatfuzz {name}", description=COMMANDS[name], epilog=_EXIT, allow_abbrev=False
    )
    command.add_arguments(parser)
    # Sources may stand between options. That way of parsing loses the meaning of `--`.
    parse = parser.parse_args if "--" in argv else parser.parse_intermixed_args
    status: int = command.run(parse(argv[1:]))
    return status


def _top_parser() -> argparse.ArgumentParser:
    """Knows the commands by name only, so that `--help` imports none of them."""
    parser = argparse.ArgumentParser(
        "chatfuzz",
        description="Property-based fuzzing for LLM chat templates, tokenizers and serving adapters.",
        epilog=_EXIT,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the versions in use and exit")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
