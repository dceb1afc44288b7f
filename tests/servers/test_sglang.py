"""SGLang's parsers. These tests run in the environment that holds it."""

import pytest

from chatfuzz.data.errors import ServingError
from tests.serving.runs import check, thinking


def test_whole_turns_parse_but_a_stream_loses_text_that_arrives_with_a_call():
    result = check(thinking(), parser="sglang:qwen,qwen3", examples=0)
    assert [(f.property, f.damage) for f in result.findings] == [("parser_streams_alike", "text changed")]
    assert "text_beside_call" in result.findings[0].features
    assert result.properties["parser_round_trip"].checked > 10


def test_a_parser_for_another_format_is_said_so_once():
    [finding] = check(thinking(), parser="sglang:mistral,qwen3", examples=0).findings
    assert (finding.property, finding.damage) == ("parser_matches_template", "cannot read calls")


def test_an_unknown_parser_lists_the_known_ones():
    with pytest.raises(ServingError, match="hermes"):
        check(thinking(), parser="sglang:hermez")
