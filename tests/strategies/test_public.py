"""The public strategies in ordinary Hypothesis tests."""

import json

import jsonschema
import pytest
import regex
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from chatfuzz import strategies
from chatfuzz.data.case import calls_of
from chatfuzz.data.errors import CaseError
from chatfuzz.engine.stream import generated_cases
from chatfuzz.strategies import kazakh_words
from chatfuzz.strategies.drawing import draw
from tests.variants import CHATML, EMBEDDED, contract_of

# Health checks stay on: a user's test would meet them.
SETTINGS = settings(max_examples=20, database=None, deadline=None)


@pytest.mark.parametrize("family", EMBEDDED)
@pytest.mark.parametrize(
    ("make", "holds"),
    [
        (strategies.accepted_cases, lambda case: case.messages),
        (strategies.histories, lambda messages: not any(map(calls_of, messages))),
        (strategies.tool_rounds, lambda case: any(map(calls_of, case.messages))),
        (strategies.prefills, lambda case: case.mode == "prefill"),
    ],
    ids=["accepted_cases", "histories", "tool_rounds", "prefills"],
)
def test_conversations_are_accepted_and_as_promised(family, make, holds):
    @seed(1)
    @SETTINGS
    @given(make(contract_of(family)))
    def check(value):
        contract_of(family).validate(value)
        assert holds(value)

    check()


@seed(1)
@SETTINGS
@given(strategies.tool_schemas(), st.data())
def test_arguments_fit_a_drawn_tool(tool, data):
    jsonschema.validate(data.draw(strategies.arguments_for(tool)), tool["function"].get("parameters", {}))


@seed(1)
@SETTINGS
@given(strategies.json_values(), strategies.media_parts("audio"), strategies.documents(), strategies.kazakh())
def test_values_parts_documents_and_text(value, parts, documents, text):
    assert json.loads(json.dumps(value, allow_nan=False)) == value
    assert {part["type"] for part in parts} == {"audio", "text"}
    assert all(document["title"] and document["text"] for document in documents)
    assert text.strip()


def test_unicode_by_property():
    assert all(
        regex.fullmatch(r"[\p{Sc}\p{Thai}]+", text)
        for text in draw(strategies.unicode_text("Sc", "Thai"), 20, "0")
    )
    with pytest.raises(ValueError, match="Klingon"):
        strategies.unicode_text("Klingon")


def test_text_is_not_drawn_from_a_small_stock_of_characters():
    assert len(set("".join(draw(strategies.unicode_text(), 300, "0")))) > 1000


def test_kazakh_words_are_composed_and_switch_script():
    words = set(draw(kazakh_words.cyrillic_words(), 200, "0"))
    assert len(words) > 150
    # Endings follow the last vowel of the stem.
    assert not [
        w for w in words if regex.search("[аоұы][^аоұыәеөүіи]*[лтд]ер|[әеөүі][^аоұыәеөүіи]*[лд]ар", w)
    ]
    assert {word[-3:] for word in words} >= {"дан", "ден"}
    assert all(
        regex.search(r"\p{Latin}\p{Cyrillic}|\p{Cyrillic}\p{Latin}", w)
        for w in draw(kazakh_words.mixed_words(), 20, "0")
    )


def test_tool_rounds_need_a_family_with_tools():
    with pytest.raises(ValueError, match="needs a family with tools"):
        strategies.tool_rounds(contract_of("chatml").having("tools", supported=False))


def test_a_strategy_of_ones_own_that_gives_nothing_is_an_error():
    empty = strategies.case_strategy(lambda contract: st.integers().filter(lambda number: False))
    with pytest.raises(CaseError, match="gave no case"):
        list(generated_cases(CHATML.target().subject, 8, 0, [empty]))


def test_an_unknown_class_of_text_is_named():
    with pytest.raises(ValueError, match=r"'kazak'.*kazakh_latin"):
        strategies.texts("kazak")


def test_a_strategy_of_ones_own_joins_the_stream_within_the_budget():
    @strategies.case_strategy
    def orders(contract):
        return st.integers().map(
            lambda number: {"messages": [{"role": "user", "content": f"Order {number}"}]}
        )

    cases = list(generated_cases(CHATML.target().subject, 80, 0, [orders]))
    assert len(cases) == 80
    assert sum('"Order ' in case.key for case in cases) == 20
