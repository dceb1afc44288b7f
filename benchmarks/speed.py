"""CPU time inside one process, after start-up."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median

import hypothesis
from hypothesis import strategies as st

from benchmarks.measure import QWEN3, ROOT, Options, Row, timed
from chatfuzz.contracts.contract import Contract
from chatfuzz.data import build
from chatfuzz.data.case import Case
from chatfuzz.engine.run import Run, run
from chatfuzz.engine.target import Overrides, Target, open_target, target_of
from chatfuzz.mutation.trial import contract_of
from chatfuzz.properties.base import invariant
from chatfuzz.properties.catalogue import built_in
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.runs.check import Job, check
from chatfuzz.runs.jobs import plan
from chatfuzz.storage.project import Project
from tests.vocabularies import SMOLLM3

PLAIN_EXAMPLES = 500


def _tokenized(path: Path) -> Target:
    return open_target(str(path), overrides=Overrides(tokenizer=SMOLLM3))


def budget(options: Options) -> Iterator[Row]:
    def bare(path: Path) -> float:
        return timed(lambda: run(open_target(str(path)), seed=options.seed))[0]

    def tokenized(path: Path) -> float:
        return timed(lambda: run(_tokenized(path), seed=options.seed))[0]

    run(_tokenized(QWEN3), examples=20)  # Imports and the tokenizer are start-up, which workers inherit.
    for label, measure, paths in (
        ("corpus templates, text alone", bare, options.sampled(60)),
        (f"{options.set} templates, SmolLM3's tokenizer", tokenized, options.chosen()),
    ):
        times = sorted(options.map(measure, paths))
        most = f"90% within {times[len(times) * 9 // 10]:.2f}, most {times[-1]:.2f}"
        value = f"median {median(times):.2f} s, {most}"
        yield Row(f"{len(times)} {label}", value, "median 2 s or less", median(times) <= 2)


def throughput(options: Options) -> Iterator[Row]:
    opened = _tokenized(QWEN3)
    bundle, contract = opened.subject.bundle, contract_of(opened)
    seeds = range(options.seed, options.seed + options.repeats)
    arms = {
        "chatfuzz, every property": lambda seed: _fuzzed(target_of(bundle, contract), seed),
        "plain Hypothesis, parity alone": lambda seed: _plain(opened, seed),
    }
    rates, sizes = [], []
    for label, arm in arms.items():
        runs = [timed(partial(arm, seed)) for seed in seeds]
        cases = [case for _, drawn in runs for case in drawn]
        rates.append(median(len(drawn) / seconds for seconds, drawn in runs))
        lengths = [len(case.key) for case in cases]
        sizes.append(mean(lengths))
        messages = mean(len(case.messages) for case in cases)
        yield Row(label, f"{rates[-1]:.0f} a CPU second")
        yield Row(
            "  its inputs",
            f"mean {messages:.1f} messages and {sizes[-1]:.0f} characters, median {median(lengths):.0f}",
        )
    ratio = rates[0] / rates[1]
    yield Row(
        "chatfuzz / plain", f"{ratio:.2f}x", "2x, without smaller inputs", ratio >= 2 and sizes[0] >= sizes[1]
    )


def _fuzzed(target: Target, seed: int) -> list[Case]:
    """A whole default run, with its reductions and its coverage."""
    cases = []

    @invariant(given="any")
    def noted(rendering: Rendering, contract: Contract) -> tuple[()]:
        cases.append(rendering.case)
        return ()

    run(target, seed=seed, properties=[*built_in(), noted])
    return cases


def _plain(target: Target, seed: int) -> list[Case]:
    """The test that a team would write in an afternoon."""
    tokenizer, template = target.subject.bundle.tokenizer, target.subject.bundle.templates["default"]
    assert tokenizer is not None
    text, name = st.text(max_size=200), st.text("abcdefghijklmnopqrstuvwxyz_", min_size=1, max_size=12)
    scalar = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text
    value = st.recursive(scalar, lambda inner: st.lists(inner) | st.dictionaries(name, inner), max_leaves=5)
    call = st.builds(build.call, name, st.dictionaries(name, value, max_size=3), name)
    message = st.one_of(
        st.builds(build.message, st.sampled_from(["system", "user", "tool"]), text),
        st.fixed_dictionaries(
            {"role": st.just("assistant"), "content": text},
            optional={"reasoning_content": text, "tool_calls": st.lists(call, min_size=1, max_size=3)},
        ),
    )
    schema = st.fixed_dictionaries({"type": st.sampled_from(["string", "integer"]), "description": text})
    tools = st.none() | st.lists(
        st.builds(build.tool, name, text, st.dictionaries(name, schema, max_size=3)), max_size=3
    )
    cases = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=PLAIN_EXAMPLES,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        st.builds(Case, st.lists(message, min_size=1, max_size=8), tools, st.none(), st.booleans())
    )
    def parity(case: Case) -> None:
        cases.append(case)
        apply = partial(
            tokenizer.apply_chat_template,
            case.messages,
            tools=case.tools,
            add_generation_prompt=case.add_generation_prompt,
            chat_template=template,
        )
        assert apply(return_dict=False) == tokenizer.encode(apply(tokenize=False), add_special_tokens=False)

    parity()
    return cases


def scaling(options: Options) -> Iterator[Row]:
    opened = _tokenized(QWEN3)
    bundle, contract = opened.subject.bundle, contract_of(opened)

    def fed(case: Case) -> float:
        session = Run(target_of(bundle, contract))
        session.feed_all(map(build.conversation, ("user", "tools user think+call result assistant user")))
        return timed(lambda: session.feed(case))[0]

    def messages(size: int) -> float:
        return fed(build.conversation("tools " + "user think+call result assistant " * 10 * size + "user"))

    def text(size: int) -> float:
        words = " ".join(f"сөз {number}" for number in range(10_000, 10_000 + 500 * size))
        return fed(
            Case(
                [build.message(role, f"{n} {words}") for n, role in enumerate(("user", "assistant", "user"))]
            )
        )

    def families(size: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            for number in range(size):
                shutil.copytree(ROOT / "families" / "chatml", Path(folder, "families", f"copy{number}"))

            def work() -> None:
                for job in plan(Project(Path(folder)), [], [], Overrides()):
                    error = check(job).error if isinstance(job, Job) else job.error
                    assert error is None, error

            return timed(work)[0]

    steps: dict[str, tuple[Callable[[int], float], int]] = {
        "41 and 401 messages": (messages, options.repeats),
        "15,000 and 150,000 characters": (text, options.repeats),
        "1 and 10 families": (families, 1),
    }
    for label, (measure, repeats) in steps.items():
        measure(1)
        small, large = (min(measure(size) for _ in range(repeats)) for size in (1, 10))
        yield Row(
            label,
            f"{small:.3f} s and {large:.3f} s: {large / small:.1f}x",
            "12x or less",
            large <= 12 * small,
        )
