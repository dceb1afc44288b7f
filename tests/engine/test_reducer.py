import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from chatfuzz.data import build
from chatfuzz.data.case import calls_of, text_of
from chatfuzz.reduce.reducer import reduce
from chatfuzz.strategies.conversations import cases
from tests.variants import contract_of

CONTRACT = contract_of("chatml")
CASES = cases(CONTRACT)
SETTINGS = settings(max_examples=25, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def accepted(case):
    return CONTRACT.refusal(case) is None


@seed(1)
@SETTINGS
@given(CASES.filter(accepted), st.sampled_from(["һ", "a\r\nb", "a  b", "’ʼ"]), st.booleans())
def test_only_the_text_that_matters_is_left(case, needle, retype):
    def fails(candidate):
        users = [m for m in candidate.messages if m["role"] == "user"]
        return accepted(candidate) and any(needle in text_of(message) for message in users)

    case = case.replace(messages=[build.message("user", f"Some {needle} text."), *case.messages])
    before = case.key
    reduced = reduce(case, fails, CONTRACT, retype=retype).case
    assert reduced.to_dict() == {"messages": [build.message("user", needle)], "add_generation_prompt": True}
    assert case.replace().key == before


def parallel(case):
    return accepted(case) and any(len(calls_of(message)) > 1 for message in case.messages)


@seed(2)
@SETTINGS
@given(CASES.filter(parallel))
def test_any_start_comes_to_the_same_features_and_stays_there(case):
    reduction = reduce(case, parallel, CONTRACT, retype=True)
    assert parallel(reduction.case)
    assert reduction.features == {"answer", "calls", "parallel"}
    assert [len(calls_of(message)) for message in reduction.case.messages] == [0, 2]
    assert reduce(reduction.case, parallel, CONTRACT, retype=True).case.key == reduction.case.key


@pytest.mark.parametrize("limit", [100, 2000])
def test_a_length_is_reduced_to_its_threshold(limit):
    case = build.conversation("user").replace(messages=[build.message("user", "Сәлем, world! " * 700)])
    reduced = reduce(case, lambda c: len(text_of(c.messages[0])) > limit, CONTRACT).case
    assert len(text_of(reduced.messages[0])) == limit + 1
