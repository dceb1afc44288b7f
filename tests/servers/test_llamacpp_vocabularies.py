"""GGUF files give llama.cpp's IDs and stop tokens, through its library and without it."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from chatfuzz.data.build import conversation, message
from chatfuzz.data.errors import SourceError
from chatfuzz.loading import gguf_markers
from chatfuzz.loading.gguf_tokenizer import PRE_TOKENIZERS
from chatfuzz.loading.llamacpp import VARIABLE, find_library
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from chatfuzz.loading.workers import map_isolated
from chatfuzz.runs.library import check
from tests.corpus import template_path
from tests.loading.support import ECHO
from tests.servers.gguf_samples import MODELS, texts, unsplit_vocabulary
from tests.servers.launch import program
from tests.variants import errors, summary
from tests.vocabularies import with_markers, write_entries

SERVER = Path(program("CHATFUZZ_TEST_LLAMACPP"))
DECLINED = {"Phi-3", "Gemma 4", "DeepSeek LLM", "Falcon"}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setenv(VARIABLE, str(SERVER))


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    @cache
    def write(name):
        entries, template = MODELS[name]
        path = tmp_path_factory.mktemp("gguf") / "model.gguf"
        return str(write_entries(path, entries(), template_path(template).read_text("utf-8"), name=name))

    return write


def without_llamacpp(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(VARIABLE, "none")
        return load(str(path))


def by_the_program(path, text):
    command = [SERVER.with_name("llama-tokenize"), "-m", path, "--stdin", "--ids", "--no-bos", "--no-escape"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def chat(said):
    roles = ["user", "assistant"] * (len(said) // 2)
    return conversation("user").replace(messages=[*map(message, roles, said), message("user", "Hello")])


@pytest.mark.parametrize("name", MODELS)
def test_whole_prompts_have_the_ids_of_llama_tokenize_or_none(file_of, name):
    real, copy = Reference(load(file_of(name))), without_llamacpp(file_of(name))
    case = chat(texts(400, more=["</s>", "<|end|>", "<|im_end|>"]))
    expected = by_the_program(file_of(name), real.render(case))
    assert real.direct_ids(case) == expected
    if name in DECLINED:
        assert copy.tokenizer is None and "Install llama.cpp" in copy.notes[0]
    else:
        assert Reference(copy).direct_ids(case) == expected
        assert copy.tokenizer.encode("a") == real.bundle.tokenizer.encode("a")
    # llama.cpp also stops at tokens of code completion, which end no answer.
    others = real.bundle.tokenizer.convert_ids_to_tokens(list(real.bundle.stop_ids ^ copy.stop_ids))
    assert set(others) <= {"<|fim_pad|>", "<|repo_name|>", "<|file_sep|>", "<reponame>"}


@pytest.mark.parametrize("name", ["Phi-3", "Llama 3", "Qwen2", "Gemma 4"])
def test_a_sound_file_has_no_fault_in_its_tokens(file_of, name):
    result = check(file_of(name), examples=60)
    alone = check(template_path(MODELS[name][1]), examples=60)
    assert set(map(str, summary(errors(result)))) <= set(map(str, summary(errors(alone))))
    for checked in ("terminator_stops_generation", "direct_equals_split", "padding_changes_nothing"):
        assert result.properties[checked].checked and not result.properties[checked].violated
    stripping = [finding for finding in result.findings if finding.damage == "strips_space"]
    assert len(stripping) == (name == "Phi-3")


@pytest.mark.parametrize("pre", PRE_TOKENIZERS)
def test_each_pre_tokenizer_that_is_claimed_splits_as_llamacpp_does(tmp_path, pre):
    path = write_entries(tmp_path / "model.gguf", unsplit_vocabulary() | {"pre": pre}, ECHO)
    real, copy = load(str(path)).tokenizer, without_llamacpp(path).tokenizer
    assert copy.is_fast and not real.is_fast
    prompt = "<|last|>".join(["whole", *texts(1500)])
    assert copy.encode(prompt) == real.encode(prompt)


def test_each_token_known_by_its_text_is_treated_as_llamacpp_does(tmp_path):
    known = gguf_markers.ENDS | gguf_markers.SHOWN
    # Some lose their meaning beside others, so each is tried with and without those.
    for number, absent in enumerate([set(), {"<|call|>", "<|calls|>", "<|tool_response>"}]):
        markers = sorted(known - absent)
        entries = with_markers(unsplit_vocabulary(), *markers, pre="qwen2")
        entries["token_type"] = entries["token_type"][: -len(markers)] + [1] * len(markers)
        path = write_entries(tmp_path / f"{number}.gguf", entries, ECHO)
        real, copy = load(str(path)), without_llamacpp(path)
        assert copy.stop_ids == real.stop_ids
        assert copy.tokenizer.encode(" a".join(markers)) == real.tokenizer.encode(" a".join(markers))


def test_a_real_stop_fault_is_still_found(tmp_path):
    entries = with_markers(unsplit_vocabulary(), "<|im_start|>", "<|turn_over|>", pre="qwen2")
    template = (
        template_path("Qwen-Qwen2-1.5B-Instruct").read_text("utf-8").replace("<|im_end|>", "<|turn_over|>")
    )
    result = check(write_entries(tmp_path / "model.gguf", entries, template), examples=0)
    assert [finding.damage for finding in errors(result)] == ["not_a_stop"]


def test_the_parts_that_llamacpp_splits_a_file_into_load(tmp_path):
    whole = write_entries(tmp_path / "whole.gguf", unsplit_vocabulary() | {"pre": "falcon"}, ECHO, tensors=3)
    command = [SERVER.with_name("llama-gguf-split"), "--split-max-tensors", "1", whole, tmp_path / "model"]
    subprocess.run(command, check=True, capture_output=True)
    (tmp_path / "model-00002-of-00003.gguf").unlink()
    part = load(str(tmp_path / "model-00003-of-00003.gguf"))
    assert part.tokenizer.encode("a 12345") == load(str(whole)).tokenizer.encode("a 12345")


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"pre": "novel"}, "unknown pre-tokenizer type: 'novel'"), ({"tokens": ["a", "a"]}, "ASSERT")],
)
def test_a_file_that_llamacpp_refuses_or_aborts_on_is_declined_in_its_words(tmp_path, changes, said):
    bundle = load(str(write_entries(tmp_path / "model.gguf", unsplit_vocabulary() | changes, ECHO)))
    assert bundle.tokenizer is None and said in bundle.notes[0]


def test_forked_workers_do_not_share_a_pipe(file_of):
    tokenizer = load(file_of("Falcon")).tokenizer
    said = texts(200)
    expected = list(map(tokenizer.encode, said))
    assert map_isolated(tokenizer.encode, said, jobs=2) == expected
    assert tokenizer.decode(tokenizer.encode(said[0])) == said[0]


def test_the_library_is_found_beside_the_programs_on_the_path(monkeypatch, tmp_path):
    library = find_library()
    monkeypatch.delenv(VARIABLE)
    (tmp_path / "llama-server").symlink_to(SERVER)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_library() == library
    monkeypatch.setenv(VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(SourceError, match=r"no llama\.cpp library"):
        find_library()
