"""What only a real process shows: imports, pipes, signals, locales and litter."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tests.cli.support import NO_SYSTEM, PLAIN, read, spawn, without_progress
from tests.loading.support import write

CHATFUZZ = [sys.executable, "-m", "chatfuzz"]


@pytest.mark.parametrize("arguments", [["--help"], ["check", "--help"], ["init", "--help"]])
def test_help_imports_nothing_heavy(tmp_path, arguments):
    ran = spawn(tmp_path, "chatfuzz", *arguments, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in ran.err.splitlines()}
    assert ran.status == 0 and "usage: chatfuzz" in ran.out and "chatfuzz.cli" in imported
    assert not imported & {"transformers", "hypothesis", "pydantic", "rich", "jinja2"}


def test_validating_a_request_needs_no_transformers():
    code = (
        "import sys, chatfuzz\n"
        "try: chatfuzz.load_family('qwen3').contract.validate([{'role': 'robot', 'content': ''}])\n"
        "except chatfuzz.Refusal as no: print(no.index, {'transformers', 'hypothesis'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0 set()\n"


def test_an_ascii_locale_works_and_only_findings_are_left_behind(tmp_path):
    write(tmp_path / "үлгі.jinja", NO_SYSTEM.replace("assistant", "көмекші"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = spawn(
        tmp_path, "chatfuzz", "check", "үлгі.jinja", "--examples", 60, "--json", "r.json", **ascii_only
    )
    assert (ran.status, ran.err) == (1, "") and ran.out.isascii() and "reproduce" in ran.out
    assert read(tmp_path / "r.json")["targets"][0]["findings"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [".chatfuzz", "r.json", "үлгі.jinja"]


def test_a_closed_pipe_changes_neither_verdict_nor_report(tmp_path):
    command = [*CHATFUZZ, "check", write(tmp_path / "t.jinja", PLAIN), "--examples", "0", "--json", "r.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (without_progress(process.stderr.read()), process.wait()) == ("", 0)
    assert read(tmp_path / "r.json")["targets"][0]["cases"]


def test_ctrl_c_is_clean_and_keeps_what_was_found(tmp_path):
    command = [*CHATFUZZ, "check", write(tmp_path / "t.jinja", NO_SYSTEM), "--examples", "100000000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            while process.poll() is None and not list(tmp_path.glob(".chatfuzz/findings/*/[!.]*.json")):
                time.sleep(0.05)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        said = without_progress(process.communicate(timeout=120)[1])
        assert (said, process.returncode) == ("chatfuzz: Interrupted.\n", 130)
    assert "@" in spawn(tmp_path, "chatfuzz", "promote").out


def test_many_targets_get_a_bar_on_a_terminal_and_a_table(tmp_path):
    sources = [write(tmp_path / f"t{number}.jinja", PLAIN) for number in range(9)]
    screen, terminal = pty.openpty()
    command, drawn = [*CHATFUZZ, "check", *sources, "--examples", "0"], b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=terminal
    ) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                drawn += chunk
        table = process.stdout.read().decode()
    os.close(screen)
    assert b"checking" in drawn and b"100%" in drawn
    assert "errors  warnings" in table and "9 targets" in table
