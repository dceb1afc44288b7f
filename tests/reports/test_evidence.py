from importlib.resources import files

import pytest

from chatfuzz.data.results import Side
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference
from chatfuzz.rendering.evidence import evidence_of, side_of
from tests.reports.samples import smollm3
from tests.storage.helpers import bare


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    from transformers import LlamaTokenizer

    folder = tmp_path_factory.mktemp("mistral")
    (folder / "tokenizer.model").write_bytes(
        (files("mistral_common") / "data/tokenizer.model.v1").read_bytes()
    )
    return Reference(
        Bundle("m", {"default": ""}, tokenizer=LlamaTokenizer.from_pretrained(folder, legacy=False))
    )


def test_part_of_a_character_is_shown_as_bytes():
    side = side_of(smollm3(), "r", "<|im_start|>ә 🌤")
    assert "".join(side.tokens) == "<|im_start|><0xD3><0x99> <0xF0><0x9F><0x8C><0xA4>"
    assert side.special == [0]


def test_sentencepiece_tokens_keep_their_space(sentencepiece):
    side = side_of(sentencepiece, "r", "<s> the word\n🦩</s>")
    assert "".join(side.tokens) == "<s> the word\n<0xF0><0x9F><0xA6><0xA9></s>"


@pytest.mark.parametrize("word", ["cat", "dog", "</s>"])
def test_the_damage_is_located_in_the_tokens(sentencepiece, word):
    text = "Сәлем 🦩 cat<s>әә e\u0301 dog</s>"
    for reference in (sentencepiece, smollm3()):
        side = side_of(reference, "r", text)
        token = side.tokens[evidence_of(side, char=text.index(word)).token]
        assert token.strip()
        assert word.startswith(token.strip())
        assert evidence_of(side, char=len(text)).token == len(side.ids)


def test_ids_outside_the_vocabulary_are_shown(sentencepiece):
    for reference in (sentencepiece, smollm3()):
        assert side_of(reference, "a", None, [-1, 10**7, 2**70]).tokens == ["<not in the vocabulary>"] * 3


def test_without_a_tokenizer_there_is_only_text():
    evidence = evidence_of(side_of(bare(), "a", "abc"), side_of(bare(), "b", "ab"))
    assert (evidence.actual, evidence.char, evidence.token) == (Side(label="a", text="abc"), 2, None)


def test_equal_text_can_differ_in_ids():
    evidence = evidence_of(Side(label="a", text="x", ids=[1, 1, 5]), Side(label="b", text="x", ids=[1, 5]))
    assert (evidence.char, evidence.token) == (None, 1)
