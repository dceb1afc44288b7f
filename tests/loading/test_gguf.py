import random

import pytest

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.gguf_tokenizer import PRE_TOKENIZERS
from chatfuzz.loading.llamacpp import VARIABLE
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from tests import vocabularies
from tests.loading.support import ECHO, HELLO, write
from tests.variants import model_folder
from tests.vocabularies import SMOLLM2, gguf_vocabulary, write_entries, write_gguf

PIECES = [
    *"ab \n\t.,'{}1/",
    "  ",
    " " * 19,
    "\r\n",
    "It's",
    "WE'LL",
    "12345",
    "Алматы",
    "你好",
    "😀",
    " the",
    "é",
]


@pytest.fixture(autouse=True)
def without_llamacpp(monkeypatch):
    """tests/servers has the tests with it."""
    monkeypatch.setenv(VARIABLE, "none")


def texts():
    choose = random.Random(0)
    return ["".join(choose.choices(PIECES, k=choose.randint(1, 12))) for _ in range(2000)]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("gguf") / "small.gguf", SMOLLM2, pre="smollm")


@pytest.mark.parametrize(
    ("source", "pre"),
    [
        (lambda: SMOLLM2, "smollm"),
        (vocabularies.llama3_folder, "llama-bpe"),
        (vocabularies.qwen_folder, "qwen2"),
    ],
)
def test_a_bpe_vocabulary_gives_the_ids_of_its_original(tmp_path, source, pre):
    path = write_gguf(tmp_path / "model.gguf", source(), pre=pre, template=ECHO)
    original, copy = Reference(load(str(path), tokenizer=str(source()))), Reference(load(str(path)))
    eos = original.bundle.special_tokens["eos_token"]
    assert copy.bundle.special_tokens == original.bundle.special_tokens
    assert copy.bundle.stop_ids >= original.bundle.stop_ids
    assert copy.encode("a", add_special_tokens=True) == original.encode("a", add_special_tokens=True)
    for text in texts():
        assert copy.encode(text + eos) == original.bundle.encoders["tokenizer.json"](text + eos)
        assert copy.decode(copy.encode(text)) == text


@pytest.mark.parametrize("folder", [vocabularies.mistral_v1_folder, vocabularies.mistral_v3_folder])
def test_a_sentencepiece_vocabulary_gives_the_ids_of_sentencepiece(tmp_path, folder):
    path = str(write_gguf(tmp_path / "model.gguf", folder(), template=ECHO))
    original, copy = load(path, tokenizer=str(folder())).encoders["tokenizer.model"], Reference(load(path))
    assert copy.direct_ids(HELLO) == copy.encode("Hello", add_special_tokens=True) == [1, *original("Hello")]
    for text in texts():
        assert copy.encode(text) == original(text)
        assert copy.decode(copy.encode(text)) == text


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_every_pre_tokenizer_pattern_keeps_words_apart(name):
    from tokenizers import Regex, pre_tokenizers

    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PRE_TOKENIZERS[name][0]]
    pieces = pre_tokenizers.Sequence(splits).pre_tokenize_str("Hello  world!")
    assert [text for text, _ in pieces] == ["Hello", " ", " world", "!"]


@pytest.mark.parametrize(("pre", "why"), [("novel", "'novel' is unknown"), (None, "names no pre-tokenizer")])
def test_an_unknown_pre_tokenizer_is_not_guessed(tmp_path, pre, why):
    named = {"default": ECHO, "tool_use": "tools"}
    bundle = load(str(write_gguf(tmp_path / "model.gguf", SMOLLM2, pre=pre, template=named)))
    assert bundle.tokenizer is None and why in bundle.notes[0]
    assert bundle.templates == named
    assert Reference(bundle).render(HELLO) == "<|im_start|>Hello"


@pytest.mark.parametrize("size", [4, 10, 100, 500_000, -1])
def test_a_cut_file_is_refused(tmp_path, small, size):
    with pytest.raises(SourceError, match=r"cut\.gguf: the GGUF file is cut short"):
        load(write(tmp_path / "cut.gguf", small.read_bytes()[:size]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>", "not a GGUF file"),
        (b"GGUF\x09\0\0\0", "version 9"),
        (b"GGUF\x03\0\0\0" + b"\xff" * 16, "past the limit"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_another_kind_of_file_is_refused(tmp_path, content, cause):
    with pytest.raises(SourceError, match=cause):
        load(write(tmp_path / "model.gguf", content))


def test_the_hash_covers_the_template_and_not_the_weights(tmp_path, small):
    def digest(content):
        return load(write(tmp_path / "blob", content)).hashes()["blob"]

    content = small.read_bytes()
    assert digest(content) == digest(content[:-4] + b"\0" * 4)
    assert digest(content) != digest(content.replace(b"a helpful AI", b"a harmful AI"))


@pytest.fixture(scope="module")
def entries():
    return gguf_vocabulary(model_folder("chatml"), "gpt-2")


def test_a_turn_end_that_llamacpp_knows_by_its_text_stops_generation(tmp_path, entries):
    path = write_entries(tmp_path / "model.gguf", entries | {"eos_token_id": 0}, ECHO)
    assert load(str(path)).stop_ids == {0, entries["tokens"].index("<|im_end|>")}


def test_a_name_that_changes_llamacpps_rules_is_declined(tmp_path, entries):
    bundle = load(str(write_entries(tmp_path / "model.gguf", entries, ECHO, name="My Phi3 tune")))
    assert bundle.tokenizer is None and "Install llama.cpp" in bundle.notes[0]


def test_a_broken_library_is_named_and_passed_over(tmp_path, entries, monkeypatch):
    monkeypatch.setenv(VARIABLE, write(tmp_path / "libllama.so", "no library"))
    bundle = load(str(write_entries(tmp_path / "model.gguf", entries, ECHO)))
    assert bundle.tokenizer is not None and "libllama.so cannot load model.gguf: OSError" in bundle.notes[0]


def test_any_part_of_a_split_file_or_its_folder_leads_to_the_first(tmp_path, entries):
    write_entries(tmp_path / "model.gguf", entries, ECHO, tensors=2, split_max_tensors=1)
    write_entries(tmp_path / "mmproj-model.gguf", {}, ECHO, architecture="clip")
    first, second = sorted(tmp_path.glob("model-*"))
    for source in (first, second, tmp_path):
        assert load(str(source)).files == {first.name: first}
    first.unlink()
    with pytest.raises(SourceError, match=f"is part 2 of 2 of a split file.*Give {first.name}"):
        load(str(second))
    with pytest.raises(SourceError, match="is a projector"):
        load(str(tmp_path / "mmproj-model.gguf"))
    with pytest.raises(SourceError, match="is part 2 of 2"):
        load(str(tmp_path))
