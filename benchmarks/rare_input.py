"""Faults that only rare input shows: the share that the default run, `fuzz` and a plain test each catch."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks.measure import ROOT, Options, Row, share, timed
from chatfuzz.contracts.family import bundled_folder, load_family
from chatfuzz.data.results import Finding, TargetResult
from chatfuzz.engine.target import Overrides
from chatfuzz.runs.check import Job, check
from chatfuzz.runs.fuzz import Budget, Campaign
from chatfuzz.storage.project import Project
from tests.vocabularies import SMOLLM3_ID, SMOLLM3_REVISION

PACKAGE = "benchmarks.faults"
KINDS = ("gateway", "parser", "tokenizer")
_CHATML = bundled_folder() / "chatml"
_GATEWAY = """
from transformers import AutoTokenizer
{rewrite}

tokenizer = AutoTokenizer.from_pretrained({model!r})


def build(request):
    request = rewrite(request)
    options = request.pop("chat_template_kwargs", {{}})
    return tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request, **options)
"""

Sign = tuple[str, str, str]


class _Caught(Exception):
    pass


def faults(options: Options) -> Iterator[Row]:
    names = sorted(path.stem for path in (ROOT / "benchmarks/faults" / options.set).glob("[!_]*.py"))
    names = [name for name in names if options.only in name]
    kinds = [kind for kind in KINDS if any(name.startswith(kind) for name in names)]
    controls = dict(zip(kinds, options.map(partial(_control, options), kinds), strict=True))
    for kind, (seconds, errors) in controls.items():
        own = sum(path != "reference" for _, _, path in errors)
        yield Row(f"a sound {kind}", f"{own} errors of its own, {seconds:.1f} CPU s", "none", not own)

    def tried(attempt: Callable[[str, float, set[Sign]], bool], name: str) -> bool:
        return attempt(f"{options.set}.{name}", *controls[name.partition("_")[0]])

    def caught_by(attempt: Callable[..., bool], among: list[str]) -> set[str]:
        hits = options.map(partial(tried, partial(attempt, options)), among)
        return {name for name, hit in zip(among, hits, strict=True) if hit}

    gate = caught_by(_checked, names)
    yield share(f"{options.set}: the default run", (name in gate for name in names), 0.9)
    for kind in kinds:
        yield share(f"  {kind}s", (name in gate for name in names if name.startswith(kind)))
    if options.details:
        yield from (Row("  missed", name) for name in names if name not in gate)
    if options.seconds:
        # `fuzz` begins with the default run. It starts workers of its own, which a worker may not.
        night = gate | {name for name in names if name not in gate and tried(partial(_fuzzed, options), name)}
        yield share(f"{options.set}: fuzz for {options.seconds:g} s", (name in night for name in names), 0.98)
        plain = caught_by(_plain, names)
        yield share("plain Hypothesis, in the default run's CPU time", (name in plain for name in names))


def _job(folder: Path, kind: str, fault: str | None) -> Job:
    """What a user would check: a function beside the ChatML family, or a model's folder."""
    project, module = Project(folder), f"{PACKAGE}.{fault}"
    if kind == "tokenizer":
        return Job(project, str(_model(folder, module if fault else None)))
    if kind == "parser":
        overrides = Overrides(parser=f"{module if fault else PACKAGE + '.sound_parser'}:parse")
    else:
        rewrite = f"from {module} import rewrite" if fault else "rewrite = dict"
        source = _GATEWAY.format(rewrite=rewrite, model=str(_CHATML / "model"))
        (folder / f"{folder.name}.py").write_text(source, "utf-8")
        sys.path.append(str(folder))
        overrides = Overrides(adapter=f"{folder.name}:build")
    return Job(project, str(_CHATML / "model"), load_family(_CHATML), overrides)


def _model(folder: Path, module: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    model = folder / "model"
    model.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copyfile(hf_hub_download(SMOLLM3_ID, name, revision=SMOLLM3_REVISION), model / name)
    if module:
        data = json.loads((model / "tokenizer.json").read_bytes())
        import_module(module).edit(data)
        (model / "tokenizer.json").write_text(json.dumps(data), "utf-8")
    return model


def _kind(fault: str) -> str:
    return fault.partition(".")[2].partition("_")[0]


def _errors(findings: list[Finding]) -> set[Sign]:
    return {(f.property, f.damage, f.path) for f in findings if f.severity == "error"}


def _stop_at_news(known: set[Sign], findings: list[Finding]) -> None:
    """A fault is caught by an error of a property, or a kind of damage, that the sound twin does not get."""
    if _errors(findings) - known:
        raise _Caught


def _finished(result: TargetResult) -> TargetResult:
    if result.error:
        raise RuntimeError(result.error)
    return result


def _control(options: Options, kind: str) -> tuple[float, set[Sign]]:
    with tempfile.TemporaryDirectory(prefix="sound_") as folder:
        seconds, result = timed(partial(check, _job(Path(folder), kind, None), seed=options.seed))
    return seconds, _errors(_finished(result).findings)


def _checked(options: Options, fault: str, seconds: float, known: set[Sign]) -> bool:
    with tempfile.TemporaryDirectory(prefix="fault_") as folder, suppress(_Caught):
        job = _job(Path(folder), _kind(fault), fault)
        _finished(check(job, seed=options.seed, on_finding=lambda found: _stop_at_news(known, [found])))
        return False
    return True


def _fuzzed(options: Options, fault: str, seconds: float, known: set[Sign]) -> bool:
    with tempfile.TemporaryDirectory(prefix="fault_") as folder, suppress(_Caught):
        campaign = Campaign(
            [_job(Path(folder), _kind(fault), fault)], Budget(options.seconds, seed=options.seed)
        )
        campaign.run(lambda step: _stop_at_news(known, _finished(step).findings))
        return False
    return True


def _plain(options: Options, fault: str, seconds: float, known: set[Sign]) -> bool:
    module = f"{PACKAGE}.{fault}"
    with tempfile.TemporaryDirectory() as folder:
        model = _model(Path(folder), module) if _kind(fault) == "tokenizer" else _CHATML / "model"
        command = [sys.executable, "-m", "benchmarks.plain_test", module, model, seconds, options.seed]
        done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True, check=True)
    return done.stdout.strip() == "caught"
