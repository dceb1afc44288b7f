"""The public strategies in ordinary Hypothesis tests."""

import json
from random import Random

import jsonschema
import pytest
from hypothesis import find, given, seed, settings
from hypothesis import strategies as st

from chatfuzz import strategies
from chatfuzz.data.case import calls_of
from chatfuzz.engine.stream import generated_cases
from tests.variants import CHATML, EMBEDDED, contract_of

# Health checks stay on: a user's test would meet them.
SETTINGS = settings(max_examples=20, database=None, deadline=None)


def least(strategy, condition):
    return find(strategy, condition, settings=settings(SETTINGS, max_examples=500), random=Random(0))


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


def test_text_shrinks_to_one_piece():
    assert least(strategies.texts("german"), lambda text: "ß" in text) in strategies.CLASSES["german"]


def test_a_history_shrinks_to_the_shortest():
    history = least(strategies.histories(contract_of("inst")), lambda messages: len(messages) > 2)
    assert len(history) == 3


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
