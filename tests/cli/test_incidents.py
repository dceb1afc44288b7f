"""No text, number or ID of a real request reaches a report or a fixture."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from transformers import AutoTokenizer

from tests.cli.support import HELLO, MODEL, NO_SYSTEM, PLAIN, model, new_findings, read
from tests.loading.support import write

SECRET = re.compile("zq|Zq|құпия|7391|秘密")
ARGUMENTS = {"zqkey": "zqvalue құпия", "zqnumber": 7391555, "zqlist": [0.7391, {"zqdeep": "秘密"}]}
PARAMETER = {
    "type": "string",
    "title": "zqtitle",
    "default": "zqdefault",
    "enum": ["zqchoice"],
    "maximum": 7391,
}
REQUEST = {
    "messages": [
        {"role": "system", "content": "zqsystem"},
        {
            "role": "user",
            "name": "zqname",
            "zqextra": {"zqinner": "zqheld"},
            "content": [
                {"type": "text", "text": "Zquser құпия 秘密 7391"},
                {"type": "image_url", "image_url": {"url": "https://zqhost.example/zqpath.png"}},
            ],
        },
        {
            "role": "assistant",
            "content": "zqanswer",
            "reasoning_content": "zqthought",
            "tool_calls": [
                {"id": "zqid1", "zqcall": 1, "function": {"name": "zqtool", "arguments": ARGUMENTS}},
                {"id": "zqid2", "function": {"name": "zqtool", "arguments": json.dumps(ARGUMENTS)}},
            ],
        },
        {"role": "tool", "tool_call_id": "zqid1", "name": "zqtool", "content": "zqresult"},
        {"role": "tool", "tool_call_id": "zqid2", "content": "zqresult"},
    ],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "zqtool",
                "description": "zqdescription",
                "parameters": {"type": "object", "$defs": {"zqdef": {}}, "properties": {"zqkey": PARAMETER}},
            },
        }
    ],
    "documents": [{"title": "zqheading", "text": "zqbody", "zqsource": "zqorigin"}],
    "chat_template_kwargs": {"zqoption": "zqsetting"},
}
STRANGER = {"messages": [{"role": "zqrole", "content": "zqtext"}]}
ADAPTER = """
import json, re
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained({model!r})
earlier = []

def build(case):
    whole = json.dumps(case, ensure_ascii=False)
    messages = case.pop("messages")
    options = case.pop("chat_template_kwargs", {{}})
    text = tokenizer.apply_chat_template(messages, tokenize=False, **case, **options)
    {fault}
    return text
