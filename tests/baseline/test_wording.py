"""The approved template holds the wording, and its samples hold what the libraries make of it."""

from pathlib import Path

from chatfuzz.loading.reference import Reference
from tests.cli.support import PLAIN, edit, new_findings, read
from tests.corpus import template_path
from tests.verdicts.support import QUICK, TOOLS, write


def wording(cli, *arguments):
    cli("check", *arguments, "--json", "r.json")
    return [finding for finding in new_findings("r.json") if finding["property"] == "layout_as_declared"]


def test_the_contract_is_short_enough_to_review(cli):
    cli("init", template_path("openai-gpt-oss-120b"), "--name", "mine")
    assert Path("families/mine/family.toml").stat().st_size < 8000


def test_a_change_behind_the_templates_own_argument_is_found(cli):
    template = write("t.jinja", "{% if effort == 'high' %}Think hard.{% endif %}" + PLAIN)
    cli("init", template, "--name", "mine")
    [finding] = wording(
        cli, write("new.jinja", template.read_text().replace("hard", "more")), "--family", "mine"
    )
    assert finding["case"]["chat_template_kwargs"] == {"effort": "high"} and finding["severity"] == "error"


def test_a_lock_that_keeps_only_the_hash_takes_the_template_from_its_source(cli):
    cli("init", write("t.jinja", PLAIN), "--name", "mine")
    edit(Path("families/mine/family.toml"), "keep_template = true", "keep_template = false")
    cli("approve", "--reason", "not ours to publish")
    assert read("families/mine/lock.json")["templates"]["default"]["lines"] is None
    assert wording(cli, write("tuned.jinja", f"Hi. {PLAIN}"), "--family", "mine", *QUICK)
    write("t.jinja", f"Other. {PLAIN}")
    ran = cli("check", "tuned.jinja", "--family", "mine", *QUICK)
    assert ran.status == 2 and "only the hash" in ran.err


def test_a_fine_tune_is_held_to_its_base_until_its_own_wording_is_approved(cli):
    cli("init", write("t.jinja", PLAIN), "--name", "base")
    cli("init", write("tuned.jinja", f"Hi. {PLAIN}"), "--name", "tuned", "--family", "base")
    assert wording(cli, "--family", "tuned", *QUICK)
    assert cli("approve", "--family", "tuned", "--reason", "ours").status == 0
    assert not wording(cli, "--family", "tuned", *QUICK)


def test_a_library_that_renders_a_rare_request_otherwise_fails_the_gate(cli, monkeypatch):
    cli("init", write("t.jinja", TOOLS), "--name", "mine")
    assert cli("check", *QUICK).status == 0
    render = Reference.render

    def upgraded(self, case, **options):
        text = render(self, case, **options)
        return text.replace('": 1.0', '": 1') if isinstance(text, str) else text

    monkeypatch.setattr(Reference, "render", upgraded)
    assert cli("check", *QUICK, "--json", "r.json").status == 1
    assert [problem["name"] for problem in read("r.json")["targets"][0]["problems"]] == ["samples.json"]
