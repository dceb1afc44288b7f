"""Ollama, which puts a template of its own in place of the model's."""

from contextlib import closing

import pytest

from chatfuzz.engine.target import Overrides, open_target
from tests import vocabularies
from tests.servers import launch
from tests.serving.runs import check, damages, model, with_damage


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    bundle = model(vocabularies.SMOLLM2).bundle
    with launch.ollama(bundle, tmp_path_factory.mktemp("ollama")) as spec:
        yield spec


def test_the_default_system_prompt_is_lost_and_hides_no_other_fault(server):
    result = check(model(vocabularies.SMOLLM2), adapter=server, examples=0)
    assert damages(result) == ["default system prompt lost", "prefill closed"]
    [finding] = with_damage(result, "default system prompt lost")
    assert [message["role"] for message in finding.case["messages"]] == ["user"]
    assert "You are a helpful AI assistant" in finding.message


def test_it_is_reported_as_text_only(server):
    target = open_target(vocabularies.SMOLLM2, overrides=Overrides(adapter=server))
    with closing(target.subject):
        assert any("text-only" in note for note in target.notes)


def test_a_prompt_without_any_markup_is_one_finding(tmp_path):
    subject = model(vocabularies.SMOLLM3)
    with launch.ollama(subject.bundle, tmp_path) as spec:
        result = check(subject, adapter=spec, examples=0)
    assert [finding.damage for finding in result.findings if finding.damage != "refused"] == [
        "another format"
    ]
