"""The embedded families with edits to their template, contract, files or tokenizer, and runs over them."""

import json
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from chatfuzz.contracts.contract import Contract
from chatfuzz.contracts.family import bundled_folder, load_family, overlay
from chatfuzz.engine.run import run
from chatfuzz.engine.target import target_of
from chatfuzz.loading.sources import load
from chatfuzz.properties.catalogue import built_in

EMBEDDED = ("chatml", "inst", "channels")


def model_folder(family):
    return bundled_folder() / family / "model"


@cache
def bundle_of(family):
    return load(str(model_folder(family)))


@cache
def contract_of(family):
    return load_family(bundled_folder() / family).contract


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="chatfuzz-tests-")


@dataclass(frozen=True, eq=False)
class Variant:
    family: str
    edits: tuple = ()
    tables: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    methods: dict = field(default_factory=dict)

    def edit(self, old, new):
        """Replace the one place in the template where `old` stands."""
        return replace(self, edits=(*self.edits, (old, new)))

    def declare(self, **tables):
        return replace(self, tables=overlay(self.tables, tables))

    def file(self, name, content):
        """A text is the whole file, a dict holds keys to set in a JSON file, and None removes the file."""
        return replace(self, files={**self.files, name: content})

    def override(self, **methods):
        """Give the tokenizer a class with methods of its own, as a model's remote code does."""
        return replace(self, methods=methods)

    @property
    def template(self):
        text = bundle_of(self.family).templates["default"]
        for old, new in self.edits:
            assert text.count(old) == 1, f"{old!r} stands {text.count(old)} times in {self.family}"
            text = text.replace(old, new)
        return text

    @property
    def contract(self):
        return Contract.model_validate(overlay(contract_of(self.family).model_dump(), self.tables))

    def write(self, folder):
        shutil.copytree(model_folder(self.family), folder, dirs_exist_ok=True)
        for name, content in {"chat_template.jinja": self.template, **self.files}.items():
            path = folder / name
            if content is None:
                path.unlink()
                continue
            if isinstance(content, dict):
                content = json.dumps(json.loads(path.read_bytes()) | content)
            path.parent.mkdir(exist_ok=True)
            path.write_text(content, encoding="utf-8")
        return folder

    def bundle(self):
        if not self.files and not self.methods:
            return bundle_of(self.family).with_template(self.template)
        bundle = load(str(self.write(Path(tempfile.mkdtemp(dir=_scratch().name)))))
        if self.methods:
            kind = type(bundle.tokenizer)
            bundle.tokenizer.__class__ = type(kind.__name__, (kind,), self.methods)
        return bundle

    def target(self, inferred=False):
        return target_of(self.bundle(), None if inferred else self.contract)


CHATML, INST, CHANNELS = map(Variant, EMBEDDED)


def named(*names):
    known = {prop.name: prop for prop in built_in()}
    return [known[name] for name in names]


def errors(result):
    return [finding for finding in result.findings if finding.severity == "error"]


def summary(findings):
    return [(f.property, f.field, f.damage, f.features) for f in findings]


class _Found(Exception):
    pass


def hunt(target, wanted, **options):
    """The first wanted finding of a run at the default budget. The run ends there, which keeps tests fast."""

    def stop(finding):
        if wanted(finding):
            raise _Found(finding)

    try:
        result = run(target, on_finding=stop, **options)
    except _Found as found:
        return found.args[0]
    raise AssertionError(f"Not found in {result.cases} cases. The run has: {summary(result.findings)}")
