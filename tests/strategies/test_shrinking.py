"""The public strategies shrink to the least case, within a few times the calls of a plain composite."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers

from chatfuzz import strategies
from chatfuzz.data import build
from chatfuzz.data.case import Case, arguments_of, calls_of, text_of
from tests.variants import contract_of

CHATML = contract_of("chatml")
TEXT = st.text(st.sampled_from("abc 0\n<ә"))


@pytest.fixture(autouse=True)
def _without_local_constants(monkeypatch):
    """Hypothesis draws on the constants of whichever modules other tests have loaded."""
    monkeypatch.setattr(providers.HypothesisProvider, "_local_constants", providers.Constants())
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", providers.LRUCache(1024))


def shrunk(strategy, fails, number=0):
    """The least failing value, and the test calls after the first failure."""
    failing, calls = [], []

    @seed(number)
    @settings(
        max_examples=2000,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def test(value):
        calls.extend(failing[:1])
        if fails(value):
            failing.append(value)
            raise LookupError

    with pytest.raises(LookupError):
        test()
    return failing[-1], len(calls)


@st.composite
def written_by_hand(draw):
    """What a user would write for tool rounds: the same fields, with plain text and no schemas."""
    messages = [build.message("system", text) for text in draw(st.lists(TEXT, max_size=1))]
    messages.append(build.message("user", draw(TEXT)))
    exchange = st.tuples(TEXT, st.dictionaries(TEXT, TEXT | st.integers(), max_size=3), TEXT)
    rounds = st.tuples(TEXT, st.lists(exchange, min_size=1, max_size=3), st.none() | st.tuples(TEXT, TEXT))
    for thought, exchanges, more in draw(st.lists(rounds, min_size=1, max_size=3)):
        calls = [build.call(name, arguments, "id") for name, arguments, _ in exchanges]
        messages.append(build.message("assistant", "", reasoning_content=thought, tool_calls=calls))
        messages += [build.result(call, result) for call, (*_, result) in zip(calls, exchanges, strict=True)]
        messages += map(build.message, ("assistant", "user"), more or ())
    return Case(messages)


def result_breaks_line(case):
    return any(message["role"] == "tool" and "\n" in message["content"] for message in case.messages)


def test_a_tool_round_shrinks_to_three_messages_in_a_few_times_the_calls_of_a_plain_one():
    ours = [shrunk(strategies.tool_rounds(CHATML), result_breaks_line, number) for number in range(2)]
    theirs = [shrunk(written_by_hand(), result_breaks_line, number) for number in range(2)]
    for case, _ in ours:
        assert [message["role"] for message in case.messages] == ["user", "assistant", "tool"]
        assert len(case.messages[2]["content"]) <= 2 and len(case.tools) == 1
    assert sum(calls for _, calls in ours) <= 6 * sum(calls for _, calls in theirs)


def test_text_shrinks_to_the_character_that_matters_as_fast_as_plain_text():
    ours = [shrunk(strategies.texts(), lambda text: "ә" in text, number) for number in range(3)]
    theirs = [shrunk(TEXT, lambda text: "ә" in text, number) for number in range(3)]
    assert [text for text, _ in ours] == ["ә"] * 3
    assert sum(calls for _, calls in ours) <= 3 * sum(calls for _, calls in theirs)


def has_number(case):
    values = (v for m in case.messages for call in calls_of(m) for v in arguments_of(call).values())
    return any(type(value) is int for value in values)


def test_an_argument_shrinks_with_its_schema():
    case, calls = shrunk(strategies.accepted_cases(CHATML), has_number)
    (call,) = calls_of(case.messages[1])
    assert len(case.messages) == 3 and list(arguments_of(call).values()) == [0]
    assert calls < 400


def test_a_history_shrinks_to_the_shortest():
    history, _ = shrunk(strategies.histories(contract_of("inst")), lambda messages: len(messages) > 2)
    assert [text_of(message) for message in history] == ["0"] * 3


@pytest.mark.parametrize(
    ("strategy", "least"),
    [
        (strategies.texts(), "0"),
        (strategies.texts("german"), "Grüße aus Köln!"),
        (strategies.kazakh(), "Сәлеметсіз бе!"),
        (strategies.unicode_text("Thai"), "ก"),
        (strategies.vocabulary_text(["ab", "c"]), "ab"),
        (strategies.matches(r"k-\d{2,}"), "k-00"),
        (strategies.json_values(), None),
        (strategies.tool_results(), "0"),
        (strategies.documents(), [{"title": "0", "text": "0"}]),
        (strategies.media_parts("audio"), [{"type": "text", "text": "0"}, {"type": "audio"}]),
        (strategies.tool_schemas(), build.tool("get_weather", "0", {})),
        (strategies.arguments_for(build.plain_tool()), {"k1": "0"}),
        (strategies.cases(CHATML).map(lambda case: case.messages), [build.message("user", "0")]),
        (strategies.prefills(CHATML).map(lambda case: len(case.messages)), 2),
    ],
    ids=lambda value: "" if isinstance(value, st.SearchStrategy) else json.dumps(value)[:30],
)
def test_each_shrinks_towards_what_it_says(strategy, least):
    assert shrunk(strategy, lambda value: True)[0] == least
