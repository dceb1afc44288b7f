import json
import os
import subprocess
import sys
import venv
from contextlib import closing
from importlib.metadata import version

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.diffing.interpreter import OtherReference
from chatfuzz.loading.bundle import Bundle
from tests.corpus import template_path
from tests.diffing.samples import PLAIN
from tests.serving.mock_server import serving
from tests.vocabularies import mistral_v1_folder

GATEWAYS = """
from transformers import AutoTokenizer

TOKENIZER = AutoTokenizer.from_pretrained({folder!r})
HEARD = []

def text(case):
    options = case.pop("chat_template_kwargs", {{}})
    return TOKENIZER.apply_chat_template(case.pop("messages"), tokenize=False, **case, **options)

def ids(case):
    return TOKENIZER.encode(text(case), add_special_tokens=False)

def doubled(case):
    return [TOKENIZER.bos_token_id, *ids(case)]

def no_system(case):
    if case["messages"][0]["role"] == "system":
        raise ValueError("No system messages.")
    return text(case)

def remembers(case):
    HEARD.append(case["messages"][0]["content"])
    return HEARD[0] + text(case)
"""


@pytest.fixture
def model(write):
    folder = mistral_v1_folder(write("own.jinja", "{{ bos_token }}" + PLAIN))
    write("gateways.py", GATEWAYS.format(folder=str(folder)))
    return folder


@pytest.mark.parametrize("gateway", ["text", "ids"])
def test_a_faithful_adapter_equals_its_source(command, model, gateway):
    result = command(model, "--new-adapter", f"gateways:{gateway}", examples=100)
    assert (result.status, result.findings) == (0, [])
    assert bool(result.properties["same_ids"]["checked"]) == (gateway == "ids")


def test_an_adapter_may_stand_on_either_side(command, model):
    new, old = command(model, "gateways:doubled", examples=0), command("gateways:doubled", model, examples=0)
    assert "'<s>' was added" in new.findings[0]["message"] and len(new.findings) == 1
    assert "'<s>' is missing" in old.findings[0]["message"]
    assert new.findings[0]["evidence"]["actual"]["ids"][:2] == [1, 1]
    assert [finding["id"] for finding in new.appeared] == [finding["id"] for finding in old.gone] != []


def test_two_adapters_need_no_source(command, model):
    [refusal] = command("gateways:text", "gateways:no_system", examples=50).findings
    assert "only the new side refuses" in refusal["message"]
    assert {finding["property"] for finding in command("gateways:ids", "gateways:doubled").findings} == {
        "same_ids"
    }
    assert "--tokenizer" in command("gateways:text", "gateways:ids").error
    assert command("gateways:text", "gateways:ids", "--tokenizer", model, examples=50).status == 0


def test_an_adapter_that_remembers_cannot_leak_a_given_request(command, model, write):
    write("gateways.py", GATEWAYS.format(folder=str(model)).replace("HEARD[0]", "max(HEARD, key=len)"))
    case = write(
        "case.json", json.dumps({"messages": [{"role": "user", "content": "My password is tulip4711"}]})
    )
    result = command(model, "gateways:remembers", "--case", case)
    assert result.status == 1 and result.findings
    assert "tulip" not in repr(result)


def test_a_servers_date_and_special_tokens_are_no_difference_but_its_wording_is(command, write):
    template = "{{ bos_token }}Today is {{ strftime_now('%d %B %Y') }}.{{ eos_token }}{{ messages[0].role }}"

    def server(wording):
        def answer(request):
            prompt = f"{wording} 02 January 2031.</s>{request.body['messages'][0]['role']}"
            return 200, {"_debug_info": {"rendered_template": prompt}}

        return serving(answer)

    def reworded(wording):
        with server(wording) as mock:
            result = command(write("own.jinja", template), f"ollama:{mock.url}?model=own", examples=0)
        assert result.properties["same_text"]["checked"] > 20
        return [finding["message"] for finding in result.findings if finding["property"] == "same_text"]

    assert reworded("Today is") == []
    assert reworded("Now, Today is") == ["'Now, ' was added at the start"]


def test_this_environment_over_the_pipe_equals_itself(command, write):
    """With a real tokenizer, and a template that shows the date."""
    folder = mistral_v1_folder(write("own.jinja", "{{ bos_token }}{{ strftime_now('%c') }}" + PLAIN))
    result = command(folder, "--new-python", sys.executable, examples=100)
    assert (result.status, result.findings) == (0, [])
    assert result.properties["same_ids"]["checked"] > 100


def test_the_other_environment_keeps_to_the_limits_and_the_sandbox():
    template = """{% set role = messages[0].role %}{{ eos_token }}
{% if role == 'loop' %}{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}
{% elif role == 'memory' %}{{ role * 10**9 }}
{% elif role == 'escape' %}{{ messages.append(1) }}
{% elif role == 'picky' %}{{ raise_exception('No.') }}{% endif %}"""
    with closing(OtherReference(Bundle("own", {"default": template}), sys.executable)) as other:
        outcomes = [
            other.render(conversation(role)) for role in ("loop", "memory", "escape", "picky", "user")
        ]
    assert [outcome.kind for outcome in outcomes[:4]] == ["runaway", "runaway", "crashed", "refused"]
    assert (outcomes[2].error, outcomes[3].line) == ("SecurityError", 5)
    assert outcomes[4] == "<|chatfuzz_eos|>\n"


def test_an_environment_without_transformers_is_named(command, write, tmp_path):
    venv.create(tmp_path / "empty")
    result = command(write("own.jinja", PLAIN), "--old-python", tmp_path / "empty" / "bin" / "python")
    assert result.status == 2 and "Install transformers and jinja2" in result.err


@pytest.fixture
def other_major():
    python = os.environ.get("CHATFUZZ_OTHER_PYTHON")
    if not python:
        pytest.skip("CHATFUZZ_OTHER_PYTHON names no Python that has the other major version of transformers")
    code = "from importlib.metadata import version; print(version('transformers'))"
    theirs = subprocess.run([python, "-c", code], capture_output=True, text=True, check=True).stdout
    assert (theirs[0] == "4") != (version("transformers")[0] == "4"), "one side must have transformers 4"
    return python


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "meta-llama-Llama-3.1-8B-Instruct"])
def test_transformers_4_and_5_differ_on_null_content(command, other_major, name):
    result = command(template_path(name), "--old-python", other_major)
    nulls = [finding for finding in result.findings if "null_content" in finding["features"]]
    assert result.status == 1
    assert any("'None'" in finding["message"] for finding in nulls)
