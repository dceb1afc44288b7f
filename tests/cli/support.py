"""A small sound model, and two ways to run the command line."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from chatfuzz.contracts.family import bundled_folder

ROOT = Path(__file__).parents[2]
MODEL = bundled_folder() / "chatml" / "model"

PLAIN = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
NO_SYSTEM = PLAIN.replace("in messages", "in messages if m.role != 'system'")
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def model(folder, template=None):
    shutil.copytree(MODEL, folder)
    if template is not None:
        (folder / "chat_template.jinja").write_text(template, "utf-8")
    return folder


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def new_findings(path):
    return [f for target in read(path)["targets"] for f in target["findings"] if not f["known"]]


def without_progress(stderr):
    """How long a run takes depends on the machine."""
    return re.sub(r"(?m)^\d:\d\d:\d\d (checking|comparing|rendering|writing).*\n", "", stderr.decode())


def spawn(folder, module, *arguments, python=sys.executable, **environment):
    """As a user's shell would, in a process of its own."""
    done = subprocess.run(
        [python, "-P", "-m", module, *map(str, arguments)],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "HYPOTHESIS_"))}
        | environment,
        capture_output=True,
        timeout=900,
        check=False,
    )
    return Ran(done.returncode, done.stdout.decode(), without_progress(done.stderr))