"""


@pytest.fixture
def examine(cli, tmp_path):
    """Check requests, and return the findings with all that was printed or written."""

    def examine(source, requests, *options, fault=None):
        write(tmp_path / "in/log.jsonl", "\n".join(map(json.dumps, requests)))
        if fault:
            write(tmp_path / "incident_gateway.py", ADAPTER.format(model=str(MODEL), fault=fault))
            options += ("--adapter", "incident_gateway:build")
        reports = ("--json", "out/r.json", "--junit", "out/r.xml", "--html", "out/r.html")
        ran = cli("check", source, "--case", "in/log.jsonl", *reports, *options)
        written = [*tmp_path.glob("out/*"), *tmp_path.glob(".chatfuzz/findings/*/*")]
        shown = ran.out + ran.err + "".join(path.read_text("utf-8") for path in written)
        # Hashes and ids are not text, and may hold any digits.
        shown = re.sub(r"sha256-\S+|\b[0-9a-f]{8}\b", "", shown).replace(str(tmp_path), "")
        return ran, new_findings("out/r.json"), shown

    return examine


def test_a_fault_that_needs_no_text_gets_a_fixture_that_shows_it(cli, examine, tmp_path):
    source = model(tmp_path / "m", NO_SYSTEM)
    text = "Zqsecret құпия 7391"
    request = {"messages": [{"role": "system", "content": text}, {"role": "user", "content": text}]}
    ran, findings, shown = examine(source, [request, STRANGER])
    assert ran.status == 1 and not SECRET.search(shown)
    ids = AutoTokenizer.from_pretrained(source).encode(text, add_special_tokens=False)
    assert json.dumps(ids[:4])[1:-1] not in json.dumps(read("out/r.json"))
    for finding in findings:
        assert finding["evidence"] and finding["id"] in cli(*finding["reproduce"][1:]).out


@pytest.mark.parametrize(
    "word",
    [
        *("Zquser", "құпия", "秘密", "zqextra", "zqheld", "zqname", "zqhost", "zqid1", "zqtool", "zqdeep"),
        *("7391555", "0.7391", "zqtitle", "zqdefault", "zqdef\\b", "zqorigin", "zqoption", "zqsetting"),
    ],
)
def test_a_fault_that_needs_the_secret_is_reported_without_it(examine, word):
    fault = f"if re.search({word!r}, whole): raise ValueError(whole)"
    ran, findings, shown = examine(MODEL, [REQUEST], fault=fault)
    assert ran.status == 1 and not SECRET.search(shown)
    refusals = [f for f in findings if f["property"] == "adapter_equals_reference"]
    assert len(refusals) == 1 + (word == "zqtool")  # That stands in a tool, and in a call.
    for finding in refusals:
        assert "withheld" in finding["message"] and finding["evidence"] is None
        assert finding["reproduce"][-3:] == ["--case", "in/log.jsonl", "--keep-text"]


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("'://' in whole", "://"),
        ("'\"default\"' in whole", '"default"'),
        ("re.search(r'[0-9]{7}[,}]', whole)", "1111111"),
        ("re.search('[\\u4e00-\\u9fff]', whole)", "字"),
        ("'құ'[0] in whole", "қ"),
    ],
)
def test_a_fault_that_needs_a_shape_keeps_only_that(cli, examine, condition, kept):
    _, findings, shown = examine(MODEL, [REQUEST], fault=f"if {condition}: raise ValueError(whole)")
    assert not SECRET.search(shown)
    [finding] = [f for f in findings if f["property"] == "adapter_equals_reference"]
    assert kept in json.dumps(finding["case"], ensure_ascii=False) and "withheld" not in finding["message"]
    assert finding["id"] in cli(*finding["reproduce"][1:]).out


@pytest.mark.parametrize("use", ["text += earlier[0]", "raise ValueError(earlier[0])"])
def test_what_an_adapter_remembers_is_withheld_too(examine, use):
    fault = f"earlier.extend(re.findall('Zq\\\\w+', whole))\n    if earlier and 'Zq' not in whole: {use}"
    first = {"messages": [{"role": "user", "content": "Zqremembered"}]}
    ran, _, shown = examine(MODEL, [first, HELLO], fault=fault)
    assert ran.status == 1 and not SECRET.search(shown)


def test_an_unknown_role_is_private(examine):
    _, findings, shown = examine(MODEL, [STRANGER])
    assert not findings and not SECRET.search(shown) and "unknown role" in shown


def test_an_adapter_that_takes_an_unknown_role_does_not_reveal_it(examine, tmp_path):
    write(tmp_path / "lenient_gateway.py", "def build(case):\n    return str(case)")
    _, findings, shown = examine(MODEL, [STRANGER], "--adapter", "lenient_gateway:build")
    assert "adapter_refuses_alike" in [f["property"] for f in findings] and not SECRET.search(shown)


@pytest.mark.parametrize(
    "fault",
    [
        "{{ {}[messages[0].content].x }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    ],
)
def test_a_template_that_crashes_or_runs_away_quotes_nothing(examine, tmp_path, fault):
    template = "{% if messages[0].content | length > 50 %}" + fault + "{% endif %}" + PLAIN
    request = {"messages": [{"role": "user", "content": "zqword " * 10, "zqextra": 7391}]}
    ran, _, shown = examine(write(tmp_path / "t.jinja", template), [request])
    assert ran.status == 1 and not SECRET.search(shown)


def test_refused_requests_are_counted(examine, tmp_path):
    refusing = (
        "{% if messages[0].content | length > 30 %}{{ raise_exception(messages[0].content) }}{% endif %}"
    )
    long = {"messages": [{"role": "user", "content": "zqword " * 10}]}
    ran, _, shown = examine(write(tmp_path / "t.jinja", refusing + PLAIN), [HELLO, STRANGER, long, STRANGER])
    assert (
        "2 of 4 given cases had no prompt to check: refused by the contract, for unknown role (rows 2, 4)"
        in ran.out
    )
    assert "1 of 4 given cases had no prompt to check: refused by the template, at line 1 (row 3)" in ran.out
    assert not SECRET.search(shown)


def test_an_exception_in_a_property_of_ones_own_quotes_nothing(examine, project):
    write(
        project / "properties/bad.py",
        "import chatfuzz\n@chatfuzz.invariant()\ndef looks_up(r, c): {}[r.text]",
    )
    ran, _, shown = examine("model", [{"messages": [{"role": "user", "content": "zqword"}]}])
    assert ran.status == 2 and "KeyError" in ran.err and not SECRET.search(shown)


def test_keep_text_opts_out(examine):
    _, findings, _ = examine(MODEL, [REQUEST], "--keep-text", fault="if 'zqheld' in whole: raise ValueError")
    assert any("zqheld" in json.dumps(finding["case"]) for finding in findings)


def test_a_server_that_breaks_on_a_request_is_not_quoted(examine):
    class Echo(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, b'{"data": [{"id": "m"}]}')

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.answer(200, b"zqword?" if b"zqword" in body else b'{"token_ids": [1], "tokens": [1]}')

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        request = {"messages": [{"role": "user", "content": "zqword"}]}
        ran, _, shown = examine(MODEL, [request], "--adapter", f"vllm:http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert (
        ran.status == 2
        and "its words are withheld" in read("out/r.json")["targets"][0]["error"]
        and not SECRET.search(shown)
    )
