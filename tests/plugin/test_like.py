"""`--like`: a user's own requests and tools as the material of cases, and their privacy."""

import json
import zlib

import pytest
from jsonschema import validate

from chatfuzz.contracts.family import bundled_folder, load_family
from chatfuzz.data.case import arguments_of, calls_of, function_of
from chatfuzz.data.errors import CaseError
from chatfuzz.engine.target import Overrides, open_target
from chatfuzz.engine.varied import Alike
from chatfuzz.loading.likefile import MOST_REQUESTS, read_samples
from chatfuzz.runs.check import Job, check
from tests.plugin.support import SOUND

CANARY = "Zqcanary"
SCHEMA = {
    "type": "object",
    "properties": {
        "sku": {"type": "string", "pattern": "^[A-Z]{3}-[0-9]{4}$"},
        "to": {"$ref": "#/$defs/place"},
    },
    "required": ["sku", "to"],
    "$defs": {"place": {"enum": [f"{CANARY}north", f"{CANARY}south"]}},
}
FUNCTION = {"name": f"ship_{CANARY}", "description": f"Ships for {CANARY} Ltd", "parameters": SCHEMA}
TOOL = {"type": "function", "function": FUNCTION}
CALL = {"name": FUNCTION["name"], "arguments": json.dumps({"sku": "ABC-1234", "to": f"{CANARY}north"})}
REQUEST = {
    "messages": [
        {"role": "system", "content": f"You work for {CANARY}firm."},
        {"role": "user", "content": f"Send it to {CANARY}person ;;;~ today"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": "c1", "type": "function", "function": CALL}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": f"Sent by {CANARY}courier"},
    ],
    "tools": [TOOL],
}
# Its faults need what only the requests have, and it quotes what it has seen wherever it can.
GATEWAY = """
import zlib
from pathlib import Path
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(Path(__file__).parent / "families/alpha/model")
seen = []

def build(request):
    for message in request["messages"]:
        text = message.get("content")
        if not isinstance(text, str):
            continue
        if any(zlib.crc32(word.encode()) == COURIER for word in text.split()):
            seen.append(text)
            raise ValueError(f"cannot take {text}")
        if seen and text == "None":
            message["content"] = seen[-1]
        if any(zlib.crc32(word.encode()) == MARKS for word in text.split()):
            message["content"] = text + text
    options = request.pop("chat_template_kwargs", {})
    return tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request, **options)
"""
REPORTS = ("--json=out/r.json", "--html=out/r.html", "--junit=out/r.xml")


def read(tmp_path, text):
    path = tmp_path / "like.json"
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return read_samples(path)


@pytest.fixture
def leaky(home):
    sums = (zlib.crc32(f"{CANARY}courier".encode()), zlib.crc32(b";;;~"))
    home.write("leaky.py", GATEWAY + "\nCOURIER, MARKS = {}, {}\n".format(*sums))
    home.write("like.jsonl", json.dumps(REQUEST))
    return home


def written(home, done):
    paths = [p for p in home.root.rglob("*") if p.is_file() and p.name != "like.jsonl"]
    return (done.stdout + "".join(p.read_bytes().decode(errors="ignore") for p in paths)).casefold()


def on_the_adapter(home):
    (target,) = home.report("out/r.json").values()
    return [finding for finding in target["findings"] if finding["path"] == "adapter"]


@pytest.mark.parametrize(
    "document",
    [
        [TOOL],
        [FUNCTION],
        {"tools": [TOOL]},
        json.dumps(TOOL) + "\r\n",
        [{"type": "function", **FUNCTION}],
        [{"name": FUNCTION["name"], "description": FUNCTION["description"], "input_schema": SCHEMA}],
        {
            "id": 1,
            "result": {
                "tools": [
                    {"name": FUNCTION["name"], "description": FUNCTION["description"], "inputSchema": SCHEMA}
                ]
            },
        },
    ],
)
def test_each_form_of_a_list_of_tools(tmp_path, document):
    samples = read(tmp_path, document)
    assert (samples.tools, samples.requests) == ([TOOL], [])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("", "no request and no tool"),
        ([], "no request and no tool"),
        ([TOOL, CANARY], "tool 2: has no"),
        ([{"function": {"name": 7}}], "name is a number"),
        ({"tools": [TOOL], "input": CANARY}, 'no "messages"'),
        (f'[{{"name": {CANARY}}}]', "broken JSON"),
    ],
)
def test_a_bad_file_is_refused_without_being_quoted(tmp_path, document, cause):
    with pytest.raises(CaseError, match=cause) as raised:
        read(tmp_path, document)
    assert CANARY not in str(raised.value)


