"""Each class of input is reached at the default budget, judged from the cases themselves."""

import json
import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import get_args

import jsonschema
import pytest
import regex

from chatfuzz.data.case import arguments_of, calls_of, function_of, text_of
from chatfuzz.data.fields import rewrite
from chatfuzz.data.situations import Situation, situations
from chatfuzz.engine.stream import DEFAULT_EXAMPLES, fixed_cases, generated_cases
from tests.properties.sound import user_text
from tests.variants import INST, contract_of

TESTING = user_text("'' if '/quiet' in content else content")


@cache
def stream(variant=TESTING):
    subject = variant.target().subject
    return [*fixed_cases(subject), *generated_cases(subject, DEFAULT_EXAMPLES, seed=0)]


@cache
def accepted():
    return [case for case in stream() if contract_of("chatml").refusal(case) is None]


@cache
def texts(kind):
    found = set()
    for case in accepted():
        rewrite(case, lambda field: (field.kind == kind and found.add(field.text)) or field.text)
    return found


def messages(role):
    return [message for case in accepted() for message in case.messages if message["role"] == role]


def walk(value):
    yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from walk(item)


def changes(form):
    return lambda text: unicodedata.normalize(form, text) != text


CHARACTERS = "әғқңөұүһіІäğñöūüşıİёß'’ʼʻ‘`\"«»„“”\u200b\u200d\ufeff\x00\x1b\t\\"
TEXTS = {
    "І beside I": r"ІI|IІ",
    "apostrophe spelling": r"[aoug]'[a-z]",
    "mixed scripts": r"[а-я].*[äöü]|[äöü].*[а-я]",
    "CJK": r"[\u4e00-\u9fff]",
    "right to left": r"[\u0590-\u06ff]",
    "emoji": r"[\U0001f300-\U0001faff]",
    "combining mark": r"[\u0300-\u036f]",
    "LF": r"[^\r]\n",
    "CRLF": r"\r\n",
    "CR": r"\r[^\n]",
    "Unicode line ending": r"[\u2028\x85]",
    "run of spaces": r"\S {2,}\S",
    "leading space": r"\A\s+\S",
    "trailing space": r"\S\s+\Z",
    "very long": r"\A[\s\S]{2000}",
    "JSON": r'\{"\w+": ',
    "HTML": r"<b .*&amp;",
    "Jinja": r"\{\{.*\}\}",
    "address": r"\w+@\w+\.",
    "link": r"https://\S+\?",
    "date": r"\d{4}-\d\d-\d\dT",
    "run": r"(\S)\1{50}",
    "mid-word switch": r"[a-zäöü][а-яәқ]|[а-яәқ][a-zäöü]",
    "a whole number": r"\A00\d+\Z",
    "own marker": r"<\|im_end\|>",
    "tested literal": r"/quiet",
}


@pytest.mark.parametrize("kind", ["system", "user", "assistant", "reasoning", "result", "argument"])
def test_every_class_of_text_reaches_every_kind_of_field(kind):
    seen = texts(kind)
    assert set(CHARACTERS) - set("".join(seen)) == set()
    assert [name for name, pattern in TEXTS.items() if not any(map(re.compile(pattern).search, seen))] == []
    assert [form for form in ("NFC", "NFD", "NFKC") if not any(map(changes(form), seen))] == []


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_empty_text(role):
    assert any(message.get("content") == "" for message in messages(role))


@pytest.mark.parametrize("variant", [TESTING, INST], ids=["accepted", "refused"])
def test_every_situation(variant):
    seen = {situation for case in stream(variant) for _, situation in situations(case.messages)}
    assert seen == set(get_args(Situation))


def test_every_transition():
    seen = {pair for c in accepted() for pair in pairwise([*(m["role"] for m in c.messages), c.mode])}
    roles = ("system", "user", "assistant")
    wanted = {(a, b) for a in (*roles, "tool") for b in (*roles, "answer", "closed")}
    assert (wanted | {("assistant", "tool"), ("tool", "tool"), ("assistant", "prefill")}) - seen == set()


