import json
import os
import shlex
import shutil
from xml.etree import ElementTree

import pytest

import chatfuzz
from tests.cli.support import HELLO, MODEL, NO_SYSTEM, PLAIN, edit, new_findings, read
from tests.loading.support import write

QUICK = ("--examples", 0)


def test_targets_keep_their_order_and_one_that_cannot_load_stops_no_other(cli, tmp_path):
    write(tmp_path / "bad.jinja", NO_SYSTEM)
    write(tmp_path / "good.jinja", PLAIN)
    reports = ("--json", "out/r.json", "--junit", "r.xml", "--html", "r.html")
    ran = cli("check", "./bad.jinja", "gone.jinja", *reports, "good.jinja", *QUICK, "--jobs", 2)
    assert ran.status == 2
    bad, gone, good = read("out/r.json")["targets"]
    assert [t["source"] for t in (bad, gone, good)] == ["./bad.jinja", "gone.jinja", "good.jinja"]
    assert "no such file" in gone["error"] and bad["error"] is good["error"] is None
    assert any(f["severity"] == "error" and f["damage"] == "lost" for f in bad["findings"])
    assert good["cases"] > 20 and not [f for f in good["findings"] if f["severity"] == "error"]
    assert ElementTree.parse("r.xml").getroot().get("errors") == "1"
    assert "gone.jinja" in (tmp_path / "r.html").read_text("utf-8")


def test_warnings_fail_only_when_strict(cli):
    assert cli("check", MODEL, "--examples", 100).status == 0
    assert cli("check", MODEL, "--examples", 100, "--strict").status == 1


def test_a_run_is_the_same_each_time_and_in_any_number_of_processes(cli, tmp_path):
    sources = [write(tmp_path / "a.jinja", NO_SYSTEM), write(tmp_path / "b.jinja", PLAIN)]
    for jobs in (1, 2):
        cli("check", *sources, "--examples", 80, "--jobs", jobs, "--json", f"{jobs}.json")
    assert read("1.json") == read("2.json")


def test_each_printed_command_shows_its_finding_again(cli, tmp_path):
    source = write(tmp_path / "it's here.jinja", NO_SYSTEM)
    ran = cli("check", source, "--tokenizer", MODEL, "--examples", 60, "--verbose", "--json", "first.json")
    findings = new_findings("first.json")
    assert len(findings) > 1
    for finding in findings:
        assert shlex.join(finding["reproduce"]) in ran.out
        saved = read(finding["reproduce"][-1])
        cli(*finding["reproduce"][1:], "--json", "again.json")
        assert (finding["id"], finding["case"]) in [(f["id"], f["case"]) for f in new_findings("again.json")]
        assert read(finding["reproduce"][-1]) == saved


def test_findings_are_reported_where_they_cannot_be_saved(cli, tmp_path):
    write(tmp_path / ".chatfuzz", "a file in the folder's place")
    ran = cli("check", write(tmp_path / "t.jinja", NO_SYSTEM), *QUICK)
    assert ran.status == 1 and "Findings were not saved" in ran.out


