"""Published figures for Mistral-7B-Instruct-v0.1, on its real vocabulary."""

from functools import cache

import pytest

from chatfuzz.data.case import Case
from chatfuzz.engine.run import run
from chatfuzz.engine.target import target_of
from chatfuzz.loading.sources import load
from chatfuzz.serving.functions import FunctionAdapter
from tests.corpus import template_path
from tests.variants import errors, hunt, named, summary
from tests.vocabularies import mistral_v1_folder

IDS = [1, 733, 16289, 28793, 4571, 272, 1707, 24805, 28802, 28723, 733, 28748, 16289, 28793]
EOS = 2
ASK = {"role": "user", "content": "Return the word READY."}
READY = {"role": "assistant", "content": "READY"}
TWO_ANSWERS = Case([ASK, READY, {"role": "user", "content": "Again."}, READY]).in_mode("closed")


@cache
def bundle():
    return load(str(mistral_v1_folder(template_path("mistralai-Mistral-7B-Instruct-v0.2"))))


@pytest.fixture
def target():
    target = target_of(bundle())
    yield target
    target.subject.close()


def ends(ids):
    return [place for place, number in enumerate(ids) if number == EOS]


def test_the_table(target):
    render, encode = target.subject.render, target.subject.reference.encode
    asked = render(Case([ASK]))
    assert asked.text == "<s> [INST] Return the word READY. [/INST]"
    assert asked.ids == encode(asked.text) == IDS
    assert encode(asked.text, add_special_tokens=True) == [1, *IDS]
    appended = encode(asked.text + "[INST]")
    assert len(appended) == 16 and appended[:14] != IDS
    assert render(Case([ASK]).in_mode("closed")).ids == IDS
    continued, closed = (render(Case([ASK, READY]).in_mode(mode)).ids for mode in ("prefill", "closed"))
    assert (len(continued), ends(continued)) == (16, [])
    assert (len(closed), ends(closed)) == (17, [16])
    twice = render(TWO_ANSWERS).ids
    assert (len(twice), ends(twice)) == (29, [16, 28])
    assert render(Case([ASK, READY], continue_final_message=True)).outcome.error == "ValueError"


def through(target, suffix="", add_special_tokens=False):
    tokenizer = bundle().tokenizer

    def gateway(request):
        text = tokenizer.apply_chat_template(request.pop("messages"), tokenize=False, **request)
        text += suffix * request["add_generation_prompt"]
        return tokenizer.encode(text, add_special_tokens=add_special_tokens)

    target.subject.adapter = FunctionAdapter("gateway", gateway)
    return target


@pytest.mark.parametrize(
    ("fault", "length"), [({"add_special_tokens": True}, 15), ({"suffix": "[INST]"}, 16)]
)
def test_a_faulty_gateway_is_one_adapter_fault(target, fault, length):
    found = errors(run(through(target, **fault), examples=0))
    (finding,) = [f for f in found if f.path == "adapter"]
    assert [message["role"] for message in finding.case["messages"]] == ["user"]
    assert len(target.subject.adapter.serve(Case([ASK])).ids) == length


def test_an_eos_after_each_answer_is_no_fault(target):
    result = run(through(target), cases=[TWO_ANSWERS])
    assert result.properties["eos_as_declared"].checked == 1
    assert result.properties["adapter_equals_reference"].checked == 1
    assert summary(f for f in errors(result) if f.property != "loaders_agree") == []


def test_the_sentencepiece_disagreement_is_found_with_no_case_given(target):
    from sentencepiece import SentencePieceProcessor

    original = SentencePieceProcessor(model_file=str(bundle().files["tokenizer.model"]))
    if target.subject.reference.encode("a  b") == original.encode("a  b"):
        pytest.skip("this transformers converts the model faithfully")
    finding = hunt(target, lambda f: f.damage == "sentencepiece", properties=named("loaders_agree"))
    assert finding.features == ["space_run"]
    assert finding.evidence.actual.ids != finding.evidence.expected.ids
