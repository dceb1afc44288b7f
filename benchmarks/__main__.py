"""Measure chatfuzz against its targets, beside its peers. Run it from the checkout, on idle cores."""

from __future__ import annotations

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.measure import Options, Row

BENCHMARKS = {
    "mutants": ("detection", "faults caught by check, beside chatlint, and by diff"),
    "faults": ("rare_input", "faults that need rare input, beside a plain Hypothesis test"),
    "harmless": ("detection", "findings and differences after edits that change no prompt"),
    "pairs": ("pairs", "faults that are found beside an open one"),
    "seeds": ("pairs", "accepted gates on other seeds"),
    "places": ("repair", "caught mutants whose edited line is among the places"),
    "fixes": ("repair", "templates that fix leaves with no error, and patches that do harm"),
    "coverage": ("branches", "the share of reachable branches that the default budget reaches"),
    "steering": ("branches", "Hypothesis's target() on coverage, beside plain drawing"),
    "budget": ("speed", "CPU seconds of a default run"),
    "throughput": ("speed", "conversations a CPU second, beside a plain Hypothesis test"),
    "scaling": ("speed", "ten times the messages, text and families"),
    "rows": ("rows", "--case on 10,000 and 100,000 rows, beside a bare apply_chat_template loop"),
    "corpus": ("commands", "the whole corpus, beside chatlint"),
    "startup": ("commands", "--help, and the plugin's cost to an unrelated pytest run"),
    "interfaces": ("commands", "one family through the library, the command line and pytest"),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="benchmarks:\n"
        + "\n".join(f"  {name:<11} {about}" for name, (_, about) in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run (default: all)")
    parser.add_argument(
        "--set",
        choices=("held_out", "tuning"),
        default="held_out",
        help="the templates, operators and faults; tune only against `tuning` (default: %(default)s)",
    )
    parser.add_argument("--templates", type=int, metavar="N", help="at most this many templates in each")
    parser.add_argument(
        "--only", metavar="TEXT", default="", help="templates or faults whose name holds this text"
    )
    parser.add_argument(
        "--mutants", type=int, metavar="N", default=24, help="a template (default: %(default)s)"
    )
    parser.add_argument(
        "--repeats", type=int, metavar="N", default=5, help="of a timing (default: %(default)s)"
    )
    parser.add_argument("--jobs", type=int, metavar="N", default=2, help="processes (default: %(default)s)")
    parser.add_argument(
        "--seconds",
        type=float,
        default=60,
        help="of `fuzz` for each fault that is left (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, metavar="N", default=0)
    parser.add_argument("--details", action="store_true", help="also list survivors and unreached branches")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    arguments = vars(parser.parse_args())
    names, path = arguments.pop("names") or list(BENCHMARKS), arguments.pop("json")
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    options = Options(**arguments)

    libraries = ("chatfuzz", "transformers", "hypothesis", "chatlint")
    setting = f"Python {platform.python_version()}, {os.cpu_count()} {platform.machine()} cores, "
    setting += ", ".join(f"{name} {version(name)}" for name in libraries)
    print(setting)
    results: dict[str, list[Row]] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", folder)
        for name in names:
            module, about = BENCHMARKS[name]
            print(f"\n{name}: {about}", flush=True)
            start = time.monotonic()
            for row in getattr(import_module(f"benchmarks.{module}"), name)(options):
                results.setdefault(name, []).append(row)
                print(row, flush=True)
            print(f"  ({time.monotonic() - start:.0f} s)")
    if path:
        figures = {name: [row._asdict() for row in rows] for name, rows in results.items()}
        path.write_text(
            json.dumps({"schema": 1, "setting": setting, "benchmarks": figures}, indent=1), "utf-8"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
