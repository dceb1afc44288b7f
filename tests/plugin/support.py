"""A user's project outside the checkout, and real pytest and chatfuzz processes in it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

from chatfuzz.baseline.approve import accept, changes, propose
from chatfuzz.contracts.family import bundled_folder, load_family
from chatfuzz.runs.check import Job, check, opened
from chatfuzz.storage.findings import promote
from chatfuzz.storage.project import Project
from chatfuzz.storage.scaffold import write_scaffold

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
CHATFUZZ = [sys.executable, "-c", "import sys; from chatfuzz.cli import main; sys.exit(main())"]
MATRIX = "--chatfuzz-examples=0"

SOUND = r"'<|im_start|>user\n' + content + "
DOUBLED = r"'<|im_start|>user\n' + content + content + "
STUCK = "{{ ([[0] * 99] * 999999) | sum(start=[]) | length }}"

COUNTER = '''
@invariant(once=True)
def counts_streams(rendering, contract):
    """Leaves a line for each stream."""
    with open(Path(__file__).parents[1] / "streams.log", "a") as log:
        print(Path(rendering.subject.bundle.source).parent.name, file=log)
    yield from ()
'''


class Home:
    def __init__(self, root, *families):
        self.root = root.resolve()
        self.project = Project(self.root)
        write_scaffold(self.root)
        for name in families:
            self.add(name)

    def add(self, name):
        """A copy of the embedded ChatML model."""
        origin, folder = bundled_folder() / "chatml", self.project.family_dir(name)
        shutil.copytree(origin / "model", folder / "model")
        shutil.copy(origin / "family.toml", folder)
        self.approve(name)

    def family(self, name):
        return load_family(name, self.project.families_dir)

    def approve(self, name, snapshots=None):
        family = self.family(name)
        with opened(Job(self.project, None, family)) as session:
            pending = propose(family, session.target)
            if snapshots:
                pending = replace(
                    pending, snapshots=changes(family, session.target.subject, snapshots).snapshots
                )
        accept(self.project, family, pending, "For a test.")

    def template(self, name):
        return self.project.family_dir(name) / "model" / "chat_template.jinja"

    def edit(self, name, old, new):
        text = self.template(name).read_text(encoding="utf-8")
        assert text.count(old) == 1
        self.template(name).write_text(text.replace(old, new), encoding="utf-8")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    def extend(self, code):
        head = "import time, zlib\nfrom pathlib import Path\nfrom chatfuzz.properties.base import *\n"
        self.write("properties/mine.py", head + dedent(code))

    def promote_errors(self, name):
        """Returns the regression about the user's text."""
        result = check(Job(self.project, None, self.family(name)), examples=0)
        ids = [finding.id for finding in result.failing()]
        made = promote(self.project, ids, "Waiting for the vendor.", family=name)
        return next(p.regression for p in made if p.regression.field == "user")

    def saved(self, name):
        paths = (self.project.findings_dir / name).glob("*.json")
        return {path.stem: json.loads(path.read_bytes()) for path in paths}

    def streams(self):
        return sorted((self.root / "streams.log").read_text().split())

    def report(self, name="report.json"):
        targets = json.loads((self.root / name).read_bytes())["targets"]
        return {target["source"]: target for target in targets}

    def pytest(self, *arguments, cwd=None, **variables):
        return execute([*PYTEST, "-v", *arguments], cwd or self.root, **variables)

    def chatfuzz(self, *arguments, **variables):
        return execute([*CHATFUZZ, *arguments], self.root, **variables)


def _options(cwd, variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_") and k != "CI"}
    return {
        "cwd": cwd,
        "env": inherited | {"COLUMNS": "200"} | variables,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "encoding": "utf-8",
    }


def execute(command, cwd, **variables):
    return subprocess.run(list(map(str, command)), timeout=600, **_options(cwd, variables))


@contextmanager
def started(command, cwd):
    """In a process group of its own, which is what a terminal sends Ctrl-C to. It has five minutes."""
    with subprocess.Popen(command, start_new_session=True, **_options(cwd, {})) as process:
        limit = threading.Timer(300, os.killpg, (process.pid, 9))
        limit.start()
        try:
            yield process
        finally:
            limit.cancel()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never happened.")


def verdicts(done):
    """Each item's outcome in the output of `pytest -v`, by its name and for a regression by its id."""
    plain = re.findall(r"^(\S+::\S+) (PASSED|FAILED|ERROR|SKIPPED)", done.stdout, re.MULTILINE)
    found = {}
    for node, outcome in plain:
        path, _, name = node.partition("::")
        found[Path(path).stem if name == "replay" else name] = outcome
    return found


def having(outcome, done):
    return {name for name, verdict in verdicts(done).items() if verdict == outcome}
