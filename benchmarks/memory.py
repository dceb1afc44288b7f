"""The memory of `chatfuzz fuzz` over a long run: python benchmarks/memory.py [SOURCE] [--time 20m]

It reads the resident size of the command and its workers from /proc once a second, so it needs Linux. Pages
that a worker shares with its parent count twice in the total. Exit status 1 means that memory grew.
"""

from __future__ import annotations

import argparse
import json
import mmap
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from chatfuzz.data.durations import clock, duration

PARTS = 5
TOLERANCE = 1.05


def resident_mib(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def sample(pid: int) -> tuple[float, float]:
    """The parent's size, and its workers' together."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return resident_mib(pid), sum(map(resident_mib, children))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--time", type=duration, default="20m")
    arguments = parser.parse_args()
    source = str(Path(arguments.source).resolve()) if Path(arguments.source).exists() else arguments.source

    samples = []
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("chatfuzz"), "fuzz", source, "--jobs", "1"]
        command += ["--time", f"{arguments.time}s", "--json", "report.json"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
            start = time.monotonic()
            while process.poll() is None:
                with suppress(OSError):  # A worker may end between two reads.
                    samples.append((time.monotonic() - start, *sample(process.pid)))
                time.sleep(1)
        (target,) = json.loads((Path(folder) / "report.json").read_text(encoding="utf-8"))["targets"]
    if target["error"]:
        sys.exit(target["error"])

    print(f"{target['cases']:,} cases, {len(target['findings'])} findings. Peak resident MiB:")
    print("  until  parent  worker   total")
    peaks = []
    for part in range(PARTS):
        window = samples[len(samples) * part // PARTS : len(samples) * (part + 1) // PARTS]
        times, parents, workers = zip(*window, strict=True)
        peaks.append(max(parent + worker for _, parent, worker in window))
        print(f"{clock(times[-1])}{max(parents):8.0f}{max(workers):8.0f}{peaks[-1]:8.0f}")
    return int(peaks[-1] > peaks[0] * TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
