import os
import shutil
import signal
import sys

import pytest

from chatfuzz.cli import main
from tests.cli.support import PLAIN, Ran, model, spawn

# In the background or under nohup it is ignored, and so it would be by each process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
# There, reports end in annotations.
os.environ.pop("GITHUB_ACTIONS", None)


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("chatfuzz.reports.progress._FIRST_PAUSE", 3600)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", os.environ.get("HYPOTHESIS_STORAGE_DIRECTORY", ""))

    def cli(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capfd.readouterr())

    return cli


@pytest.fixture(scope="session")
def _initialised(tmp_path_factory):
    root = tmp_path_factory.mktemp("initialised")
    model(root / "model", PLAIN)
    ran = spawn(root, "chatfuzz", "init", "model", "--name", "mine")
    assert ran.status == 0, ran
    return root


@pytest.fixture
def project(_initialised, tmp_path):
    """A copy of a project with the family `mine`, whose model lies in `model/`."""
    shutil.copytree(_initialised, tmp_path, dirs_exist_ok=True)
    return tmp_path
