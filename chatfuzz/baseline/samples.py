"""A prompt for each piece of a template's wording, in `families/NAME/samples.json`.

The approved template shows what an edit changes. These show what a library changes under the same template.
"""

from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Any

from chatfuzz.baseline.lock import Lock
from chatfuzz.data.case import REASONING_FIELDS, Case
from chatfuzz.data.results import Evidence, Problem, Side
from chatfuzz.data.versions import library_versions
from chatfuzz.engine.stream import fixed_cases, probe_cases, swept_cases
from chatfuzz.loading.reference import Failure
from chatfuzz.rendering.evidence import evidence_of
from chatfuzz.rendering.subject import Subject
from chatfuzz.storage import files

SAMPLES = "samples.json"
_MOST = 200
_LONGEST_CASE = 2500
_RENDERERS = ("transformers", "jinja2")


class Sample(files.Strict):
    case: dict[str, Any]
    prompt: str | None
    """None where the template gives no prompt."""


class Samples(files.Stored):
    samples: list[Sample]


def take_samples(subject: Subject) -> Samples:
    """Each has wording or a feature that none before it has."""
    seen: set[object] = set()
    samples: list[Sample] = []
    for case in chain(fixed_cases(subject), swept_cases(subject), probe_cases(subject)):
        if len(case.key) > _LONGEST_CASE or _differs_by_design(case, subject) or len(samples) == _MOST:
            continue
        rendering = subject.render(case)
        located = subject.locate(rendering.twin)
        traits = {*rendering.features, *([located.line] if isinstance(located, Failure) else located.glue)}
        if not traits <= seen:
            seen |= traits
            samples.append(Sample(case=case.to_dict(), prompt=_prompt(subject, case)))
    return Samples(samples=samples)


def write_samples(folder: Path, samples: Samples) -> None:
    """One a line: nobody reviews them, and version control should show few lines for them."""
    lines = ",\n".join(files.dumps(sample.model_dump(), indent=None) for sample in samples.samples)
    files.write_bytes(
        folder / SAMPLES, f'{{"format": {samples.format}, "samples": [\n{lines}\n]}}\n'.encode()
    )


def sample_problems(folder: Path, lock: Lock, subject: Subject) -> list[Problem]:
    """Call it only where the template and its files are the locked ones."""

    def problem(message: str, evidence: Evidence | None = None) -> list[Problem]:
        return [Problem(kind="snapshot", name=SAMPLES, message=message, evidence=evidence)]

    if lock.samples is None:
        now = library_versions()
        changed = " and ".join(name for name in _RENDERERS if lock.versions.get(name) != now.get(name))
        return (
            problem(f"There are none to tell what the upgrade of {changed} has changed.") if changed else []
        )
    samples = files.read_model(folder / SAMPLES, Samples).samples if (folder / SAMPLES).exists() else []
    if len(samples) != lock.samples:
        return problem(
            f"It should hold {lock.samples} prompts, and has {len(samples)}. Restore it from version control."
        )
    prompts = ((sample.prompt, _prompt(subject, Case.from_dict(sample.case))) for sample in samples)
    differing = [(old, new) for old, new in prompts if old != new]
    if not differing:
        return []
    old, new = (
        Side(label=label, text=text or "")
        for label, text in zip(("approved", "now"), differing[0], strict=True)
    )
    message = (
        f"The template is the same, but the libraries render {len(differing)} of "
        f"its {len(samples)} prompts otherwise."
    )
    return problem(message, evidence_of(new, old))


def _prompt(subject: Subject, case: Case) -> str | None:
    prompt = subject.prompt(case)
    return prompt if isinstance(prompt, str) else None


def _differs_by_design(case: Case, subject: Subject) -> bool:
    """transformers 4 and 5 hand these to a template differently, and a family must hold under both."""
    unread = {*REASONING_FIELDS} - {subject.contract.reasoning.field}
    odd = any(None in message.values() or not unread.isdisjoint(message) for message in case.messages)
    return odd or isinstance(case.continue_final_message, str)
