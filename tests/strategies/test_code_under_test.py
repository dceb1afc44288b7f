"""Cases are made from the constants of an adapter, a parser and a template."""

import sys
import textwrap
import uuid
from importlib import import_module

import pytest

from chatfuzz.engine.stream import DEFAULT_EXAMPLES, gate_cases, swept_cases
from chatfuzz.loading.analysis import analyse
from chatfuzz.loading.constants import constants_of
from chatfuzz.serving.functions import FunctionAdapter, FunctionParser
from chatfuzz.serving.importing import import_function
from tests.variants import CHATML, hunt, model_folder, named

GATEWAY = """
from transformers import AutoTokenizer
from .rules import changed

tokenizer = AutoTokenizer.from_pretrained({model!r})

def build(request):
    request = changed(request)
    options = request.pop("chat_template_kwargs", {{}})
    return tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request, **options)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    package = tmp_path / f"p{uuid.uuid4().hex}"
    package.mkdir()

    def load(function, **modules):
        for name, source in {"__init__": "", **modules}.items():
            (package / f"{name}.py").write_text(textwrap.dedent(source), "utf-8")
        return import_function(f"{package.name}.{function}", tmp_path)

    return load


def each_user(expression):
    return f"""
    import re

    def changed(request):
        for message in request["messages"]:
            if message["role"] == "user" and isinstance(text := message["content"], str):
                message["content"] = {expression}
        return request
    """


RULES = {
    "a whole text": each_user("'' if text == 'qwv reset' else text"),
    "a start": each_user("text.removeprefix('%qwv:')"),
    "a pattern": each_user(r"re.sub(r'\bQW-[0-9]{5}/[a-f]{3}\b', 'x', text)"),
    "an anchored pattern": each_user(r"re.sub(r'^~qw(\d+)~$', r'\1', text)"),
    "a code point": each_user("''.join(c for c in text if ord(c) != 0x2BA7)"),
    "a length": each_user("text[: 48 * 1024]"),
    "a count": "def changed(request): return request | {'messages': request['messages'][-300:]}",
}


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
def test_a_fault_behind_a_constant_of_an_imported_module_is_found(project, rules):
    function = project(
        "gateway:build", gateway=GATEWAY.format(model=str(model_folder("chatml"))), rules=rules
    )
    target = CHATML.target()
    target.subject.adapter = FunctionAdapter("gateway", function)
    finding = hunt(target, lambda f: True, properties=named("adapter_equals_reference"), coverage=False)
    assert (finding.path, finding.severity) == ("adapter", "error")


def test_a_parsers_constants_are_used_too(project):
    source = """
    def parse(text):
        return {"content": text.replace("qwv!", "")}
    """
    target = CHATML.target()
    target.subject.parser = FunctionParser("parser", project("parser:parse", parser=source))
    finding = hunt(
        target, lambda f: "qwv!" in str(f.case), properties=named("parser_round_trip"), coverage=False
    )
    assert finding.path == "parser"


def test_what_is_read_from_a_project(project):
    main = '''
    """A docstring."""
    import json, os, re

    WORDS = ("alpha", "beta")
    BLOCKED = re.compile("|".join(WORDS), re.I)
    LIMIT = int(os.environ.get("QW_LIMIT", "7001"))
    seen = []

    def build(request):
        from . import late
        seen.append(request)
        if request in WORDS:
            raise ValueError("a message")
    '''
    function = project(
        "main:build", main=main, late="import re\nre.sub(r'a+b', '', 'late')", unused="X = 'unused'"
    )
    found = constants_of(function)
    assert list(found.tested) == ["QW_LIMIT", "alpha", "beta"]
    assert list(found.patterns) == ["alpha|beta", "a+b"] and 7001 in found.numbers
    assert set(found.mentioned) == {"alpha", "beta", "|", "QW_LIMIT", "7001", "late"}
    function("traffic")
    assert constants_of(function) == found


def test_the_values_that_a_template_tests_its_variables_for():
    analysis = analyse(
        "{% set effort = effort or 'low' %}{% if effort.lower() == 'high' %}a{% endif %}"
        "{{ {'kk': 1, 'de': 2}[language] }}{% if brief and not loud %}b{% endif %}"
        "{{ identity | default('You help.') }}{% if extras | length > 0 %}{{ extras }}{% endif %}"
        "{{ 64 * 1024 }}"
    )
    assert {name: values for name, values in analysis.variables.items() if values} == {
        "effort": ["high"],
        "language": ["kk", "de"],
    }
    assert (analysis.flags, analysis.worded) == ({"brief", "loud"}, {"identity"})
    assert 65536 in analysis.numbers


USER = "{{- '<|im_start|>user\\n' + content + '<|im_end|>\\n' -}}"


def test_a_fault_behind_a_variable_is_found():
    variant = CHATML.edit(
        USER, USER.replace("content", "(content | replace('<', '&lt;') if style == 'web' else content)")
    )
    finding = hunt(variant.target(), lambda f: f.property == "text_intact")
    assert finding.case["chat_template_kwargs"] == {"style": "web"}


def test_a_value_that_leaves_things_out_on_purpose_goes_only_to_an_adapter():
    subject = CHATML.edit("{%- if tools -%}", "{%- if tools and tool_choice != 'none' -%}").target().subject

    def origins():
        return [case.origin for case in swept_cases(subject) if case.tools and "tool_choice" in case.key]

    assert origins() == []
    subject.adapter = FunctionAdapter("plain", lambda request: "")
    assert origins() == ["probe"]


@pytest.mark.parametrize(
    "fault",
    ["gateway_identifier_format", "gateway_mojibake_repair", "gateway_system_prompt_cache"],
)
def test_the_default_stream_reaches_whole_texts_and_near_copies(fault):
    rewrite = import_module(f"benchmarks.faults.held_out.{fault}").rewrite
    subject = CHATML.target().subject
    subject.adapter = FunctionAdapter("gateway", rewrite)
    requests = (case.to_dict() for case in gate_cases(subject, DEFAULT_EXAMPLES, 0))
    assert any(rewrite(request) != request for request in requests)
