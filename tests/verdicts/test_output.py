"""Nothing of a user's escapes, and nothing of a user's is lost."""

import re
import subprocess
import sys
from urllib.parse import quote

import pytest

from tests.cli.support import HELLO, PLAIN, edit
from tests.serving.mock_server import serving
from tests.verdicts.support import QUICK, gateway, user, write

SECRET = "the system of Құпия Zanzibar"


@pytest.mark.parametrize(
    "command", [["diff", "t.jinja"], ["check", "t.jinja", "--adapter"]], ids=["diff", "check"]
)
@pytest.mark.parametrize("status", [200, 400, 404, 503])
def test_a_request_that_a_server_quotes_is_in_no_output(cli, tmp_path, command, status):
    def answer(request):
        text = request.body["messages"][-1]["content"]
        if "Zanzibar" in text:
            return status, {"error": f"cannot take {text} ({quote(text)})"}, {"Retry-After": "0"}
        turns = "".join(
            f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in request.body["messages"]
        )
        return 200, {"prompt": turns + "<|im_start|>assistant\n" * request.body["add_generation_prompt"]}

    write("t.jinja", PLAIN)
    cases = write("c.json", [HELLO, {"messages": [user(SECRET)]}])
    with serving(answer) as mock:
        reports = ("--json", "r.json", "--html", "r.html", "--junit", "r.xml")
        ran = cli(*command, f"llamacpp:{mock.url}", "--case", cases, *reports)
    written = [
        path.read_text("utf-8") for path in tmp_path.rglob("*.*") if path.is_file() and path.name != "c.json"
    ]
    assert ran.status and len(written) > 3
    assert not re.search("Zanzibar|Құпия|system of|%D2", "".join([ran.out, ran.err, *written]))


def test_what_a_gateway_raises_is_masked_under_diff(cli):
    spec = gateway("if 'Zanzibar' in str(messages): raise KeyError(str(messages))")
    cases = write("c.json", {"messages": [user(SECRET)]})
    ran = cli("diff", write("t.jinja", PLAIN), spec, "--case", cases, "--json", "-")
    assert ran.status == 1 and "Zanzibar" not in ran.out + ran.err


def test_approve_leaves_the_contract_alone_and_nothing_waiting(cli, project):
    contract = project / "families/mine/family.toml"
    write(contract, contract.read_text("utf-8") + "\n# Reviewed by Айгерим.\n")
    before = contract.read_bytes()
    edit(project / "model/chat_template.jinja", "{% for", "Be kind.\n{% for")
    assert cli("check", *QUICK).status == 1 and "layout_as_declared" in cli("promote").out
    assert cli("approve", "--reason", "a preamble").status == 0
    assert contract.read_bytes() == before and "layout_as_declared" not in cli("promote").out


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_a_report_on_standard_output_is_appended_to_a_log(tmp_path, name):
    log, template = write(tmp_path / "log", "earlier\n"), write(tmp_path / "t.jinja", PLAIN)
    with log.open("ab") as file:
        words = [sys.executable, "-m", "chatfuzz", "check", template, *QUICK, "--json", name]
        subprocess.run(words, cwd=tmp_path, stdout=file, check=True, timeout=300)
    assert log.read_text("utf-8").startswith('earlier\n{\n  "schema": 1')
