"""llama.cpp's server, with its own Jinja engine, tokenizer and parser."""

import json
import os

import pytest

from chatfuzz.data.case import Case, arguments_of, calls_of
from chatfuzz.data.errors import ServingError
from tests import vocabularies
from tests.cli.support import spawn
from tests.corpus import template_path
from tests.servers import launch
from tests.serving.runs import check, damages, instruct, model, thinking, with_damage

USER = {"role": "user", "content": "Алматыда ауа райы қандай?"}


@pytest.fixture(scope="module")
def server():
    with launch.llamacpp(thinking().bundle) as spec:
        yield spec


@pytest.fixture(scope="module")
def result(server):
    return check(thinking(), adapter=server)


def test_changed_numbers_are_found_and_shrunk(result):
    findings = with_damage(result, "number changed")
    calls = [[call for m in finding.case["messages"] for call in calls_of(m)] for finding in findings]
    values = [list(arguments_of(only).values()) for (only,) in filter(None, calls)]
    assert {type(value) for (value,) in values} == {int, float}


def test_calls_that_vanish_from_a_final_message_do_not_pass_as_a_conversion(result):
    [finding] = with_damage(result, "calls lost")
    assert calls_of(finding.case["messages"][-1])


def test_a_plain_template_gives_no_finding_on_ordinary_requests():
    subject = model(vocabularies.SMOLLM2)
    parts = {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}
    cases = [
        Case([USER]),
        Case([USER]).in_mode("closed"),
        Case([{"role": "developer", "content": "Be brief."}, parts]),
        Case([USER, {"role": "assistant", "content": "Ашық"}]).in_mode("prefill"),
    ]
    result = check(subject, adapter="llamacpp", cases=cases)
    assert damages(result) == []
    assert result.properties["adapter_equals_reference"].checked == len(cases)


def test_todays_date_is_no_finding_and_a_key_is_sent(monkeypatch):
    subject = model(vocabularies.SMOLLM3)
    with launch.llamacpp(subject.bundle, "--api-key", "sesame") as spec:
        with pytest.raises(ServingError, match="CHATFUZZ_API_KEY"):
            check(subject, adapter=spec, cases=[Case([USER])])
        monkeypatch.setenv("CHATFUZZ_API_KEY", "sesame")
        result = check(subject, adapter=spec, cases=[Case([USER])])
    assert "2025" in subject.prompt(Case([USER]))
    assert damages(result) == []
    assert result.properties["adapter_equals_reference"].checked == 1


def test_its_parser_reads_the_template(server):
    result = check(thinking(), parser=server, examples=0)
    assert damages(result) == []
    assert result.properties["parser_round_trip"].checked > 10
    assert result.properties["parser_streams_alike"].not_run == "the parser does not stream"


@pytest.mark.parametrize("kind", ["sentencepiece", "gguf", "bare template"])
def test_it_is_started_for_each_kind_of_source(kind, tmp_path):
    if kind == "sentencepiece":
        subject = instruct()
    elif kind == "gguf":
        subject = model(vocabularies.write_gguf(tmp_path / "a.gguf", vocabularies.SMOLLM2, pre="smollm"))
    else:
        subject = model(template_path("Qwen-Qwen3-0.6B"))
    result = check(subject, adapter="llamacpp", cases=[Case([USER])])
    assert result.properties["adapter_equals_reference"].checked == 1
    # llama.cpp puts a space after a token in a SentencePiece vocabulary, where this tokenizer does not.
    assert damages(result) == ["white space changed"] * (kind == "sentencepiece")


def test_the_command_starts_one_server_for_both_paths_and_leaves_nothing_behind(tmp_path, monkeypatch):
    wrapper, starts, temporary = tmp_path / "llama-server", tmp_path / "starts", tmp_path / "tmp"
    wrapper.write_text(
        f'#!/bin/sh\necho $$ >> "{starts}"\nexec "{launch.program("CHATFUZZ_TEST_LLAMACPP")}" "$@"\n'
    )
    wrapper.chmod(0o755)
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("CHATFUZZ_LLAMACPP", str(wrapper))
    command = ["fuzz", vocabularies.SMOLLM2, "--adapter", "llamacpp", "--parser", "llamacpp"]
    ran = spawn(tmp_path, "chatfuzz", *command, "--examples", "0", "--jobs", "1", "--json", "report.json")
    [target] = json.loads((tmp_path / "report.json").read_text())["targets"]
    assert target["error"] is None, ran
    assert all(
        target["properties"][name]["checked"] for name in ("adapter_equals_reference", "parser_round_trip")
    )
    [process] = starts.read_text().split()
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)
    assert not list(temporary.glob("chatfuzz-*"))


def test_a_router_is_told_its_model_in_every_request():
    plain = model(vocabularies.SMOLLM2)
    turn = [
        Case([USER, {"role": "assistant", "content": "Ашық"}, USER]),
        Case([USER, {"role": "assistant", "content": "Ашық"}]).in_mode("closed"),
    ]
    with launch.llamacpp_router(plain=plain.bundle, other=instruct().bundle) as spec:
        with pytest.raises(ServingError, match=r"has 2 models.*\?model=NAME"):
            check(plain, adapter=spec, cases=turn)
        adapted = check(plain, adapter=f"{spec}?model=plain", cases=turn[:1])
        parsed = check(plain, parser=f"{spec}?model=plain", cases=turn[1:])
    assert damages(adapted) == damages(parsed) == []
    assert adapted.properties["adapter_equals_reference"].checked == 1
    assert parsed.properties["parser_round_trip"].checked == 1


def test_its_parser_is_run_even_where_a_final_answer_is_no_prefill():
    subject = model(vocabularies.SMOLLM2)
    with launch.llamacpp(subject.bundle, "--no-prefill-assistant") as spec:
        result = check(subject, parser=spec, examples=0)
    assert result.findings == []
    assert result.properties["parser_round_trip"].checked
