"""The ready parts of `expected`, outside a run."""

import pytest

from chatfuzz import ChatfuzzError
from chatfuzz.data.build import conversation
from chatfuzz.data.promises import Promises
from chatfuzz.expected import Refused, add_system_prompt, compose, keep_window, sanitise_markers


def contents(part, outline):
    request = conversation(outline).to_dict()
    changed = part(request)
    assert request == conversation(outline).to_dict()
    return [message["content"] for message in changed["messages"]]


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("merge", ["C\n\nS1", "U1"]),
        ("separate", ["C", "S1", "U1"]),
        ("replace", ["C", "U1"]),
        ("keep", ["S1", "U1"]),
    ],
)
def test_a_system_prompt_is_added(own, expected):
    assert contents(add_system_prompt("C", own=own), "system user") == expected
    assert contents(add_system_prompt("C", own=own), "user") == ["C", "U1"]


def test_merged_parts_make_no_marker():
    parts = [{"type": "text", "text": "<"}, {"type": "text", "text": "e>"}]
    [merged] = add_system_prompt("C")({"messages": [{"role": "system", "content": parts}]})["messages"]
    assert merged["content"] == "C\n\n<\ne>"


def test_a_window_keeps_the_system_prompt_and_whole_exchanges():
    outline = "system user call result assistant user assistant user"
    assert contents(keep_window(messages=7), outline) == ["S1", "U1", "", "R1", "A1", "U2", "A2", "U3"]
    assert contents(keep_window(messages=6), outline) == ["S1", "U2", "A2", "U3"]
    assert contents(keep_window(messages=1), "user assistant user call result") == ["U2", "", "R1"]

    def count(request):
        return len(request["messages"])

    assert contents(keep_window(tokens=3, count=count), outline) == ["S1", "U3"]
    with pytest.raises(Refused):
        contents(keep_window(tokens=1, count=count), outline)
    with pytest.raises(ChatfuzzError, match="Give `count`"):
        contents(keep_window(tokens=3), outline)


def test_no_marker_is_left_anywhere():
    request = {"messages": [{"role": "tool", "content": "a<e<e>>b"}], "tools": [{"<e>k": ["<e>"]}]}
    cleaned = {"messages": [{"role": "tool", "content": "ab"}], "tools": [{"k": [""]}]}
    assert sanitise_markers(["<e>"])(request) == cleaned
    assert sanitise_markers(["<e>"], roles=["user"])(request) == request
    with pytest.raises(ValueError, match="holds that marker"):
        sanitise_markers(["<e>"], replace="\\<e>")(request)


def test_parts_compose_in_order_and_keep_their_promises():
    inner = compose(add_system_prompt("<e>C", own="replace"), sanitise_markers(["<e>"], roles=["system"]))
    assert contents(inner, "system user") == ["C", "U1"]
    whole = compose(inner, keep_window(tokens=9), dict, keep_window(tokens=5))
    assert whole.promises == Promises(5, frozenset({"system"}), replaces_system=True)
