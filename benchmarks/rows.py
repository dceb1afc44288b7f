"""`check --case` on large files, beside a bare `apply_chat_template` loop over the same rows."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

from benchmarks.measure import Options, Row, usage
from tests.vocabularies import SMOLLM2, SMOLLM3

SIZES = (10_000, 100_000)
_TEXT = "\n".join(topics.values()).split(" ")
"""Python's own manual: prose with code, numbers and line breaks."""

_BARE = """
import json, sys
from transformers import AutoTokenizer
name, _, revision = sys.argv[1].partition("@")
tokenizer = AutoTokenizer.from_pretrained(name, revision=revision or None)
for line in open(sys.argv[2], encoding="utf-8"):
    tokenizer.apply_chat_template(json.loads(line)["messages"])
"""


def write_rows(path: Path, count: int, seed: int, words: int = 60) -> Path:
    """One to four exchanges, a third of them with a system message. A message has about `words` words."""
    random = Random(seed)

    def said(role: str) -> dict[str, str]:
        start = random.randrange(len(_TEXT) - 2 * words)
        text = " ".join(_TEXT[start : start + random.randint(2, 2 * words)]).strip()
        return {"role": role, "content": text or "Yes."}

    with path.open("w", encoding="utf-8") as file:
        for _ in range(count):
            roles = ["system"] * (random.random() < 1 / 3) + ["user", "assistant"] * random.randint(1, 4)
            print(json.dumps({"messages": list(map(said, roles))}), file=file)
    return path


def rows(options: Options) -> Iterator[Row]:
    """Whole commands, with their start-up and all their workers."""
    with tempfile.TemporaryDirectory() as folder:
        files = [write_rows(Path(folder, f"{size}.jsonl"), size, options.seed) for size in SIZES]
        for source in (source for source in (SMOLLM2, SMOLLM3) if options.only in source):
            name, peaks = source.partition("@")[0].partition("/")[2], []
            for size, file in zip(SIZES, files, strict=True):
                bare = usage("python", "-c", _BARE, source, file, cwd=folder)
                command = ("check", source, "--case", file, "--jobs", options.jobs)
                ours = usage("chatfuzz", *command, cwd=folder, allowed=(0, 1))
                peaks.append(ours.peak_mib)
                ratio = ours.cpu / bare.cpu
                value = f"{ours.cpu:.1f} s against {bare.cpu:.1f} s: {ratio:.2f}x"
                yield Row(f"{name}, CPU for {size:,} rows", value, "2.5x or less", ratio <= 2.5)
            value = f"{peaks[0]:.0f} and {peaks[1]:.0f} MiB"
            yield Row("  peak memory", value, "within a tenth", peaks[1] <= 1.1 * peaks[0])
