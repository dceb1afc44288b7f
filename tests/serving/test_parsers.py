"""Sound parsers pass, and each faulty one is caught and diagnosed."""

import json

import pytest

from chatfuzz.data.errors import ChatfuzzError, ServingError
from tests.serving import readers
from tests.serving.runs import check, damages, thinking


def test_a_sound_parser_has_no_finding():
    result = check(thinking(), parser=readers.sound_streaming)
    assert result.findings == []
    assert result.properties["parser_streams_alike"].checked > 300


def test_a_parser_of_whole_text_is_not_said_to_stream():
    result = check(thinking(), parser=readers.sound, examples=0)
    assert result.properties["parser_streams_alike"].not_run == "the parser does not stream"


@pytest.mark.parametrize("name", readers.FAULTS)
def test_a_fault_is_caught_at_the_default_budget(name):
    parser, prop, damage = readers.FAULTS[name]
    result = check(thinking(), parser=parser)
    assert {(finding.property, finding.damage) for finding in result.findings} == {(prop, damage)}


def test_a_parser_for_another_format_is_said_so_once():
    [finding] = check(thinking(), parser=lambda text: {"content": text}).findings
    assert "does not match the template" in finding.message


def test_transformers_parser_reads_all_but_a_closing_tag_inside_an_argument(tmp_path):
    pytest.importorskip(
        "transformers.utils.chat_parsing", reason="response templates came with transformers 5"
    )
    file = tmp_path / "response.json"
    file.write_text(json.dumps(readers.RESPONSE_TEMPLATE))
    result = check(thinking(), parser=f"transformers:{file}")
    assert damages(result) == ["parser failed"]
    assert "</tool_call>" in json.dumps(result.findings[0].case)
    assert result.properties["parser_streams_alike"].checked > 300


@pytest.mark.parametrize("content", [None, "{", '{"fields": {}}'])
def test_a_missing_or_invalid_response_template_is_an_error(tmp_path, content):
    file = tmp_path / "response.json"
    file.write_text(content or "")
    with pytest.raises(ChatfuzzError, match=r"response.template|response\.json"):
        check(thinking(), parser=f"transformers:{file}" if content else "transformers")


def test_a_function_must_return_a_message():
    with pytest.raises(ServingError, match="Return a message"):
        check(thinking(), parser=lambda text: text, examples=0)
