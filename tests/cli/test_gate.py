"""init, approve, promote, merge and render."""

import codecs
import json
import tomllib

import pytest
from transformers import AutoTokenizer

from chatfuzz import load_family
from tests.cli.support import HELLO, MODEL, NO_SYSTEM, PLAIN, edit, model, new_findings, read, spawn
from tests.corpus import template_path
from tests.loading.support import write

QUICK = ("--examples", 0)


def test_a_release_from_init_to_a_returning_fault(tmp_path):
    template = model(tmp_path / "model") / "chat_template.jinja"

    def chatfuzz(*arguments):
        return spawn(tmp_path, "chatfuzz", *arguments)

    def gate():
        return spawn(tmp_path, "pytest", "properties/", "regressions/", "--chatfuzz-examples=0")

    assert chatfuzz("init", "model", "--name", "mine", "--accept", "as shipped").status == 0
    assert gate().status == 0
    assert chatfuzz("check", "--strict", "--seed", 7).status == 0
    names = read(tmp_path / "families/mine/snapshots.json")["names"]
    assert sorted(name.split("-")[0] for name in names) == [
        "prefill",
        "reasoning",
        *["roles"] * 5,
        *["tools"] * 3,
    ]
    round_trip = tmp_path / "families/mine/snapshots/tools-get_weather-round-trip.prompt.txt"
    assert '"get_weather", "arguments": {"city": "Алматы"}' in round_trip.read_text("utf-8")

    sound, faulty = "message.tool_calls or []", "(message.tool_calls or [])[:1]"
    edit(template, sound, faulty)
    assert chatfuzz("check", *QUICK, "--json", "r.json").status == gate().status == 1
    errors = [f for f in new_findings(tmp_path / "r.json") if f["severity"] == "error"]
    finding = next(f for f in errors if f["damage"] == "lost")
    assert [len(m.get("tool_calls", ())) for m in finding["case"]["messages"]] == [0, 2]
    assert chatfuzz("promote", finding["id"], "--reason", "only one call is shown").status == 0

    mended = "(message.tool_calls or []) | list"
    edit(template, faulty, mended)
    assert chatfuzz("approve", "--reason", "show every call").status == 0
    stale = chatfuzz("check", *QUICK)
    assert stale.status == 1 and "no longer fails" in stale.out
    assert chatfuzz("promote", finding["id"], "--fixed", "--reason", "mended").status == 0
    assert chatfuzz("check", *QUICK).status == gate().status == 0

    edit(template, mended, faulty)
    returned = spawn(tmp_path, "pytest", "regressions/")
    assert returned.status == 1 and finding["id"] in returned.out and "has come back" in returned.out


def test_a_new_project_runs_without_regressions(project):
    ran = spawn(project, "pytest", "properties/", "regressions/")
    assert ran.status == 0 and " passed" in ran.out


def test_init_recognises_a_base_and_records_its_overrides(cli, tmp_path):
    write(tmp_path / "qwen.jinja", template_path("Qwen-Qwen2.5-7B-Instruct").read_bytes())
    write(tmp_path / "init_gateway.py", "def build(case): return ''")
    options = ("--template", "qwen.jinja", "--adapter", "init_gateway:build", "--workflows")
    ran = cli("init", MODEL, "--name", "tuned", "--dir", "deep/project", *options)
    assert ran.status == 0 and "init_gateway" in ran.out
    contract = load_family(tmp_path / "deep/project/families/tuned").contract
    assert (contract.extends, contract.adapter.spec) == ("qwen2.5", "init_gateway:build")
    assert (contract.source.location, contract.source.template) == (str(MODEL), "../../../../qwen.jinja")
    assert (tmp_path / "deep/project/.github/workflows/chatfuzz.yml").exists()
    cli("check", "--family", "deep/project/families/tuned", *QUICK, "--json", "r.json")
    [target] = read("r.json")["targets"]
    assert target["cases"] and {problem["kind"] for problem in target["problems"]} == {"unchecked"}
    assert "take its place" in cli("init", MODEL, "--name", "qwen2.5", "--dir", "deep/project").err


def test_init_holds_a_source_to_a_given_base(cli, project):
    write(project / "tuned.jinja", PLAIN.replace("assistant\n", "assistant \n"))
    assert (
        cli("init", "tuned.jinja", "--tokenizer", "model", "--name", "tuned", "--family", "mine").status == 0
    )
    assert load_family("tuned").contract.turns == load_family("mine").contract.turns
    assert cli("check", "--family", "tuned", *QUICK).status == 1


def test_init_never_overwrites(cli, project):
    before = (project / "families/mine/family.toml").read_bytes()
    ran = cli("init", MODEL, "--name", "mine")
    assert ran.status == 2 and "the family exists" in ran.err
    assert (project / "families/mine/family.toml").read_bytes() == before


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (PLAIN + "\n{% if %}", "line 5"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}" + PLAIN, "runs away"),
        ("Classify this.", "not a chat template"),
        ("{{ messages.a.b.c }}" + PLAIN, "crashes"),
    ],
)
def test_init_refuses_what_is_no_working_template(cli, tmp_path, template, said):
    ran = cli("init", write(tmp_path / "t.jinja", template), "--name", "mine")
    assert ran.status == 2 and said in ran.err and list(tmp_path.iterdir()) == [tmp_path / "t.jinja"]


