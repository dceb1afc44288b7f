"""vLLM's render server, with its hermes and qwen3 parsers."""

import json

import pytest

from chatfuzz.data.case import calls_of
from tests.servers import launch
from tests.serving.runs import check, thinking, with_damage

PARSERS = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--reasoning-parser", "qwen3")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with launch.vllm(thinking().bundle, tmp_path_factory.mktemp("vllm"), *PARSERS) as spec:
        yield spec


def test_its_ids_are_the_references_but_for_a_schema_key_that_it_drops(server):
    result = check(thinking(), adapter=server)
    assert [(f.damage, f.features) for f in result.findings] == [("text lost", ["tools", "schema_extra"])]
    assert result.properties["adapter_equals_reference"].checked > 500


def test_a_call_is_lost_when_an_argument_holds_the_closing_tag(server):
    result = check(thinking(), parser=server)
    lost = [
        finding for finding in with_damage(result, "call lost") if finding.property == "parser_round_trip"
    ]
    [(user, answer)] = [finding.case["messages"] for finding in lost]
    assert user["role"] == "user"
    assert "</tool_call>" in json.dumps(calls_of(answer))
    assert result.properties["parser_streams_alike"].checked > 100
