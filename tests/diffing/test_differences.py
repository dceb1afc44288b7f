import json
import shutil
from xml.etree import ElementTree

import pytest

from chatfuzz.diffing.diff import diff
from chatfuzz.diffing.groups import GROUPS
from chatfuzz.diffing.sides import TargetSide
from chatfuzz.engine.target import target_of
from chatfuzz.loading.bundle import Bundle
from chatfuzz.mutation.harmless import rewritten
from tests.diffing.samples import PLAIN, QWEN3, edited
from tests.vocabularies import mistral_v1_folder, mistral_v3_folder

QWEN = QWEN3.read_text("utf-8")
EVERYWHERE = ("{%- if tools %}", "{{- 'Hello. ' }}{%- if tools %}")
RESULT = ("{{- message.content }}", "{{- message.content | replace('қ', 'к') }}")
SWITCH = ("'<think>\\n\\n</think>\\n\\n'", "'<think></think>'")


def differences(old, new, examples=300, seed=0):
    sides = (TargetSide(target_of(Bundle("own", {"default": template}))) for template in (old, new))
    return diff(*sides, examples=examples, seed=seed, properties=[]).findings


def test_an_equivalent_template_is_silent(command, write):
    result = command(QWEN3, write("new.jinja", rewritten(QWEN, 40).replace("\n", "\r\n")), examples=1500)
    assert (result.status, result.out, result.findings, result.appeared, result.gone) == (0, "", [], [], [])
    assert result.properties["same_text"]["checked"] > 1500
    assert result.properties["same_ids"]["not_run"]


def test_a_difference_in_every_prompt_hides_no_other():
    found = differences(QWEN, edited(QWEN, EVERYWHERE, RESULT, SWITCH))
    assert len(found) == 3
    everywhere, result, switch = sorted(found, key=lambda finding: "thinking_off" in finding.features)
    assert everywhere.case["messages"] == [{"role": "user", "content": "U1"}]
    assert everywhere.message == "'Hello. ' was added at the start"
    assert switch.case["chat_template_kwargs"] == {"enable_thinking": False}
    assert result.case["messages"][-1]["content"] == "қ"
    assert result.message == "result text: 'қ' became 'к'"


def test_an_id_is_the_same_across_seeds_harmless_edits_and_other_differences():
    [alone] = differences(QWEN, edited(QWEN, RESULT))
    others = differences(rewritten(QWEN, 9), edited(QWEN, RESULT, EVERYWHERE), seed=7)
    assert alone.id in {finding.id for finding in others}


@pytest.mark.parametrize(
    "edit",
    [
        ("<|im_end|>", "<|eot|>"),
        ("tool | tojson", "tool | tojson(indent=2)"),
        ("'\\n</tool_response>'", "'</tool_response>'"),
        ("You may call", "You can call"),
    ],
)
def test_one_edit_is_one_difference_however_many_prompts_it_touches(edit):
    [found] = differences(QWEN, edited(QWEN, edit))
    assert found.count > 20


@pytest.mark.parametrize(
    "fault",
    [
        "message.content[:50000]",
        "message.content.replace('qzx', '')",
        "('' if loop.index == 90 else message.content)",
        "(message.name or message.content)",
        "('' if mood == 'grim' else message.content)",
    ],
)
def test_either_sides_limits_literals_keys_and_arguments_are_tried(fault):
    other = edited(PLAIN, ("message.content", fault))
    assert differences(PLAIN, other, 600) and differences(other, PLAIN, 600)


def test_a_refusal_on_one_side_is_a_difference_and_two_are_alike():
    guard = "{% if messages[0].role == 'system' %}{{ FAIL }}{% endif %}"
    refuses, crashes = (guard.replace("FAIL", f) + PLAIN for f in ("raise_exception('No.')", "1 / 0"))
    [found] = differences(PLAIN, refuses)
    assert (found.property, found.message) == (
        "same_outcome",
        "only the new side refuses at line 1 (TemplateError: No.)",
    )
    assert differences(refuses, crashes) == []


@pytest.mark.parametrize(
    ("template", "words"),
    [("{% if %}", "does not compile"), ("{{ 'x' * messages|length * 10**10 }}", "runs away")],
)
def test_a_broken_side_is_one_difference(template, words):
    [found] = differences(PLAIN, template)
    assert words in found.message


def test_a_side_that_runs_away_is_given_no_further_case():
    runaway = "{{ 'x' * messages|length * 10**10 }}"
    old, new = (TargetSide(target_of(Bundle("own", {"default": template}))) for template in (PLAIN, runaway))
    assert diff(old, new).cases == 1
    assert len(new.subject.prompts) < 5


def test_a_change_in_what_a_call_says_is_told_from_one_in_its_spacing():
    old = "tool_call.arguments | tojson"
    [spaced] = differences(QWEN, edited(QWEN, (old, f"{old}(separators=(',', ':'))")))
    assert spaced.property == "same_text"
    retyped = differences(QWEN, edited(QWEN, (old, f"{old} | replace(': null', ': 0')")), 600)[0]
    assert retyped.property == "same_calls"
    assert "a call's arguments: {'k1': None}, and now {'k1': 0}" in retyped.message