def test_approve_shows_records_and_leaves_the_contract_alone(cli, project):
    assert "nothing has changed" in cli("approve", "--reason", "none").out
    contract = project / "families/mine/family.toml"
    edit(contract, "[tokens]", "# Reviewed by Айгерим.\n[tokens]")
    contract.write_bytes(codecs.BOM_UTF8 + contract.read_bytes().replace(b"\n", b"\r\n"))
    before = contract.read_bytes()
    edit(project / "model/chat_template.jinja", "{% for", "Be kind.\n{% for")
    assert "layout_as_declared" in cli("check", *QUICK).out

    shown = cli("approve")
    assert shown.status == 2 and "+ 'Be kind.\\n'" in shown.out and "@@ token 0" in shown.out
    assert contract.read_bytes() == before and not (project / "families/mine/approvals.json").exists()

    assert cli("approve", "--reason", "a preamble").status == 0
    assert contract.read_bytes() == before
    approvals = read(project / "families/mine/approvals.json")["approvals"]
    assert {"template default", "roles-user"} <= {a["name"] for a in approvals}
    assert {a["reason"] for a in approvals} == {"a preamble"}
    assert cli("check", *QUICK).status == 0


def test_approve_refuses_a_template_that_does_not_compile(cli, project):
    edit(project / "model/chat_template.jinja", "{% endif %}", "")
    ran = cli("approve", "--reason", "oops")
    assert ran.status == 2 and "does not compile" in ran.err
    assert not (project / "families/mine/approvals.json").exists()


def test_approve_pins_a_family_that_was_written_by_hand(cli, project):
    text = 'extends = "mine"\n[source]\nlocation = "../../model"\n'
    write(project / "families/byhand/family.toml", text)
    assert "no lock" in cli("check", "--family", "byhand", *QUICK).out
    assert cli("approve", "--family", "byhand", "--reason", "first").status == 0
    assert len(read(project / "families/byhand/snapshots.json")["names"]) == 7
    assert tomllib.loads((project / "families/byhand/family.toml").read_text()) == tomllib.loads(text)
    assert cli("check", "--family", "byhand", *QUICK).status == 0


def test_shards_merge_and_their_findings_are_promoted(cli, project):
    edit(project / "model/chat_template.jinja", PLAIN, NO_SYSTEM)
    for seed in (1, 2):
        cli("check", "--examples", 30, "--seed", seed, "--json", f"shard{seed}.json")
    (project / ".chatfuzz").rename(project / "downloaded")
    assert cli("merge", "shard1.json", "shard2.json", "./shard2.json", "--json", "all.json").status == 1
    ids = {f["id"] for n in (1, 2) for f in new_findings(f"shard{n}.json")}
    assert sorted(f["id"] for f in new_findings("all.json")) == sorted(ids)
    assert read("all.json")["targets"][0]["cases"] == sum(
        read(f"shard{n}.json")["targets"][0]["cases"] for n in (1, 2)
    )

    assert "Nothing waits" in cli("promote").out
    listed = cli("promote", "--from", "downloaded/findings").out
    assert all(id in listed for id in ids)
    for unclear in (("all",), ("--reason", "r"), ("--all", min(ids), "--reason", "r")):
        assert cli("promote", *unclear).status == 2
    assert cli("promote", "--all", "--reason", "known").status == 0
    assert {path.stem for path in project.glob("regressions/mine/*")} == ids
    assert "left as it is" in cli("promote", "--from", "all.json", min(ids), "--reason", "another").out
    assert read(project / f"regressions/mine/{min(ids)}.json")["reason"] == "known"


def test_render_gives_what_transformers_gives(cli, tmp_path):
    case = write(tmp_path / "c.json", {"messages": [{"role": "user", "content": "Сәлем\x1b[2J"}]})
    ran = cli("render", MODEL, "--case", case, "--json", "r.json")
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    text = tokenizer.apply_chat_template(read(case)["messages"], add_generation_prompt=True, tokenize=False)
    ids = tokenizer.encode(text, add_special_tokens=False)
    tokens = tokenizer.convert_ids_to_tokens(ids)
    assert read("r.json") == {"text": text, "ids": ids, "tokens": tokens, "mask": [], "trained": []}
    assert (
        ran.status == 0
        and "Сәлем\\x1b[2J<|im_end|>\\n\n" in ran.out
        and f"{ids[0]} '<|im_start|>'" in " ".join(ran.out.split())
    )


def test_render_without_a_tokenizer_and_through_an_adapter(cli, tmp_path):
    source, case = write(tmp_path / "t.jinja", PLAIN), write(tmp_path / "c.json", HELLO)
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert json.loads(cli("render", source, "--case", case, "--json", "-").out) == {
        "text": prompt,
        "ids": None,
        "tokens": None,
    }
    write(tmp_path / "render_gateway.py", "def build(case): return 'mine'")
    assert "\nmine\n" in cli("render", source, "--case", case, "--adapter", "render_gateway:build").out


def test_render_names_the_line_that_refuses(cli, tmp_path):
    source = write(tmp_path / "t.jinja", "\n{{ raise_exception('Not today') }}")
    ran = cli("render", source, "--case", write(tmp_path / "c.json", HELLO))
    assert ran.status == 2 and "t.jinja, line 2: the template refuses the case: Not today" in ran.err
