import inspect
import json

import pytest

from chatfuzz.data.case import Case
from chatfuzz.data.errors import CaseError
from chatfuzz.loading.casefile import parse_case, read_cases
from chatfuzz.loading.quiet import import_transformers
from chatfuzz.loading.request import RESERVED_KWARGS
from tests.loading.support import write

USER = {"role": "user", "content": "SECRET Алматы\u2028"}
REQUEST = {"messages": [USER]}
LINE = json.dumps(REQUEST, ensure_ascii=False)
PRETTY = json.dumps(REQUEST, indent=2)


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (LINE, 1),
        ("\ufeff\n" + PRETTY.replace("\n", "\r\n"), 1),
        ([USER], 1),
        ([REQUEST, REQUEST], 2),
        ([[USER], [USER]], 2),
        (f"{LINE}\r\n\r\n\ufeff{LINE}", 2),
        (f"{PRETTY}\n{PRETTY}\n", 2),
        ({"format": 1, "id": "a", "case": REQUEST}, 1),
        ({"custom_id": "a", "body": REQUEST}, 1),
        (REQUEST | {"model": "m", "temperature": 0.2, "tools": None, "extra_body": None}, 1),
    ],
)
def test_every_layout_gives_the_same_cases(tmp_path, content, count):
    assert list(read_cases(write(tmp_path / "cases", content))) == [Case([USER])] * count


def test_extra_body_is_merged_as_the_client_does():
    extra = {"continue_final_message": True, "chat_template_kwargs": {"enable_thinking": False}}
    assert parse_case(REQUEST | {"extra_body": extra}, "here") == Case(
        [USER], None, None, False, *extra.values()
    )


def test_nulls_unknown_roles_and_conflicting_modes_are_left_to_the_contract():
    messages = [{"role": "robot", "content": None, "tool_calls": None, "refusal": None}]
    request = {"messages": messages, "add_generation_prompt": True, "continue_final_message": True}
    assert parse_case(request, "here").to_dict() == request


def test_a_log_is_read_a_line_at_a_time(tmp_path):
    cases = read_cases(write(tmp_path / "log.jsonl", f"{LINE}\n{LINE[:-2]}\n{LINE}\n"))
    assert next(cases) == Case([USER])
    with pytest.raises(CaseError, match=r"log\.jsonl, line 2, column \d+: broken JSON"):
        next(cases)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "holds no request"),
        (PRETTY.replace('"user"', "SECRET"), "line 4, column 15: broken JSON"),
        (LINE.encode("utf-16"), "line 1: is not UTF-8"),
        (f"{LINE}\n".encode() + b'"\xe9"', "line 2: is not UTF-8"),
        ('"SECRET"', "the request is a string"),
        ({"prompt": "SECRET"}, 'no "messages"'),
        ([], "messages is empty"),
        ([REQUEST, {"messages": ["SECRET"]}], "request 2: messages[0] is a string"),
        ([USER, {"content": "SECRET"}], "messages[1].role is missing"),
        ([USER | {"content": {"SECRET": 1}}], "messages[0].content is an object"),
        ([USER | {"content": [{"type": "text", "text": 1}]}], "messages[0].content[0].text is a number"),
        ([USER | {"tool_calls": [{"function": {}}]}], "tool_calls[0].function.name is missing"),
        (REQUEST | {"tools": [{"function": None}]}, "tools[0].function is missing"),
        (REQUEST | {"documents": ["SECRET"]}, "documents[0] is a string"),
        (REQUEST | {"add_generation_prompt": "false"}, "add_generation_prompt is a string"),
        (REQUEST | {"chat_template_kwargs": {"tokenize": True}}, "sets tokenize"),
        ([USER | {"SECRET\ud83d": 1}], "messages[0] holds half a surrogate pair"),
        ([USER | {"SECRET": float("nan")}], "messages[0] holds NaN"),
        ('[{"role": "user", "a": ' + "9" * 5000 + "}]", "number too long"),
        ('[{"role": "user", "a": ' + "[" * 70 + "]" * 70 + "}]", "limit of 64 levels"),
        ("[" * 100_000, "limit of 64 levels"),
        ([USER] * 10_001, "limit of 10,000 messages"),
        ([USER | {"content": "a" * 1_000_001}], "limit of 1,000,000 characters"),
        ([USER | {"a": [0] * 200_001}], "limit of 200,000 values"),
        ({"format": 99, "case": REQUEST}, "newer format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_fault_is_named_without_the_private_text(tmp_path, content, cause):
    path = write(tmp_path / "cases.json", content)
    with pytest.raises(CaseError) as caught:
        list(read_cases(path))
    message = str(caught.value)
    assert message.startswith(path) and cause in message
    assert "SECRET" not in message


def test_a_document_past_the_limit_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(CaseError, match="limit of 16,000,000 characters"):
        list(read_cases(write(tmp_path / "big.json", "[\n" + "0," * 9_000_000)))
    with pytest.raises(CaseError, match="cannot be read"):
        list(read_cases(tmp_path / "absent.json"))


def test_every_parameter_of_the_installed_transformers_is_reserved():
    import_transformers()
    from transformers import PreTrainedTokenizerBase

    parameters = set(inspect.signature(PreTrainedTokenizerBase.apply_chat_template).parameters)
    assert parameters - RESERVED_KWARGS == {"kwargs"}