def test_what_a_family_should_refuse():
    seen = {refusal.situation for case in stream(INST) if (refusal := contract_of("inst").refusal(case))}
    assert seen >= {"unknown_role", "orphan_result", "empty_result", "parallel", "conflicting_modes"}


def test_histories_from_one_turn_to_long_loops():
    assert min(len(case.messages) for case in accepted()) == 1
    assert max(sum(bool(calls_of(m)) for m in case.messages) for case in accepted()) >= 8
    assert any(
        m in case.messages[:i] and text_of(m) for case in accepted() for i, m in enumerate(case.messages)
    )


def test_tools_and_their_values():
    calls = [call for message in messages("assistant") for call in calls_of(message)]
    values = [value for call in calls for value in list(walk(arguments_of(call)))[1:]]
    assert {type(value) for value in values} == {str, int, float, bool, type(None), list, dict}
    assert any(type(value) is float and value == 1 for value in values)
    assert any(type(value) is int and value >= 2**63 for value in values)
    assert any(type(value) is list and any(type(item) is dict for item in value) for value in values)
    assert {len(calls_of(message)) for message in messages("assistant")} >= {1, 2, 3, 5}
    assert {len(case.tools or ()) for case in accepted()} >= {0, 1, 2, 4}
    schemas = json.dumps([case.tools for case in accepted()])
    assert [word for word in ('"anyOf"', '"enum"', '"items"', '"type": [') if word not in schemas] == []
    assert any(text.startswith('{"') and text.endswith("}") for text in texts("result"))


def test_call_ids_are_in_the_form_of_the_family():
    ids = {call["id"] for case in stream(INST) for message in case.messages for call in calls_of(message)}
    assert len(ids) > 3 and all(re.fullmatch("[A-Za-z0-9]{9}", one) for one in ids)


def test_arguments_fit_their_schemas():
    checked = 0
    for case in (case for case in stream() if case.origin == "hypothesis"):
        tools = {function_of(tool)["name"]: function_of(tool) for tool in case.tools or ()}
        for call in (call for message in case.messages for call in calls_of(message) if tools):
            schema = tools[function_of(call)["name"]].get("parameters", {})
            jsonschema.Draft202012Validator(schema).validate(arguments_of(call))
            checked += 1
    assert checked > 50


def test_large_requests():
    assert max(len(case.messages) for case in accepted()) > 200
    assert max(len(case.tools or ()) for case in accepted()) > 128
    assert max(map(len, texts("result"))) > 100_000


def test_names_and_ids_as_clients_make_them():
    assert any("name" in message for message in messages("user"))
    assert {"$ref", "a.b", "first name", "0"} <= texts("argument_key")
    assert any("." in name for name in texts("call_name")) and max(map(len, texts("call_id"))) > 64


def test_every_byte_and_every_named_block_of_characters():
    seen = "".join(texts("user"))
    assert set(range(0xF5)) - set(seen.encode()) == {0xC0, 0xC1}
    for block in ("Ogham", "Tagalog", "Kanbun", "Dingbats", "Gothic", "Playing_Cards", "Tags", "Specials"):
        assert regex.search(rf"\p{{Block={block}}}", seen), block


def test_reasoning():
    field = "reasoning_content"
    thinking = [message for message in messages("assistant") if field in message]
    assert any(message[field] == "" for message in thinking)
    assert any(message[field] and text_of(message) for message in thinking)
    assert any(c.continue_final_message == field and c.messages[-1]["content"] == "" for c in accepted())
    assert any(re.match(r"(?s)<think>.+</think>.+", text_of(message)) for message in messages("assistant"))
    assert any(
        field in a and calls_of(a) and b["role"] == "tool" and field in c
        for case in accepted()
        for a, b, c in zip(case.messages, case.messages[1:], case.messages[2:], strict=False)
    )
    assert {case.chat_template_kwargs.get("enable_thinking") for case in accepted()} == {None, True, False}
