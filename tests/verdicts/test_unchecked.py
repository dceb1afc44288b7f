"""A run that did not check what it was asked to is no pass."""

import re
import shutil
from pathlib import Path

import pytest

import chatfuzz
from tests.cli.support import HELLO, MODEL, PLAIN, edit, new_findings, read, spawn
from tests.serving.mock_server import serving
from tests.verdicts.support import QUICK, TOOLS, gateway, user, write


def problems(path="r.json"):
    return [(p["kind"], p["name"]) for p in read(path)["targets"][0]["problems"]]


@pytest.mark.parametrize("kind", ["llamacpp", "vllm", "ollama"])
@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": "no"}),
        (413, "too large"),
        (400, {"error": "maximum context length is 8"}),
        (500, "oops"),
    ],
    ids=["400", "413", "context", "500"],
)
def test_a_server_that_turns_everything_down(cli, kind, answer):
    with serving(lambda request: answer) as mock:
        ran = cli("check", MODEL, "--adapter", f"{kind}:{mock.url}?model=m", *QUICK)
    assert ran.status == 2 and "plainest request" in ran.err


def text_server(limit, refusal):
    def answer(request):
        messages = request.body["messages"]
        if len(messages) > limit:
            return refusal
        text = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
        return 200, {"prompt": text + "<|im_start|>assistant\n" * request.body["add_generation_prompt"]}

    return serving(answer)


def test_a_refusal_is_not_excused_by_a_conversion_that_the_server_cannot_be_making(cli):
    """The template crashes on text parts, which llama.cpp would make only for one that takes them."""
    template = write("t.jinja", PLAIN.replace("m.content", "'' + m.content"))
    with text_server(2, (400, {"error": "no"})) as mock:
        ran = cli("check", template, "--adapter", f"llamacpp:{mock.url}", *QUICK, "--json", "r.json")
    assert ran.status == 1 and "refused" in [f["damage"] for f in new_findings("r.json")]


@pytest.mark.parametrize(("limit", "status"), [(0, 2), (1, 2), (4, 0)])
def test_a_server_must_have_room_for_most_cases(cli, limit, status):
    requests = [
        {"messages": [user("a"), {"role": "assistant", "content": "b"}, user(f"c{n}")]} for n in range(3)
    ]
    cases = write("c.json", [HELLO, *requests])
    with text_server(limit, (413, "too large")) as mock:
        ran = cli("check", write("t.jinja", PLAIN), "--adapter", f"llamacpp:{mock.url}", "--case", cases)
    assert ran.status == status, ran


@pytest.mark.parametrize("kind", ["llamacpp", "vllm"])
@pytest.mark.parametrize("status", [400, 500])
def test_a_parser_whose_server_fails(cli, kind, status):
    with serving(lambda request: (status, {"error": "no"})) as mock:
        ran = cli("check", MODEL, "--parser", f"{kind}:{mock.url}", *QUICK)
    assert ran.status == 2 and "plainest turn" in ran.err


def test_a_parser_that_the_given_requests_never_reach(cli):
    write("reader.py", "def parse(text):\n    return {'content': text}\n")
    ran = cli("check", write("t.jinja", PLAIN), "--parser", "reader:parse", "--case", write("c.json", HELLO))
    assert ran.status == 2 and "reader:parse was compared on no case" in ran.out


@pytest.mark.parametrize("ids", ["[1, 2]", "[]"])
def test_ids_with_no_tokenizer(cli, ids):
    ran = cli("check", write("t.jinja", PLAIN), "--adapter", gateway(f"return {ids}"), *QUICK)
    assert ran.status == 2 and "--tokenizer" in ran.err


@pytest.mark.parametrize("line", ["raise ValueError('no')", "return 'Something else.'"])
def test_an_open_finding_that_leaves_nothing_to_compare(cli, line):
    cli("init", write("t.jinja", PLAIN), "--name", "mine", "--adapter", gateway(line))
    assert cli("check", *QUICK).status == 1
    cli("promote", "all", "--reason", "known")
    assert cli("check", *QUICK, "--json", "r.json").status == 2
    assert problems() == [("unchecked", "adapter_equals_reference")]


@pytest.mark.parametrize(
    "template",
    [PLAIN.replace("m.content", "m.contnet"), PLAIN.replace("in messages", "in messages[-1:]")],
    ids=["misspelt", "last message"],
)
def test_a_broken_chat_template_is_an_error(cli, template):
    assert cli("check", write("t.jinja", template), *QUICK, "--json", "r.json").status == 1
    assert ("messages_kept", "error") in [(f["property"], f["severity"]) for f in new_findings("r.json")]


@pytest.mark.parametrize("template", ["{{ raise_exception('no') }}", "{{ messages[-1].content }}", "Hello"])
def test_what_is_no_chat_template_is_not_checked(cli, template):
    ran = cli("check", write("t.jinja", template), "--json", "r.json")
    assert ran.status == 2 and "Incomplete" in ran.out and problems() == [("unchecked", "is_chat_template")]
    assert chatfuzz.check("t.jinja").failed()


