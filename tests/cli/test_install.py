"""chatfuzz as a stranger installs it. Its dependencies are borrowed from the tests' environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.cli.support import PLAIN, ROOT, model, read, spawn

SHIPPED = ("chatfuzz", "families", "properties", "strategies", "pyproject.toml", "README.md")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(copy):
    run(sys.executable, "-m", "build", copy)  # By way of the source distribution.
    return next(copy.glob("dist/*.whl"))


def from_git(copy):
    run("git", "init", "--quiet", cwd=copy)
    run("git", "add", ".", cwd=copy)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *author, "commit", "--quiet", "--message", "test", cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
def test_init_check_and_pytest_work_outside_the_checkout(tmp_path, package):
    copy, environment, work = tmp_path / "copy", tmp_path / "venv", tmp_path / "work"
    copy.mkdir()
    for path in (ROOT / name for name in SHIPPED):
        if path.is_dir():
            shutil.copytree(path, copy / path.name, True, shutil.ignore_patterns("__pycache__", ".chatfuzz"))
        else:
            shutil.copy(path, copy)
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", package(copy))
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    assert [path.name for path in site.iterdir() if not path.name.startswith("chatfuzz")] == []
    # A folder that a .pth file names is only searched: its own .pth files, and so the checkout, stay out.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(copy)

    model(work / "model", PLAIN)
    chatfuzz = environment / "bin/chatfuzz"
    assert str(site) in run(python, "-c", "import chatfuzz.properties as p; print(p.__file__)", cwd=work)
    run(chatfuzz, "init", "model", "--name", "mine", "--workflows", cwd=work)
    run(chatfuzz, "check", "--examples", 20, "--json", "r.json", "--html", "r.html", cwd=work)
    assert read(work / "r.json")["targets"][0]["properties"]["direct_equals_split"]["checked"] > 20
    assert "chatml" in run(
        chatfuzz,
        "check",
        "model",
        "--family",
        "chatml",
        "--template",
        site / "chatfuzz/families/chatml/model",
        "--examples",
        0,
        cwd=work,
    )
    ran = spawn(work, "pytest", "properties/", "regressions/", python=python)
    assert ran.status == 0 and " passed" in ran.out, ran
