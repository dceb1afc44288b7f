"""A server that chatfuzz starts is stopped whatever happens. A script stands in for the program."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chatfuzz.data.errors import ServingError
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.workers import map_isolated
from chatfuzz.serving.registry import open_adapter, open_parser
from chatfuzz.serving.started.processes import HOST, Launch, running, sharing

BUNDLE = Bundle("bare", {"default": "{{ messages }}"})
OWNER = """
import sys, time
from tests.serving.test_started import started
with started(sys.argv[1]):
    print(flush=True)
    time.sleep(60)
"""


def started(log):
    """It has a child of its own, as real servers do, and writes down that one's process."""

    def prepare(folder, port):
        script = f'"{sys.executable}" -S -m http.server --bind {HOST} {port} & echo $! >> "{log}"; wait'
        return Launch(["sh", "-c", script], dict(os.environ))

    return running("the stand-in", "key", prepare, "/")


def alive(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


def test_it_is_stopped_when_chatfuzz_is_killed_outright(tmp_path):
    log = tmp_path / "processes"
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, log], stdout=subprocess.PIPE, env=environment
    ) as owner:
        owner.stdout.readline()
        [process] = log.read_text().split()
        assert alive(process) and list(tmp_path.glob("chatfuzz-*"))
        owner.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 20
    while list(tmp_path.glob("chatfuzz-*")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive(process) and not list(tmp_path.glob("chatfuzz-*"))


def test_the_workers_of_a_long_run_share_one(tmp_path):
    def use(_):
        with started(tmp_path / "processes") as address:
            return address

    with sharing():
        first, second = (map_isolated(use, [0]) for _ in range(2))
        [process] = (tmp_path / "processes").read_text().split()
        assert first == second and alive(process)
    assert not alive(process)


@pytest.mark.parametrize("opener", [open_adapter, open_parser])
@pytest.mark.parametrize(
    ("spec", "variable", "command"),
    [("llamacpp", "CHATFUZZ_LLAMACPP", "conda install"), ("vllm", "CHATFUZZ_VLLM", "pip install vllm")],
)
def test_a_missing_program_gets_its_install_command(monkeypatch, tmp_path, opener, spec, variable, command):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(ServingError, match=command):
        opener(spec, BUNDLE)


def test_a_program_that_does_not_start_shows_its_log(monkeypatch, tmp_path):
    program = tmp_path / "llama-server"
    program.write_text("#!/bin/sh\necho unknown argument\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("CHATFUZZ_LLAMACPP", str(program))
    with pytest.raises(ServingError, match=r"ended\. The end of its log:\nunknown argument"):
        open_adapter("llamacpp", BUNDLE)