@pytest.mark.parametrize(
    "loop",
    ["{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "{{ 9 ** (9 ** 9) }}"],
)
def test_a_runaway_has_one_id_however_it_is_stopped(cli, tmp_path, loop):
    sources = [write(tmp_path / "loop.jinja", loop + PLAIN), write(tmp_path / "good.jinja", PLAIN)]
    assert cli("check", *sources, *QUICK, "--json", "r.json").status == 1
    loop, good = read("r.json")["targets"]
    assert [(f["id"], f["damage"]) for f in loop["findings"]] == [("template_renders-f53299a7", "runaway")]
    assert loop["error"] is None and good["cases"] > 20


def test_a_syntax_error_is_a_finding_with_its_line(cli, tmp_path):
    ran = cli("check", write(tmp_path / "t.jinja", PLAIN + "\n{% if %}"))
    assert ran.status == 1 and "line 5: {% if %}" in ran.out


def test_a_source_is_held_to_a_contract_without_its_lock(cli, project):
    write(project / "other.jinja", "{# Another file. #}" + PLAIN)
    assert cli("check", "other.jinja", "--tokenizer", "model", "--family", "mine", *QUICK).status == 0
    ran = cli("check", "--template", "other.jinja", *QUICK)
    assert ran.status == 1 and "lock template default" in ran.out


def test_families_are_selected_and_a_broken_one_stops_no_other(cli, project):
    write(project / "families/base/family.toml", "format = 1")
    write(project / "families/broken/family.toml", "[tokns]")
    assert cli("check", *QUICK, "--json", "r.json").status == 2
    broken, mine = read("r.json")["targets"]
    assert "did you mean 'tokens'" in broken["error"] and mine["cases"] > 20
    assert cli("check", "--family", "mine", *QUICK).status == 0


def test_a_family_named_by_its_folder_uses_its_own_project(cli, project, tmp_path_factory):
    edit(project / "model/chat_template.jinja", PLAIN, NO_SYSTEM)
    os.chdir(tmp_path_factory.mktemp("elsewhere"))
    cli("check", "--family", project / "families/mine", *QUICK, "--json", "r.json")
    finding = new_findings("r.json")[0]
    assert (project / ".chatfuzz/findings/mine" / f"{finding['id']}.json").exists()
    assert finding["id"] in cli(*finding["reproduce"][1:]).out


def test_regressions_of_no_family_are_not_passed_over(cli, project):
    edit(project / "model/chat_template.jinja", PLAIN, NO_SYSTEM)
    cli("check", *QUICK)
    cli("promote", "all", "--reason", "known")
    shutil.move(project / "families/mine", project / "families/renamed")
    ran = cli("check", *QUICK)
    assert ran.status == 2 and "regressions/mine: no family" in ran.out


OWN = """
from chatfuzz import Violation, invariant
from .words import FORBIDDEN

@invariant()
def no_forbidden_word(rendering, contract):
    "The word must not reach the model."
    if FORBIDDEN in rendering.text:
        yield Violation("prompt", "forbidden", "It is there.")
"""
STRATEGY = """
from hypothesis import strategies as st
from chatfuzz import case_strategy

@case_strategy
def forbidden(contract):
    return st.just({"messages": [{"role": "user", "content": "say xyzzy"}]})
"""


def test_own_properties_meet_own_strategies(cli, project):
    write(project / "properties/words.py", "FORBIDDEN = 'xyzzy'")
    write(project / "properties/forbidden.py", OWN)
    assert cli("check", "--examples", 20).status == 0
    write(project / "strategies/ours.py", STRATEGY)
    assert cli("check", "--examples", 20, "--json", "r.json").status == 1
    [finding] = [f for f in new_findings("r.json") if f["property"] == "no_forbidden_word"]
    assert finding["case"]["messages"][0]["content"] == "xyzzy"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("\nimport no_such_module", "bad.py, line 2: importing it failed with ModuleNotFoundError"),
        ("import chatfuzz\n@chatfuzz.invariant()\ndef template_renders(r, c): ...", "is already taken"),
        ("import chatfuzz\n@chatfuzz.invariant()\ndef divides(r, c): 1 / 0", 'bad.py", line 3, in divides'),
    ],
)
def test_a_faulty_property_of_ones_own_is_named(cli, project, code, said):
    write(project / "properties/bad.py", code)
    ran = cli("check", *QUICK)
    assert ran.status == 2 and said in ran.err


def test_code_in_a_folder_without_families_is_not_run(cli, tmp_path):
    write(tmp_path / "properties/unrelated.py", "raise SystemExit('ran')")
    assert cli("check", write(tmp_path / "t.jinja", PLAIN), *QUICK).status == 0


def test_json_on_standard_output_stands_alone(cli, tmp_path):
    ran = cli("check", write(tmp_path / "t.jinja", PLAIN), *QUICK, "--json", "-")
    assert json.loads(ran.out)["schema"] == 1 and "Passed" in ran.err


def test_a_report_never_replaces_an_input(cli, tmp_path):
    template, case = write(tmp_path / "t.jinja", PLAIN), write(tmp_path / "case.json", HELLO)
    assert cli("check", "--json", template, MODEL).status == 2
    assert cli("check", template, "--case", case, "--json", "case.json").status == 2
    assert (tmp_path / "t.jinja").read_text() == PLAIN and read(case) == HELLO


def test_the_library_checks_without_saving(cli, tmp_path):
    result = chatfuzz.check(write(tmp_path / "t.jinja", NO_SYSTEM), examples=0)
    assert result.failed() and list(tmp_path.iterdir()) == [tmp_path / "t.jinja"]
    assert all(getattr(chatfuzz, name).__name__ == name for name in chatfuzz.__all__)