def test_an_open_runaway_leaves_the_other_cases_checked(cli):
    loop = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    template = write("t.jinja", f"{{% if messages | length > 30 %}}{loop}{{% endif %}}{PLAIN}")
    family = write("families/mine/family.toml", '[source]\nlocation = "../../t.jinja"\n')
    assert cli("approve", "--reason", "first").status == 0 and family.exists()
    cli("check", "--examples", "30", "--json", "r.json")
    [runaway] = [f for f in new_findings("r.json") if f["damage"] == "runaway"]
    assert len(runaway["case"]["messages"]) == 31
    cli("promote", "all", "--reason", "known")
    edit(template, "m.content", "m.content | replace('ң', 'н')")
    cli("approve", "--reason", "second")
    assert cli("check", "--examples", "30", "--json", "r.json").status == 1
    assert {f["property"] for f in new_findings("r.json") if f["severity"] == "error"} == {"text_intact"}


TOOL = {"type": "function", "function": {"name": "f", "description": "d"}}
CALL = {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("requests", "said"),
    [
        ([{"messages": [{"role": "human", "content": "Hi"}]}], "unknown role"),
        ([HELLO, {"messages": [{"role": "human", "content": "Hi"}]}], "unknown role"),
        ([HELLO, HELLO | {"tools": [TOOL]}], "ignores their tools"),
        ([HELLO, HELLO | {"documents": [{"title": "t", "text": "x"}]}], "ignores their documents"),
        ([{"messages": [user("Hi"), CALL]}], "function_call"),
        ([HELLO | {"functions": [TOOL["function"]]}], '"functions"'),
        ([HELLO | {"system": "Be brief."}], '"system"'),
        ([HELLO | {"extra_body": {"chat_template_kwarg": {"a": 1}}}], '"chat_template_kwargs"?'),
    ],
)
def test_given_requests_that_would_not_be_checked_whole(cli, requests, said):
    ran = cli("check", write("t.jinja", PLAIN), "--case", write("c.json", requests))
    assert ran.status == 2 and said in ran.out + ran.err


def test_a_log_may_hold_other_keys_and_some_requests_that_the_template_refuses(cli):
    template = write("t.jinja", "{{ raise_exception('no') if messages[0].role == 'system' }}" + PLAIN)
    refused = {"messages": [{"role": "system", "content": "Be brief."}, user("Hi")]}
    logged = HELLO | {"model": "m", "temperature": 0.2, "tool_choice": "auto", "prompt": "Hello"}
    assert cli("check", template, "--case", write("c.json", [logged, refused])).status == 0
    assert cli("check", template, "--case", write("c.json", [refused])).status == 2


def test_two_sides_that_give_no_prompt_are_not_alike(cli):
    old, new = (write(f"{name}.jinja", f"{{{{ raise_exception('{name}') }}}}") for name in ("old", "new"))
    ran = cli("diff", old, new, *QUICK)
    assert ran.status == 2 and "Neither side gave a prompt" in ran.err


@pytest.mark.parametrize(
    "names", [("snapshots", "snapshots.json"), ("snapshots.json",), ("samples.json",), ("lock.json",)]
)
def test_a_deleted_part_of_the_baseline_is_missed(cli, project, names):
    for path in (project / "families/mine" / name for name in names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert cli("check", *QUICK).status == 1
    assert cli("approve", "--reason", "restored").status == 0
    assert cli("check", *QUICK).status == 0


def test_pytest_fails_what_was_not_checked(cli, tmp_path):
    cli(
        "init",
        write("t.jinja", TOOLS),
        "--name",
        "mine",
        "--adapter",
        gateway("raise ValueError", template=TOOLS),
    )
    cli("check", *QUICK)
    cli("promote", "all", "--reason", "known")
    ran = spawn(tmp_path, "pytest", "properties", "--chatfuzz-examples", "0")
    assert ran.status == 1 and "FAILED properties/built_in.py::adapter_equals_reference[mine]" in ran.out


@pytest.mark.parametrize(
    "lines",
    [
        ["import time; time.sleep(600)"],
        ["while True: pass"],
        [
            "import contextlib, time",
            "while True:",
            "    with contextlib.suppress(BaseException): time.sleep(600)",
        ],
    ],
    ids=["sleeps", "spins", "swallows the interruption"],
)
def test_a_function_that_hangs_ends_its_target(cli, lines):
    cli("init", write("t.jinja", PLAIN), "--name", "mine")
    family = Path("families/mine/family.toml")
    write(family, f'{family.read_text("utf-8")}\n[adapter]\nspec = "{gateway(*lines)}"\ntimeout = 0.2\n')
    ran = cli("check", *QUICK)
    assert ran.status == 2 and "gateway:build gave no answer in 0.4 seconds" in ran.err


def test_a_run_that_takes_a_while_shows_progress_in_a_pipe(cli, monkeypatch):
    monkeypatch.setattr("chatfuzz.reports.progress._FIRST_PAUSE", 0)
    ran = cli("check", write("t.jinja", PLAIN), "--adapter", gateway("import time; time.sleep(0.02)"), *QUICK)
    assert re.search(r"0:\d\d:\d\d checking: t.jinja, case \d+", ran.err)
