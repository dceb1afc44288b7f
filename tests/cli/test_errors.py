"""Input that allows no run gets exit 2 and one message: the file, the cause and the remedy."""

import json
import socket

import pytest

from tests.cli.support import HELLO, MODEL, PLAIN, read, spawn
from tests.loading.support import write

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 12\n"
DEEP = '{"messages": [{"role": "user", "content": "x", "extra": ' + "[" * 99 + "]" * 99 + "}]}"
LARGE = {"messages": [{"role": "user", "content": "x" * 1_000_001}]}
CASE = ("check", "t.jinja", "--case", "c.json")


@pytest.mark.parametrize(
    ("name", "content", "arguments", "words"),
    [
        ("m/tokenizer_config.json", {}, ("check", "m"), ("m:", "no chat template", "--template")),
        ("lfs.jinja", LFS, ("check", "lfs.jinja"), ("lfs.jinja", "Git LFS pointer", "git lfs pull")),
        ("cut.gguf", b"GGUF\3\0\0\0\0\0", ("check", "cut.gguf"), ("cut.gguf", "cut", "ownload")),
        (
            "chat_template.json",
            '{"chat',
            ("check", "chat_template.json"),
            ("chat_template.json", "JSON", "line 1"),
        ),
        ("families/f/family.toml", "[tokens", ("check",), ("family.toml", "not valid TOML", "Mend")),
        ("families/f/family.toml", "format = 99", ("approve",), ("family.toml", "newer", "Upgrade")),
        ("c.json", '{"messages": [', CASE, ("c.json, line 1", "broken JSON", "Mend")),
        ("c.json", {"format": 99, "case": HELLO}, CASE, ("c.json", "newer format", "Upgrade")),
        ("c.json", DEEP, CASE, ("c.json", "64 levels", "Flatten")),
        ("c.json", LARGE, CASE, ("c.json", "1,000,000 characters", "Shorten")),
        ("c.json", [HELLO, HELLO], ("render", *CASE[1:]), ("c.json", "several requests", "Give")),
        ("x", "", ("check",), ("no families", "chatfuzz init")),
        ("x", "", ("check", "t.jinja", "--family", "qwen33"), ("no family 'qwen33'", "Did you mean 'qwen3")),
        ("x", "", ("check", "--family", "qwen3"), ("family.toml", "no [source]", "Name a source")),
        (
            "x",
            "",
            ("check", "t.jinja", "--adapter", "gone:f"),
            ("gone:f", "ModuleNotFoundError", "importable"),
        ),
        ("x", "", ("init", "t.jinja", "--name", "../up"), ("'../up'", "cannot be a family name", "Use")),
        ("x", "", ("promote", "nothing", "--reason", "r"), ("'nothing'", "No waiting finding", "lists")),
        ("r.json", {"schema": 2}, ("merge", "r.json"), ("r.json", "newer", "Upgrade")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_one_message(cli, tmp_path, name, content, arguments, words):
    write(tmp_path / "t.jinja", PLAIN)
    write(tmp_path / name, content)
    ran = cli(*arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert [word for word in words if word not in ran.err] == []


def test_a_regression_of_a_newer_format(cli, project):
    write(project / "regressions/mine/a.json", {"format": 99})
    ran = cli("check", "--json", "r.json")
    assert ran.status == 2 and "a.json: it has the newer format 99" in ran.err
    assert read("r.json")["targets"][0]["error"] in ran.err


def test_an_unreachable_hub(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        ran = spawn(tmp_path, "chatfuzz", "check", "owner/model", **hub, HF_TOKEN="", NO_PROXY="127.0.0.1")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert ran.err.startswith("chatfuzz: owner/model: ")


@pytest.mark.parametrize("arguments", [("--examples", "-1"), ("--jobs", "0"), ("--json", "."), ("--stri",)])
def test_a_bad_option(cli, arguments):
    ran = cli("check", MODEL, *arguments)
    assert ran.status == 2 and arguments[0] in ran.err.splitlines()[-1]


def test_a_name_cannot_steer_the_terminal(cli):
    ran = cli("check", "\x1b[2J.jinja")
    assert ran.status == 2 and "\x1b" not in ran.err and "\\x1b[2J.jinja" in ran.err


def test_a_report_that_cannot_be_written_costs_no_other(cli, tmp_path):
    source = write(tmp_path / "t.jinja", PLAIN)
    ran = cli("check", source, "--examples", 0, "--json", "t.jinja/r.json", "--junit", "r.xml")
    assert ran.status == 2 and "cannot write" in ran.err and (tmp_path / "r.xml").exists()


def test_a_fault_of_our_own_is_not_taken_for_findings(cli, monkeypatch):
    monkeypatch.setattr("chatfuzz.cli.promote.run", lambda arguments: json.loads("{"))
    ran = cli("promote")
    assert ran.status == 2 and "Unexpected JSONDecodeError" in ran.err and "Traceback" not in ran.err
