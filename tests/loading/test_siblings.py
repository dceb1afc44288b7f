"""Named templates and a processor's copy are checked without being asked for."""

import json

import pytest

from chatfuzz.runs.library import check
from tests.cli.support import read, spawn
from tests.loading.support import write
from tests.variants import CHATML, errors

TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LOSSY = TURNS.replace("m in messages", "m in messages if m.role != 'system'")
SOURCES = "<|im_start|>system\n{% for d in documents %}{{ d.title }}: {{ d.text }}\n{% endfor %}<|im_end|>\n"
TOOLS = "<|im_start|>system\n{% for t in tools %}{{ t | tojson }}\n{% endfor %}<|im_end|>\n"


def with_named(folder, default=CHATML, **templates):
    for name, text in templates.items():
        default = default.file(f"additional_chat_templates/{name}.jinja", text)
    return default.write(folder)


def messages(result):
    return [finding.message for finding in errors(result)]


@pytest.mark.parametrize("name", ["rag", "tool_use"])
def test_a_template_that_does_not_compile_is_named(tmp_path, name):
    result = check(with_named(tmp_path, **{name: "{% if %}"}), examples=0)
    [finding] = [finding for finding in errors(result) if finding.damage == "syntax"]
    assert finding.message.startswith(f"In the template named {name!r}: The template does not compile")


def test_a_template_for_documents_gets_them_and_is_judged(tmp_path):
    sound = check(with_named(tmp_path / "sound", rag=SOURCES + TURNS), examples=60)
    assert messages(sound) == [] and sound.properties["documents_shown"].checked
    assert any(note.endswith("of the cases went to the template named 'rag'.") for note in sound.notes)
    faulty = check(with_named(tmp_path / "faulty", rag=SOURCES + LOSSY), examples=0)
    assert [(f.field, f.damage) for f in errors(faulty)] == [("system", "lost")]


def test_a_template_for_tools_does_not_crash_for_want_of_them(tmp_path):
    result = check(with_named(tmp_path, agent=TOOLS + TURNS), examples=0)
    assert not result.properties["template_renders"].violated


@pytest.mark.parametrize("file", ["processor_config.json", "chat_template.json"])
def test_a_processors_copy_is_fuzzed_too(tmp_path, file):
    copy = json.dumps({"chat_template": CHATML.edit("<|image|>", "<|video|>").template})
    found = {f.damage: f.message for f in errors(check(CHATML.file(file, copy).write(tmp_path), examples=0))}
    assert set(found) == {"copies_differ", "other_placeholder"}
    assert found["other_placeholder"].startswith(f"In the processor's template in {file}: ")


def test_a_fault_that_two_templates_share_is_one_finding(tmp_path):
    result = check(with_named(tmp_path, CHATML.file("chat_template.jinja", LOSSY), short=LOSSY), examples=0)
    [finding] = errors(result)
    assert not finding.message.startswith("In ") and f"It also shows {finding.id}." in result.notes[-1]


def test_a_finding_in_a_named_template_goes_through_the_command_line_and_pytest(tmp_path):
    def run(*words):
        return spawn(tmp_path, *words)

    with_named(tmp_path / "model", CHATML.file("chat_template.jinja", TURNS), rag=SOURCES + LOSSY)
    assert run("chatfuzz", "init", "model", "--name", "mine").status == 0
    request = {"messages": [{"role": "system", "content": "Confidential"}, {"role": "user", "content": "Hi"}]}
    given = run("chatfuzz", "check", "--case", write(tmp_path / "case.json", request), "--json", "out.json")
    [finding] = [f for f in read(tmp_path / "out.json")["targets"][0]["findings"] if f["severity"] == "error"]
    assert given.status == 1 and "Confidential" not in (tmp_path / "out.json").read_text("utf-8")

    red = run("pytest", "properties", "--chatfuzz-examples=0")
    assert red.status == 1 and "In the template named 'rag'" in red.out
    assert run("chatfuzz", "promote", finding["id"], "--reason", "Reported.").status == 0
    green = run("pytest", "properties", "regressions", "--chatfuzz-examples=0")
    assert green.status == 0, green.out
