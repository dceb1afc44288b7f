"""For one seed, the gate has the same cases however it is run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from chatfuzz.contracts.family import bundled_folder
from chatfuzz.engine.stream import gate_cases
from tests.variants import CHATML

PROJECT = {
    "properties/noted.py": """
import hashlib, os
from chatfuzz import invariant

@invariant(given="any")
def cases_are_noted(rendering, contract):
    "Writes down each case that the stream made."
    if rendering.case.origin in ("sweep", "hypothesis", "strategy"):
        with open(os.environ["NOTED"], "a") as file:
            print(rendering.case.origin, hashlib.sha256(rendering.case.key.encode()).hexdigest(), file=file)
    return ()
""",
    "strategies/own.py": """
from hypothesis import strategies as st
from chatfuzz.strategies import case_strategy, texts

@case_strategy
def orders(contract):
    words = st.lists(texts() | st.integers().map(str) | st.floats().map(str), min_size=8).map(" ".join)
    return words.map(lambda text: {"messages": [{"role": "user", "content": text}]})
""",
    "gateway.py": """
import re
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("families/toy/model")
WORDS = frozenset({"alpha", "beta", "gamma", "delta"})

def build(request):
    re.search(r"id-\\d+[a-z]*", "")
    options = request.pop("chat_template_kwargs", {})
    return tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request, **options)
""",
    # Only pytest loads this one, and Hypothesis would take its constants.
    "conftest.py": "VALUES = [123456, 7654321, 0.7501, 'a constant', 'another', b'eleven byte', b'abc']\n",
    "pytest.ini": "[pytest]\n",
}


def test_a_seed_gives_one_stream_and_another_seed_another():
    def keys(seed):
        return [case.key for case in gate_cases(CHATML.target().subject, 90, seed)]

    assert keys(7) == keys(7) != keys(8)


def test_the_command_line_pytest_xdist_and_ci_have_the_same_cases(tmp_path):
    family = shutil.copytree(bundled_folder() / "chatml", tmp_path / "families" / "toy")
    with (family / "family.toml").open("a") as file:
        file.write('\n[adapter]\nspec = "gateway:build"\n')
    for name, source in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)

    def noted(name, *command, **environment):
        paths = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
        own = {"NOTED": str(tmp_path / f"{name}.txt"), "PYTHONPATH": paths, **environment}
        inherited = {key: value for key, value in os.environ.items() if key != "CI" and "PYTEST" not in key}
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=tmp_path,
            env=inherited | own,
            capture_output=True,
            text=True,
        )
        assert Path(own["NOTED"]).exists(), done.stdout + done.stderr
        return Path(own["NOTED"]).read_text().splitlines()

    first = noted("cli", "chatfuzz", "check", "--examples", "360", "--seed", "5", PYTHONHASHSEED="1")
    assert {line.split()[0] for line in first} == {"sweep", "hypothesis", "strategy"}
    options = ("pytest", "properties", "--chatfuzz-examples=360", "--chatfuzz-seed=5")
    assert noted("pytest", *options, PYTHONHASHSEED="2") == first
    assert noted("xdist", *options, "-n", "1", PYTHONHASHSEED="3", CI="true") == first
