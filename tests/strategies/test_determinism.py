import hashlib
import os
import subprocess
import sys
from pathlib import Path

from chatfuzz.engine.stream import DEFAULT_EXAMPLES, fixed_cases, generated_cases
from tests.variants import CHATML

# Hypothesis harvests constants such as these from every local module that is loaded.
OTHER_MODULE = "VALUES = [123456, 0.7501, 'a constant', b'thirteen byte']\n"


def digest(seed):
    subject = CHATML.target().subject
    cases = [*fixed_cases(subject), *generated_cases(subject, DEFAULT_EXAMPLES, seed)]
    return hashlib.sha256("\n".join(case.key for case in cases).encode()).hexdigest()


def test_a_seed_gives_one_stream_and_another_seed_another():
    assert digest(7) == digest(7) != digest(8)


def test_the_stream_is_the_same_in_ci_with_other_modules_loaded(tmp_path):
    (tmp_path / "other.py").write_text(OTHER_MODULE)
    code = f"import other; from {__name__} import digest; print(digest(7), digest(8))"
    environment = {"CI": "true", "PYTHONHASHSEED": "99", "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [digest(7), digest(8)], done.stderr
