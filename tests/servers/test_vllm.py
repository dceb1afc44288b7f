"""vLLM's render server, with its hermes and qwen3 parsers."""

import json

import httpx
import pytest

from chatfuzz.data.case import calls_of
from chatfuzz.data.errors import ServingError
from chatfuzz.strategies.hosts import Hosts
from tests.servers import launch
from tests.serving.mock_server import serving
from tests.serving.runs import check, damages, thinking, with_damage

PARSERS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--reasoning-parser", "qwen3")


@pytest.fixture(scope="module")
def server():
    """While it runs, `vllm` without an address finds it, since it is the one that chatfuzz would start."""
    with launch.vllm(thinking().bundle, *PARSERS) as spec:
        yield spec


def test_its_ids_are_the_references_but_for_a_schema_key_that_it_drops(server):
    result = check(thinking(), adapter="vllm")
    assert [(f.damage, f.features) for f in result.findings] == [("text lost", ["tools", "schema_extra"])]
    assert result.properties["adapter_equals_reference"].checked > 500


def test_a_call_is_lost_when_an_argument_holds_the_closing_tag(server):
    call = Hosts(thinking().contract).calling({"k1": "a </tool_call> b"})
    case = call.replace(messages=call.messages[:2]).in_mode("closed")
    [lost] = with_damage(check(thinking(), parser="vllm", cases=[case]), "call lost")
    assert "</tool_call>" in json.dumps(calls_of(lost.case["messages"][-1]))


def test_its_parsers_read_the_matrix_whole_and_streamed(server):
    result = check(thinking(), parser="vllm", examples=0)
    assert [(f.property, f.damage, f.message) for f in result.findings] == []
    assert result.properties["parser_streams_alike"].checked > 10


def test_an_ordinary_server_is_checked_through_tokenize(server):
    """`vllm serve` needs weights. This is the render server, behind the refusal that it gives."""
    off = "Scale-out endpoints are disabled. Restart vllm serve with --enable-scale-out to enable them."

    def ordinary(request):
        if request.path.endswith("render"):
            return 403, {"error": {"message": off}}
        answer = client.request("POST" if request.body else "GET", request.path, json=request.body)
        return answer.status_code, answer.text

    with (
        httpx.Client(base_url=server.removeprefix("vllm:"), trust_env=False) as client,
        serving(ordinary) as mock,
    ):
        result = check(thinking(), adapter=f"vllm:{mock.url}", examples=0)
        with pytest.raises(ServingError, match="--enable-scale-out"):
            check(thinking(), parser=f"vllm:{mock.url}", examples=0)
    assert damages(result) == damages(check(thinking(), adapter=server, examples=0))
    assert result.properties["adapter_equals_reference"].checked > 50