def test_a_long_log_is_sampled_and_its_odd_request_stays(tmp_path):
    plain = [json.dumps([{"role": "user", "content": f"q{n}"}]) for n in range(3 * MOST_REQUESTS)]
    samples = read(tmp_path, "\n".join([*plain[:500], json.dumps(REQUEST), *plain[500:]]))
    assert (samples.total, len(samples.requests)) == (len(plain) + 1, MOST_REQUESTS)
    assert [TOOL] in [request.tools for request in samples.requests]


@pytest.mark.parametrize("document", [[TOOL], REQUEST])
def test_their_tools_get_fresh_valid_arguments_in_varied_histories(tmp_path, document):
    subject = open_target(None, load_family(bundled_folder() / "chatml")).subject
    cases, again = (list(Alike(subject, read(tmp_path, document), 60, 5).cases()) for _ in range(2))
    assert cases == again and len(cases) > 40 and all(case.tools == [TOOL] for case in cases)
    calls = [call for case in cases for message in case.messages for call in calls_of(message)]
    for call in calls:
        assert function_of(call)["name"] == FUNCTION["name"]
        validate(arguments_of(call), SCHEMA)
    assert len({arguments_of(call)["sku"] for call in calls}) > 2
    assert len({len(case.messages) for case in cases}) > 3
    assert len({case.messages[-1]["content"] for case in cases}) > 5


@pytest.mark.parametrize("document", [[TOOL], [{"role": "tool", "content": CANARY}]])
def test_a_file_that_gives_no_case_is_no_pass(home, document):
    path = home.write("like.json", json.dumps(document))
    home.write(
        "plain.jinja",
        "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception(m.content) }}{% endif %}"
        "<{{ m.role }}>{{ m.content }}</s>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}",
    )
    job = Job(home.project, str(home.root / "plain.jinja"), None, Overrides(like=str(path)))
    result = check(job, examples=0)
    [problem] = result.problems
    assert problem.kind == "unchecked" and "gave no case" in problem.message
    assert CANARY not in result.model_dump_json()


def test_check_anonymises_and_each_command_reproduces(leaky):
    done = leaky.chatfuzz("check", "--adapter=leaky:build", "--like=like.jsonl", "--examples=40", *REPORTS)
    assert done.returncode == 1 and CANARY.casefold() not in written(leaky, done)
    commands = {"--case" in f["reproduce"]: f for f in on_the_adapter(leaky)}
    assert ";;;~" in json.dumps(commands[True]["case"])
    for saved, finding in commands.items():
        again = leaky.chatfuzz(*finding["reproduce"][1:])
        assert f"error {finding['id']}" in again.stdout and (CANARY in again.stdout) != saved


def test_a_night_holds_none_of_the_text_though_the_adapter_remembers_it(leaky):
    options = ("--adapter=leaky:build", "--like=like.jsonl", "--examples=1800", "--seed=1", "--jobs=1")
    done = leaky.chatfuzz("fuzz", *options, *REPORTS)
    assert done.returncode == 1 and CANARY.casefold() not in written(leaky, done)
    findings = on_the_adapter(leaky)
    assert any("--keep-text" in finding["reproduce"] for finding in findings)
    assert any(finding["seed"] == 2 and "withheld" in finding["message"] for finding in findings)
    assert list((leaky.root / ".chatfuzz" / "corpus").glob("alpha+*.json"))


def test_init_records_the_file_and_pytest_uses_it(leaky):
    options = ("--name=beta", "--family=alpha", "--adapter=leaky:build", "--like=like.jsonl")
    assert leaky.chatfuzz("init", "families/alpha/model", *options).returncode == 0
    assert leaky.family("beta").contract.source.like == "../../like.jsonl"
    options = (
        "--family=beta",
        "--chatfuzz-examples=20",
        "--chatfuzz-json=out/r.json",
        "--junitxml=out/r.xml",
    )
    done = leaky.pytest("properties/", *options)
    assert done.returncode == 1 and on_the_adapter(leaky) and CANARY.casefold() not in written(leaky, done)

    done = leaky.pytest("properties/", *options, "--chatfuzz-like=missing.json")
    assert done.returncode == 1 and "missing.json: cannot be read" in done.stdout


def test_diff_finds_what_only_their_requests_show(leaky):
    text = leaky.template("alpha").read_text(encoding="utf-8")
    rare = SOUND.replace("content", "(content | upper if ('~' ~ ';' * 3) in content | reverse else content)")
    leaky.write("old.jinja", text)
    leaky.write("new.jinja", text.replace(SOUND, rare))
    done = leaky.chatfuzz("diff", "old.jinja", "new.jinja", "--examples=0", "--like=like.jsonl", *REPORTS)
    assert done.returncode == 1 and ";;;~" in done.stdout and CANARY.casefold() not in written(leaky, done)
