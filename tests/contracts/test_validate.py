import copy

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.data.errors import Refusal
from tests.properties.sound import TEXT_ONLY
from tests.variants import contract_of

USER = {"role": "user", "content": "U1"}


def edited(outline, index, **keys):
    request = conversation(outline).to_dict()
    request["messages"][index] |= keys
    return request


REFUSED = {
    "unknown role": (conversation("user assistant narrator"), 2, "unknown role 'narrator'"),
    "result first": (conversation("result user"), 0, "no call before it"),
    "result after a user": (conversation("user result"), 1, "no call before it"),
    "one result too many": (conversation("user call result result"), 3, "no call before it"),
    "empty result": (edited("user call result", 2, content=""), 2, "is empty"),
    "blank result": (edited("user call result", 2, content=" \n"), 2, "is empty"),
    "null result": (edited("user call result", 2, content=None), 2, "is empty"),
    "second call": (conversation("user call+call result result"), 1, "a second call"),
    "short id": (edited("user call result", 2, tool_call_id="1"), 2, "nine letters or digits"),
    "both modes": (conversation("user assistant", "prefill", add_generation_prompt=True), 1, "conflicting"),
    "continued user": (conversation("user", "prefill"), 0, "can be continued"),
    "two users": (conversation("user assistant user user"), 3, "two user turns"),
    "late system": (conversation("user assistant system user"), 2, "after the conversation has begun"),
    "developer": (conversation("developer user"), 0, "developer"),
    "no result": (conversation("user call user"), 2, "has no result"),
    "the earliest of two": (conversation("user user assistant assistant"), 1, "two user turns"),
    "image": (edited("user", 0, content=[{"type": "image_url"}]), 0, "no 'image' part"),
    "documents": (conversation("user", documents=[{"text": "B1"}]), None, "documents"),
    "no messages": ([], None, "at least one message"),
    "request without messages": ({}, None, "at least one message"),
    "message as text": ([USER, "hello"], 1, "must be an object"),
    "no role": ([{"content": "U1"}], 0, "with a role"),
    "number as content": (edited("user", 0, content=7), 0, "content must be"),
    "calls as text": (edited("user assistant", 1, tool_calls="f1"), 1, "list of calls"),
    "call without a function": (edited("user assistant", 1, tool_calls=[{"function": None}]), 1, "name"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_has_the_index_and_the_reason(name):
    request, index, reason = REFUSED[name]
    with pytest.raises(Refusal, match=reason) as caught:
        contract_of("inst").validate(request)
    assert caught.value.index == index
    assert str(caught.value).startswith(f"message {index}: ") == (index is not None)


@pytest.mark.parametrize(
    "outline", ["user", "system user assistant user", "tools user call result assistant"]
)
def test_an_accepted_request_is_left_as_it_was(outline):
    request = conversation(outline).to_dict()
    before = copy.deepcopy(request)
    assert contract_of("inst").validate(request) is None
    assert request == before


@pytest.mark.parametrize("name", ["two users", "second call", "empty result", "developer", "image"])
def test_what_is_refused_depends_on_the_family(name):
    assert contract_of("chatml").validate(REFUSED[name][0]) is None


def test_the_rest_of_the_request_comes_as_keywords():
    messages = conversation("user assistant").messages
    contract_of("inst").validate(messages, continue_final_message=True)
    with pytest.raises(ValueError, match="conflicting modes"):
        contract_of("inst").validate(messages, continue_final_message=True, add_generation_prompt=True)
    with pytest.raises(Refusal, match="no tool support"):
        TEXT_ONLY.contract.validate([USER], tools=conversation("tools user").tools)
