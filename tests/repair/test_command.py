"""`patch` applies what `chatfuzz fix` prints, whatever file holds the template."""

import json
import subprocess
from pathlib import Path

import pytest

from chatfuzz.loading.sources import load
from chatfuzz.repair.files import changes
from tests.cli.support import NO_SYSTEM, model, read
from tests.repair.support import SOUND, edited, prompt

NEW = edited("{{- content }}", "{{- content | trim }}\n    {{- 'ә' }}")


def patch(diff):
    subprocess.run(["patch", "-p1", "--quiet"], input=diff.encode(), check=True)


def crlf(text):
    return text.replace("\n", "\r\n")


def config(template):
    return crlf(json.dumps({"bos_token": "<s>", "chat_template": template, "x": 1.50}, indent=1))


FILES = {
    "plain": ("a.jinja", str),
    "a name with a space": ("my template.jinja", str),
    "CRLF and a BOM": ("a.jinja", lambda text: "\ufeff" + crlf(text)),
    "one line": ("a.jinja", lambda text: text.replace("\n", "")),
    "a config": ("tokenizer_config.json", config),
    "a config with CRLF inside": ("chat_template.json", lambda text: config(crlf(text))),
}


@pytest.mark.parametrize(("name", "stored"), FILES.values(), ids=FILES)
def test_the_patch_changes_nothing_but_the_edit(tmp_path, monkeypatch, name, stored):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(stored(SOUND).encode())
    bundle = load(name)
    new = NEW if "\n" in bundle.templates["default"] else stored(NEW)
    patch("".join(change.diff for change in changes(bundle, {"default": new})))
    assert Path(name).read_bytes() == stored(NEW).encode()


def test_every_copy_in_a_folder_is_patched(cli):
    folder = model(Path("model"), NO_SYSTEM)
    settings = folder / "tokenizer_config.json"
    settings.write_text(json.dumps(read(settings) | {"chat_template": NO_SYSTEM}, indent=2))
    ran = cli("fix", "model", "--examples", 0, "--output", "new.jinja", "--json", "report.json")
    assert (ran.status, (folder / "chat_template.jinja").read_text()) == (0, NO_SYSTEM)
    assert "fixed     messages_kept-" in ran.err
    patch(ran.out)
    patched = Path("new.jinja").read_text()
    assert (folder / "chat_template.jinja").read_text() == read(settings)["chat_template"] == patched
    assert "system\nS<" in prompt(patched, ("system", "S"), ("user", "U"))
    errors = [f for f in read("report.json")["targets"][0]["findings"] if f["severity"] == "error"]
    assert errors and all(f["patch"].startswith("--- a/chat_template.jinja") for f in errors)


def test_a_given_request_is_mended_and_not_quoted(cli):
    Path("chat_template.json").write_text(json.dumps({"chat_template": NO_SYSTEM, "other": 1}))
    messages = [{"role": "system", "content": "Zhanna's secret"}, {"role": "user", "content": "Hi"}]
    Path("case.json").write_text(json.dumps({"messages": messages}))
    options = "--case", "case.json", "--examples", 0, "--json", "report.json"
    ran = cli("fix", "chat_template.json", *options, "--output", "chat_template.json")
    assert ran.status == 0
    assert "Zhanna" not in ran.out + ran.err + Path("report.json").read_text()
    stored = read("chat_template.json")
    assert stored["other"] == 1
    assert "Zhanna" in prompt(stored["chat_template"], *messages)
    assert "text_of" not in stored["chat_template"]


def test_no_other_kind_of_file_is_overwritten(cli):
    Path("a.jinja").write_text("{% for m in messages %}")
    Path("config.json").write_text("{}")
    ran = cli("fix", "a.jinja", "--output", "config.json")
    assert (ran.status, Path("config.json").read_text()) == (2, "{}")
    assert cli("fix", "a.jinja")[:2] == (1, "")
