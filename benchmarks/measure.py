"""What the benchmarks share: their options, their templates, a row of figures and two stopwatches."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal, NamedTuple, TypeVar

from tests.corpus import FOLDER, template_path

T = TypeVar("T")
R = TypeVar("R")

ROOT = Path(__file__).parent.parent
QWEN3 = template_path("Qwen-Qwen3-0.6B")

TEMPLATES = {
    "tuning": (
        "Qwen-Qwen3-0.6B",
        "meta-llama-Llama-3.1-8B-Instruct",
        "mistralai-Mistral-7B-Instruct-v0.3",
        "openai-gpt-oss-120b",
        "Qwen-Qwen2.5-7B-Instruct",
        "google-gemma-4-31B-it",
        "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B",
        "zai-org-GLM-4.5-Air",
        "HuggingFaceTB-SmolLM3-3B",
        "Qwen-Qwen3-Coder-30B-A3B-Instruct",
        "microsoft-Phi-3.5-mini-instruct",
        "google-gemma-2-2b-it",
    ),
    "held_out": (
        "ibm-granite-granite-3.3-2B-Instruct",
        "moonshotai-Kimi-K2.5",
        "MiniMaxAI-MiniMax-M1-80k",
        "NousResearch-Hermes-4.3-36B",
        "Cohere2MoE",
        "GigaChat3-10B-A1.8B",
        "ai21labs-AI21-Jamba-Reasoning-3B",
        "deepseek-ai-DeepSeek-V3.2",
        "mistralai-Ministral-3-14B-Instruct-2512",
        "allenai-Olmo-3.1-32B-Instruct",
        "meituan-longcat-LongCat-Flash-Lite",
        "ServiceNow-AI-Apriel-1.5-15b-Thinker",
    ),
}


@dataclass(frozen=True)
class Options:
    set: Literal["tuning", "held_out"]
    templates: int | None
    only: str
    mutants: int
    repeats: int
    jobs: int
    seconds: float
    seed: int
    details: bool

    def chosen(self, default: int | None = None) -> list[Path]:
        """The set's own templates."""
        return self._cut(map(template_path, TEMPLATES[self.set]), default)

    def sampled(self, default: int | None) -> list[Path]:
        """A random sample of the corpus."""
        paths = sorted(FOLDER.glob("*.jinja"))
        return self._cut(Random(self.seed).sample(paths, len(paths)), default)

    def _cut(self, paths: Iterable[Path], default: int | None) -> list[Path]:
        return [path for path in paths if self.only in path.stem][: self.templates or default]

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """In worker processes. A figure that left out a failed item would mislead, so that ends the run."""
        from chatfuzz.loading.workers import Lost, map_isolated

        results = []
        for item, result in zip(items, map_isolated(function, items, self.jobs), strict=True):
            if isinstance(result, Lost):
                sys.exit(f"{item}: {result.traceback or result.message}")
            results.append(result)
        return results


class Row(NamedTuple):
    measure: str
    value: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = f"   [{self.target}: {'met' if self.met else 'MISSED'}]" if self.target else ""
        return f"  {self.measure:<58} {self.value}{verdict}"


def share(measure: str, hits: Iterable[bool], least: float | None = None) -> Row:
    outcomes = list(hits)
    if not outcomes:
        return Row(measure, "none to count")
    ratio = sum(outcomes) / len(outcomes)
    value = f"{ratio:.1%} ({sum(outcomes)} of {len(outcomes)})"
    return (
        Row(measure, value) if least is None else Row(measure, value, f"{least:.0%} or more", ratio >= least)
    )


def timed(call: Callable[[], T]) -> tuple[float, T]:
    """In CPU seconds."""
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


class Usage(NamedTuple):
    status: int
    wall: float
    cpu: float
    peak_mib: float
    """Of the largest process."""


# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([status, wall, used.ru_utime + used.ru_stime, peak]))
"""


def usage(program: str, *arguments: object, cwd: Path | str, allowed: tuple[int, ...] = (0,)) -> Usage:
    """Of a program of this environment. The time of a command that broke would say nothing."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command], cwd=cwd, capture_output=True, text=True, check=True
    )
    used = Usage(*json.loads(done.stdout))
    if used.status not in allowed:
        sys.exit(f"{' '.join(command[:6])} exited with status {used.status}. {done.stderr[-2000:]}")
    return used
