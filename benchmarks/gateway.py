"""The manual's gateway at a tenth of the default budget: sound, and with each of 20 bugs planted in turn.

Run it with `python -m benchmarks.gateway [WORDS]`. The words choose bugs by their names.
"""

import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from tests.serving import example

EXAMPLES = 60


def run(bug):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        example.write(Path(folder), bug)
        start = time.process_time()
        return example.check(examples=EXAMPLES), time.process_time() - start


def main(words):
    result, seconds = run(None)
    print(f"No bug: {len(result.findings)} findings in {result.cases} cases, {seconds:.0f} s")
    bugs = {name: bug for name, bug in example.BUGS.items() if not words or any(w in name for w in words)}
    red = right = 0
    for name, bug in bugs.items():
        result, seconds = run(bug)
        named, wrong = example.judged(bug, result)
        red, right = red + result.has_faults(), right + (named and not wrong)
        verdict = "wrong" if wrong else "right" if named else "unnamed" if result.has_faults() else "missed"
        print(f"{verdict:8}{name}: {len(result.failing())} errors, {seconds:.0f} s", flush=True)
        for finding in result.failing():
            print(f"{'!' if finding in wrong else '':>10} {finding.message[:150]!r}")
    print(f"Of {len(bugs)} bugs, {red} are red, and {right} have a right diagnosis and no wrong one.")


if __name__ == "__main__":
    main(sys.argv[1:])
