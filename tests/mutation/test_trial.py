import json

import pytest

from chatfuzz.cli import main
from chatfuzz.data.case import Case
from chatfuzz.engine.target import open_target, target_of
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.syntax import Span
from chatfuzz.mutation.adapters import FAULTS
from chatfuzz.mutation.mutants import TemplateMutant
from chatfuzz.mutation.sites import Edit, Sites
from chatfuzz.mutation.suite import Suite
from chatfuzz.mutation.trial import contract_of, try_mutant
from chatfuzz.mutation.witnesses import Witnesses
from tests.corpus import template_path
from tests.vocabularies import mistral_v1_folder

TEMPLATE = """\
{{- bos_token }}
{%- if messages[0].role != 'system' %}{{ '<|start|>system\\nBe brief and kind.<|end|>\\n' }}{% endif %}
{%- for message in messages %}
{{- '<|start|>' + message.role + '\\n' + message.content + '<|end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start|>assistant\\n' }}{% endif %}"""
FAULT = {fault.name: fault for fault in FAULTS}


def mutant(old, new, trigger="", template=TEMPLATE):
    start = template.index(old)
    edit = Edit(Span(start, start + len(old)), new, trigger)
    return TemplateMutant("own", "text", "default", Sites(template), edit)


def bench(bundle, pinned=True):
    suite = Suite(bundle, contract_of(target_of(bundle)), pinned=pinned)
    return suite, Witnesses(suite.original.subject, examples=1000)


@pytest.fixture(scope="module")
def sound():
    return bench(Bundle("own", {"default": TEMPLATE}))


def test_a_caught_mutant_names_its_property_and_line(sound):
    result = try_mutant(*sound, mutant("message.content", "message.content | lower"))
    assert (result.status, result.line, result.witness) == ("caught", 4, None)
    assert (result.caught_by.property, result.caught_by.severity) == ("text_intact", "error")


@pytest.mark.parametrize(("new", "status"), [("message['content']", "no_witness"), ("(", "invalid")])
def test_a_mutant_counts_only_if_it_compiles_and_changes_a_prompt(sound, new, status):
    result = try_mutant(*sound, mutant("message.content", new))
    assert result.status == status


def test_a_fault_that_no_generator_reaches_survives_with_a_minimal_witness(sound):
    rare = mutant("message.content", "message.content.replace('%c' % 5792, '')", "\u16a0")
    result = try_mutant(*sound, rare)
    assert (result.status, result.caught_by) == ("survived", None)
    assert result.witness.case["messages"] == [{"role": "user", "content": "\u16a0"}]
    assert result.witness.accepted
    assert result.witness.evidence.expected.text.replace("\u16a0", "") == result.witness.evidence.actual.text


def test_only_the_approved_template_notices_other_wording(sound):
    reworded = mutant("brief and kind", "brief")
    assert try_mutant(*sound, reworded).caught_by.property == "layout_as_declared"
    assert try_mutant(*bench(sound[0].bundle, pinned=False), reworded).status == "survived"


def test_the_originals_findings_catch_nothing_and_hide_nothing():
    lossy = TEMPLATE.replace("in messages %}", "in messages if message.role != 'system' or loop is none %}")
    suite, _ = bench(Bundle("own", {"default": lossy}))
    assert "messages_kept" in {finding.property for finding in suite.findings}
    assert suite.catch(mutant("message.content", "message['content']", template=lossy)) is None
    second = mutant("message.content", "('' if message.role == 'user' else message.content)", template=lossy)
    assert suite.catch(second).id not in {finding.id for finding in suite.findings}


def test_a_mutant_runs_under_the_limits(sound):
    result = try_mutant(*sound, mutant("message.content", "message.content * 10**10"))
    assert result.caught_by.property == "template_renders"


@pytest.mark.parametrize("name", ["special_tokens_again", "wrong_role_prefix", "closed_prefill"])
def test_adapter_faults_are_caught_on_text(sound, name):
    result = try_mutant(*sound, FAULT[name])
    assert (result.kind, result.line, result.caught_by.property) == (
        "adapter",
        None,
        "adapter_equals_reference",
    )


def test_special_tokens_added_again_are_caught_on_real_ids():
    template = template_path("mistralai-Mistral-7B-Instruct-v0.2")
    subject = open_target(str(mistral_v1_folder(template))).subject
    fault, witnesses = FAULT["special_tokens_again"], Witnesses(subject, examples=50)
    assert witnesses.reduced(fault, witnesses.find(fault)).evidence.actual.ids[:2] == [1, 1]
    assert (
        Suite(subject.bundle, subject.contract, examples=0).catch(fault).property
        == "adapter_equals_reference"
    )


def test_the_command_passes_or_lists_survivors(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.jinja").write_text(TEMPLATE, "utf-8")
    family = tmp_path / "families" / "loose"
    family.mkdir(parents=True)
    (family / "family.toml").write_text('[source]\nlocation = "../../own.jinja"\n', "utf-8")

    assert main(["mutate", "own.jinja", "--sample", "4", "--verbose", "--json", "out.json"]) == 0
    [target] = json.loads((tmp_path / "out.json").read_text("utf-8"))["targets"]
    assert len(target["mutants"]) == 4 < target["possible"]
    assert (
        target["totals"]["caught"] == target["totals"]["counted"] == sum(target["by_property"].values()) > 0
    )
    assert f"by {next(iter(target['by_property']))}" in capsys.readouterr().out

    # The project's family declares no markers and has no lock, which takes no part.
    assert main(["mutate", "--sample", "12", "--examples", "0", "--jobs", "2", "--json", "out.json"]) == 1
    [target] = json.loads((tmp_path / "out.json").read_text("utf-8"))["targets"]
    survivor = next(mutant for mutant in target["mutants"] if mutant["status"] == "survived")
    assert target["family"] == "loose"
    assert Case.from_dict(survivor["witness"]["case"]).messages
    assert f"survived {survivor['operator']} at line {survivor['line']}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("template", "words"), [("{% if %}", "does not compile"), ("Classify this.", "not a chat template")]
)
def test_a_template_that_cannot_be_mutated_is_refused(tmp_path, monkeypatch, capsys, template, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.jinja").write_text(template, "utf-8")
    assert main(["mutate", "own.jinja"]) == 2
    assert words in capsys.readouterr().err
