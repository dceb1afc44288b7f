"""`module:function` as an adapter and as a parser."""

import sys
from contextlib import closing

import pytest

from chatfuzz.data.case import Case
from chatfuzz.data.errors import ServingError
from chatfuzz.data.outcome import Outcome
from chatfuzz.data.serving import Output, Parsed
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import FROZEN
from chatfuzz.serving.registry import open_adapter, open_parser

BUNDLE = Bundle("bare", {"default": "{{ messages }}"})
CASE = Case([{"role": "user", "content": "Hi"}], [{"name": "f"}])
OUTPUT = Output(CASE, "prompt", "abcd", "</s>")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)

    def opened(source, opener=open_adapter, spec="own_gateway:build"):
        (tmp_path / "own_gateway.py").write_text(source)
        return closing(opener(spec, BUNDLE))

    return opened


@pytest.mark.parametrize(
    "value",
    [
        "[1, 2]",
        "(1, 2)",
        "[[1, 2]]",
        "numpy.array([1, 2])",
        "numpy.array([[1, 2]])",
        "list(numpy.array([1, 2]))",
        "BatchEncoding({'input_ids': [1, 2]})",
        "{'input_ids': numpy.array([[1, 2]])}",
    ],
)
def test_ids_in_every_usual_container(opened, value):
    source = f"import numpy\nfrom transformers import BatchEncoding\ndef build(request): return {value}"
    with opened(source) as adapter:
        reply = adapter.serve(CASE)
    assert reply == Outcome(ids=[1, 2])
    assert {type(number) for number in reply.ids} == {int}


@pytest.mark.parametrize("value", ["None", "[[1], [2]]", "[1.5]", "['a']", "{'text': 'a'}", "b'a'"])
def test_another_result_is_an_error_and_no_finding(opened, value):
    with (
        opened(f"def build(request): return {value}") as adapter,
        pytest.raises(ServingError, match="neither"),
    ):
        adapter.serve(CASE)


def test_a_coroutine_may_return_text(opened):
    with opened("async def build(request): return request['messages'][0]['content']") as adapter:
        assert adapter.serve(CASE) == Outcome(text="Hi")
        assert adapter.text_only


@pytest.mark.parametrize("error", ["ValueError", "SystemExit"])
def test_an_exception_is_a_refusal(opened, error):
    with opened(f"def build(request): raise {error}('no')") as adapter:
        assert adapter.serve(CASE) == Outcome(refusal=f"{error}: no")


def test_the_request_is_a_fresh_copy(opened):
    with opened("def build(request): return request['messages'].pop().pop('content')") as adapter:
        assert adapter.serve(CASE) == adapter.serve(CASE) == Outcome(text="Hi")


def test_the_clock_is_frozen(opened):
    source = (
        "from transformers.utils.chat_template_utils import render_jinja_template as render\n"
        "def build(request):\n"
        "    return render([request['messages']], chat_template='{{ strftime_now(\"%F\") }}')[0][0]"
    )
    with opened(source) as adapter:
        assert adapter.serve(CASE).text == FROZEN.date().isoformat()


@pytest.mark.parametrize(
    ("source", "spec", "words"),
    [
        ("", "absent_module:build", "No module named 'absent_module'"),
        ("1 / 0", "own_gateway:build", "ZeroDivisionError"),
        ("build = 3", "own_gateway:build", "no function called build"),
        ("def build(messages, tools): ...", "own_gateway:build", "the request as its one argument"),
        ("", "own_gateway.py", "module:function"),
    ],
)
def test_a_function_that_cannot_be_used_is_named(opened, source, spec, words):
    with pytest.raises(ServingError, match=words):
        opened(source, spec=spec)


def test_two_families_may_have_modules_of_one_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    adapters = []
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "namesake.py").write_text(f"def build(request): return {name!r}")
        adapters.append(open_adapter("namesake:build", BUNDLE, root=tmp_path / name))
    assert [adapter.serve(CASE).text for adapter in adapters] == ["one", "two"]


def test_a_parser_gets_the_context_that_it_names(opened):
    source = (
        "def build(text, tools, prompt):\n"
        "    call = {'function': {'name': tools[0]['name'], 'arguments': '{\"x\": 1}'}}\n"
        "    return {'content': text, 'thinking': prompt, 'tool_calls': [call]}"
    )
    with opened(source, open_parser) as parser:
        assert parser.parse(OUTPUT) == Parsed("abcd", "prompt", (("f", {"x": 1}),))
        assert parser.stream(OUTPUT, [0.5]) is None


def test_a_parser_of_chunks_streams(opened):
    with opened("def build(chunks): return {'content': '|'.join(chunks)}", open_parser) as parser:
        assert parser.parse(OUTPUT).content == "abcd"
        assert parser.stream(OUTPUT, [0.8, 0.25, 0.26]).content == "a|bc|d"
