"""llama.cpp's server, with its own Jinja engine, tokenizer and parser."""

import pytest

from chatfuzz.data.case import Case, arguments_of, calls_of
from chatfuzz.data.errors import ServingError
from tests import vocabularies
from tests.servers import launch
from tests.serving.runs import check, damages, model, thinking, with_damage

USER = {"role": "user", "content": "Алматыда ауа райы қандай?"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with launch.llamacpp(thinking().bundle, "smaug-bpe", tmp_path_factory.mktemp("llamacpp")) as spec:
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


def test_a_plain_template_gives_no_finding_on_ordinary_requests(tmp_path):
    subject = model(vocabularies.SMOLLM2)
    parts = {"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}
    cases = [
        Case([USER]),
        Case([USER]).in_mode("closed"),
        Case([{"role": "developer", "content": "Be brief."}, parts]),
        Case([USER, {"role": "assistant", "content": "Ашық"}]).in_mode("prefill"),
    ]
    with launch.llamacpp(subject.bundle, "smollm", tmp_path) as spec:
        result = check(subject, adapter=spec, cases=cases)
    assert damages(result) == []
    assert result.properties["adapter_equals_reference"].checked == len(cases)


def test_todays_date_is_no_finding_and_a_key_is_sent(tmp_path, monkeypatch):
    subject = model(vocabularies.SMOLLM3)
    with launch.llamacpp(subject.bundle, "smaug-bpe", tmp_path, "--api-key", "sesame") as spec:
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