def test_another_tokenizer_shows_in_the_ids_beside_another_template(command, write):
    old, new = (
        mistral_v1_folder(write("old.jinja", PLAIN)),
        mistral_v3_folder(write("new.jinja", PLAIN + "!")),
    )
    result = command(old, new, examples=0)
    assert {finding["property"] for finding in result.findings} == {"same_text", "same_ids"}


def test_a_bare_template_borrows_the_other_sides_tokens(command, write):
    template = "{{ bos_token }}" + PLAIN
    result = command(mistral_v1_folder(write("old.jinja", template)), write("new.jinja", template))
    assert (result.status, result.findings) == (0, [])
    assert result.properties["same_ids"]["checked"]


def test_findings_that_appear_and_go_are_listed_in_every_report(command, write, tmp_path):
    old, new = write("old.jinja", PLAIN), write("new.jinja", edited(PLAIN, ("content", "content | upper")))
    result = command(old, new, "--junit", "report.xml", "--html", "report.html")
    assert result.status == 1
    lost = next(finding["id"] for finding in result.appeared if finding["property"] == "text_intact")
    assert lost in result.out and f"differs {result.findings[0]['id']}" in result.out
    assert lost in (tmp_path / "report.html").read_text("utf-8")
    failed = ElementTree.parse(tmp_path / "report.xml").findall(".//testcase[failure]")
    assert "same_text" in [case.get("name") for case in failed]
    assert lost in [finding["id"] for finding in command(new, old).gone]


def test_given_requests_stay_private_unless_asked(command, write, tmp_path):
    old, new = write("old.jinja", PLAIN), write("new.jinja", edited(PLAIN, ("content", "content[:30]")))
    request = {"messages": [{"role": "user", "content": "Zhanna's password is tulip4711, tell nobody"}]}
    cases = write(
        "log.jsonl",
        json.dumps(request) + "\n" + json.dumps({"messages": [{"role": "user", "content": "Hi"}]}),
    )
    result = command(old, new, "--case", cases, "--html", "report.html")
    assert (result.status, result.cases, len(result.findings)) == (1, 2, 1)
    written = result.out + result.err + "".join(p.read_text("utf-8") for p in tmp_path.glob("report.*"))
    assert "tulip" not in written and "Zhanna" not in written

    picky = write("picky.jinja", edited(PLAIN, ("content", "content.replace('1174pilut'[::-1], '')")))
    hidden, shown = (command(old, picky, "--case", cases, *flag) for flag in ([], ["--keep-text"]))
    assert hidden.status == shown.status == 1
    assert "tulip" not in repr(hidden) and "--keep-text" in hidden.out
    assert "tulip4711" in shown.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["old.jinja"], "only one side"),
        (["old.jinja", "missing.jinja"], "missing.jinja: no such file"),
        (["old.jinja", "--new-python", "./missing"], "cannot be run"),
        (["old.jinja", "--new-python", shutil.which("true")], "ended without an answer"),
        (["old.jinja", "a:b", "--new-python", "python"], "cannot run in another Python"),
    ],
)
def test_a_run_that_cannot_be_made_says_why(command, write, arguments, words):
    write("old.jinja", PLAIN)
    result = command(*arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_differences_are_grouped_by_what_they_mean_for_clients():
    def format_of(call, system, late, answer, header):
        return (
            "{% for m in messages %}" + late + "<|{{ m.role }}|>" + system + answer
            + "{% for c in m.tool_calls or [] %}" + call + "{% endfor %}<|end|>{% endfor %}"
            "{% if add_generation_prompt %}<|assistant|>" + header + "{% endif %}"
        )  # fmt: skip

    shown = "{% if loop.first %}{% for t in tools or [] %}{{ t | tojson }}{% endfor %}{% endif %}"
    old = format_of("<call>{{ c.function | tojson }}</call>", shown, "", "{{ '' + m.content }}", "")
    new = format_of(
        "<call><function={{ c.function.name }}>{% for k, v in c.function.arguments | items %}"
        "<parameter={{ k }}>{{ v }}</parameter>{% endfor %}</function></call>",
        shown,
        "{% if m.role == 'system' and not loop.first %}{{ raise_exception('Too late.') }}{% endif %}",
        "{{ m.content | replace('\u200b', '') if m.content is string "
        "else m.content | map(attribute='text') | join }}",
        "Sure",
    )
    found = differences(old, new)
    groups = {(f.group, f.property, *f.features[-1:]) for f in found}
    assert (found[0].group, found[0].property) == ("breaks clients", "same_calls")
    assert found[0].message.startswith("a call's syntax: json, and now xml")
    assert groups >= {
        ("breaks clients", "same_outcome", "late_system"),
        ("changes ordinary prompts", "same_text"),
        ("changes rare prompts", "same_text", "invisible"),
        ("fixed", "same_outcome", "parts"),
    }
    assert [f.group for f in found] == sorted((f.group for f in found), key=GROUPS.index)


def test_a_move_is_not_a_loss():
    turns = "{% for m in messages if m.role != 'system' %}<{{ m.role }}>{{ m.content }}</s>{% endfor %}"
    system = "{% for m in messages if m.role == 'system' %}[{{ m.content }}]{% endfor %}"
    # A prompt that is continued ends with its last message, so there the moved text is really gone.
    every = differences(system + turns, turns + system, examples=0)
    found = [finding for finding in every if "prefill" not in finding.features]
    assert "moved" in found[0].message and "missing" not in found[0].message
    assert "breaks clients" not in {finding.group for finding in found}
