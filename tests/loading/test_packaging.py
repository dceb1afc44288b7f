"""Faults in a model's files, each beside the same model without it."""

import json
import shutil
from functools import cache

import pytest

from chatfuzz.baseline.lock import compare, make_lock, read_lock
from chatfuzz.data.build import conversation
from chatfuzz.engine.run import run
from chatfuzz.engine.target import open_target
from chatfuzz.loading.sources import load
from chatfuzz.loading.stated import stated_in
from chatfuzz.properties.catalogue import by_topic
from tests import vocabularies
from tests.corpus import template_path
from tests.loading.support import write
from tests.properties.sound import tokenizer_json
from tests.variants import CHANNELS, CHATML, INST, bundle_of, model_folder, named

OWN = [prop for topic in ("token_settings", "configs", "placeholders") for prop in by_topic()[topic]]
PROPERTIES = [*OWN, *named("terminator_stops_generation", "markers_are_single_tokens")]
CONFIG, MODEL, GENERATION = "tokenizer_config.json", "config.json", "generation_config.json"
ADDED = tokenizer_json("chatml")["added_tokens"]
VOCAB = tokenizer_json("chatml")["model"]["vocab"]
MERGES = [" ".join(pair) for pair in tokenizer_json("chatml")["model"]["merges"]]
TRUNCATION = {"direction": "Right", "max_length": 2048, "strategy": "LongestFirst", "stride": 0}
PADDING = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "<|pad|>"}


def files(variant=CHATML, **contents):
    """The variant with these further JSON files, named without their suffix."""
    for name, content in contents.items():
        variant = variant.file(f"{name}.json", json.dumps(content))
    return variant


def saved(**settings):
    return CHATML.file("tokenizer.json", settings)


def added(*tokens, **flags):
    return [token | flags if token["content"] in tokens else token for token in ADDED]


def flagged(*tokens, **flags):
    return saved(added_tokens=added(*tokens, **flags))


def in_config(tokens, variant=CHATML):
    decoder = {token["id"]: {key: value for key, value in token.items() if key != "id"} for token in tokens}
    return variant.file(CONFIG, {"added_tokens_decoder": decoder})


def around_text(*pieces):
    single = [{"SpecialToken" if p != "A" else "Sequence": {"id": p, "type_id": 0}} for p in pieces]
    special = {t["content"]: {"id": t["content"], "ids": [t["id"]], "tokens": [t["content"]]} for t in ADDED}
    return saved(
        post_processor={
            "type": "TemplateProcessing",
            "single": single,
            "pair": single,
            "special_tokens": special,
        }
    )


def slow_files(vocab=VOCAB, merges=MERGES):
    return files(vocab=vocab).file("merges.txt", "\n".join(["#version: 0.2", *merges, ""]))


WITH_VIDEO = saved(added_tokens=[*ADDED, ADDED[3] | {"id": 504, "content": "<|video|>"}])
WRITES_VIDEO = WITH_VIDEO.edit("<|image|>", "<|video|>")
PREPEND = {"type": "Prepend", "prepend": "_"}
SPACED = tokenizer_json("chatml")["pre_tokenizer"] | {"add_prefix_space": True}

FAULTS = {
    "truncation": (saved(truncation=TRUNCATION), "error saved_truncation", "2048"),
    "truncation at the context's end": (
        files(saved(truncation=TRUNCATION), config={"max_position_embeddings": 2048}),
        "warning saved_truncation",
        "2048",
    ),
    "fixed padding": (saved(padding=PADDING | {"strategy": {"Fixed": 64}}), "error saved_padding", "<|pad|>"),
    "batch padding": (
        saved(padding=PADDING | {"strategy": "BatchLongest"}),
        "warning saved_padding",
        "batch",
    ),
    "rstrip": (flagged("<|im_end|>", rstrip=True), "warning strips_space", "rstrip is set on '<|im_end|>'"),
    "lstrip": (flagged("</think>", lstrip=True), "warning strips_space", "lstrip is set on '</think>'"),
    "prefix space": (
        saved(pre_tokenizer=SPACED).file(CONFIG, {"add_prefix_space": True}),
        "warning adds_space",
        "add_prefix_space",
    ),
    "single_word": (flagged("<|im_end|>", single_word=True), "error unmatched", "single_word"),
    "normalized": (
        saved(added_tokens=added("<|im_end|>", normalized=True), normalizer=PREPEND),
        "error unmatched",
        "normalized",
    ),
    "split specials": (
        CHATML.file(CONFIG, {"split_special_tokens": True}),
        "error unmatched",
        "split_special",
    ),
    "special think": (flagged("<think>", "</think>", special=True), "warning skipped", "'</think>'"),
    "special calls": (
        flagged("<tool_call>", "</tool_call>", special=True),
        "warning skipped",
        "'<tool_call>'",
    ),
    "one special end": (flagged("</tool_call>", special=True), "error skipped", "'<tool_call>', stays"),
    "plain turn marker": (flagged("<|im_start|>", special=False), "warning not_special", "'<|im_start|>'"),
    "clean-up": (CHATML.file(CONFIG, {"clean_up_tokenization_spaces": True}), "warning cleaned_up", CONFIG),
    "add_eos_token": (CHATML.file(CONFIG, {"add_eos_token": True}), "error appended", "add_eos_token"),
    "EOS in the post-processor": (around_text("A", "<|im_end|>"), "error appended", "'<|im_end|>'"),
    "BOS not written": (around_text("<|pad|>", "A"), "warning not_written", "'<|pad|>'"),
    "add_bos_token": (INST.file(CONFIG, {"add_bos_token": False}), "warning flags_differ", "post-processor"),
    "stale added tokens": (files(added_tokens={"<think>": 501}), "error ids_differ", "added_tokens.json"),
    "stale config": (in_config(added("</think>", id=600)), "error ids_differ", "the ID 600"),
    "marker only in the config": (
        in_config(ADDED, saved(added_tokens=ADDED[:-1])),
        "error ids_differ",
        "lacks '</tool_call>'",
    ),
    "flag only in the config": (
        in_config(added("<think>", normalized=True)),
        "warning flags_differ",
        "normalized",
    ),
    "swapped vocab": (
        slow_files(VOCAB | {"a": VOCAB["b"], "b": VOCAB["a"]}),
        "error ids_differ",
        "vocab.json",
    ),
    "short vocab": (slow_files(dict(list(VOCAB.items())[:-3])), "error ids_differ", "lacks 3"),
    "lost merge": (slow_files(merges=MERGES[:-1]), "error merges_differ", "missing in merges.txt"),
    "broken vocab": (CHATML.file("vocab.json", "{"), "warning unreadable", "broken JSON"),
    "two EOS": (
        files(special_tokens_map={"eos_token": "<|pad|>"}),
        "error files_differ",
        "special_tokens_map",
    ),
    "stale model EOS": (files(config={"eos_token_id": 77}), "warning files_differ", "ID 77"),
    "stale model BOS": (files(INST, config={"bos_token_id": 1}), "warning files_differ", "'</s>' (ID 1)"),
    "stop in config.json alone": (
        files(CHATML.file(GENERATION, None), config={"text_config": {"eos_token_id": 0}}),
        "error not_a_stop",
        "[0]",
    ),
    "stop inside an answer": (
        CHATML.file(GENERATION, {"eos_token_id": [2, 501]}),
        "error stops_early",
        "</think>",
    ),
    "stop between channels": (
        CHANNELS.file(GENERATION, {"eos_token_id": [7, 6, 5]}),
        "error stops_early",
        "<|rest|>",
    ),
    "stop at text": (CHATML.file(GENERATION, {"eos_token_id": [2, 77]}), "warning stops_at_text", "77"),
    "no embedding": (files(config={"vocab_size": 502}), "error no_embedding", "'<tool_call>'"),
    "new pad token": (
        files(CHATML.file(CONFIG, {"pad_token": "[PAD]"}), config={"vocab_size": 504}),
        "warning no_embedding",
        "[PAD]",
    ),
    "pad ends turns": (CHATML.file(CONFIG, {"pad_token": "<|im_end|>"}), "warning is_marker", "<|im_end|>"),
    "video for images": (
        files(WRITES_VIDEO, config={"image_token_id": 3, "video_token_id": 504}),
        "error other_placeholder",
        "config.json names '<|image|>'",
    ),
    "video for images, no config": (WRITES_VIDEO, "error other_placeholder", "'<|video|>'"),
    "another placeholder": (
        files(CHATML.edit("<|image|>", "<image>"), processor_config={"image_token": "<|image|>"}),
        "error other_placeholder",
        "'<image>'",
    ),
    "placeholder is no token": (
        files(CHATML.edit("<|image|>", "<image>"), processor_config={"image_token": "<image>"}),
        "error split",
        "'<image>'",
    ),
    "stale image ID": (
        files(config={"image_token_index": 77}, processor_config={"image_token": "<|image|>"}),
        "error other_id",
        "ID 77",
    ),
    "images dropped": (
        files(CHATML.edit("<|image|>", ""), config={"image_token_id": 3}),
        "error no_placeholder",
        "silently drops",
    ),
    "one end of a pair not added": (
        flagged("</think>", content="<|spare|>"),
        "error plain_text",
        "'<think>'",
    ),
    "misspelt marker": (
        CHATML.file("chat_template.jinja", CHATML.template.replace("<|im_start|>", "<｜im_start｜>")),
        "error plain_text",
        "'<|im_start|>'",
    ),
    "text template": (
        files(INST, processor_config={"image_token": "[IMG]"}),
        "warning no_placeholder",
        "[IMG]",
    ),
}
SOUND = {
    "plain": CHATML,
    "every file": files(
        in_config(ADDED, slow_files()),
        added_tokens={"<think>": 500},
        special_tokens_map={"eos_token": {"content": "<|im_end|>"}},
        config={"eos_token_id": 2, "pad_token_id": 2, "vocab_size": 512, "image_token_id": 3},
        processor_config={"image_token": "<|image|>", "audio_ms_per_token": 40},
    ),
    "rstrip with no white space after it": flagged("<|im_start|>", rstrip=True),
    "EOS is not the terminator": files(
        CHATML.file(CONFIG, {"eos_token": "<|pad|>"}).file(GENERATION, {"eos_token_id": [0, 2]}),
        config={"eos_token_id": 2},
    ),
    "the processor expands another token": files(
        WITH_VIDEO, config={"image_token_id": 0}, processor_config={"boi_token": "<|image|>"}
    ),
}


def found(result):
    return {f"{finding.severity} {finding.damage}": finding for finding in result.findings}


@cache
def unaided(variant):
    return run(variant.target(inferred=True), examples=0, properties=PROPERTIES)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_unaided_and_on_a_given_case(name):
    variant, kind, words = FAULTS[name]
    finding = found(unaided(variant))[kind]
    assert words in finding.message
    assert [f for f in unaided(variant).findings if f.severity == "error" and f is not finding] == []
    given = run(variant.target(inferred=True), cases=[conversation("user")], properties=PROPERTIES)
    assert found(given)[kind].id == finding.id


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_has_no_finding(name):
    assert found(unaided(SOUND[name])) == {}


@pytest.mark.parametrize("prop", OWN, ids=lambda prop: prop.name)
def test_each_property_has_a_fault_and_a_pass(prop):
    assert unaided(SOUND["every file"]).properties[prop.name].checked == 1
    assert any(unaided(variant).properties[prop.name].violated for variant, _, _ in FAULTS.values())


def mistral(folder, name):
    return lambda: str(folder(template_path(name)))


@pytest.mark.parametrize(
    ("source", "warnings"),
    [
        (lambda: vocabularies.SMOLLM2, {"is_marker"}),
        (lambda: vocabularies.SMOLLM3, {"is_marker", "cleaned_up"}),
        (mistral(vocabularies.mistral_v1_folder, "mistralai-Mistral-7B-Instruct-v0.2"), set()),
        (mistral(vocabularies.mistral_v3_folder, "mistralai-Mistral-7B-Instruct-v0.3"), {"skipped"}),
    ],
)
def test_a_real_model_has_no_error(source, warnings):
    result = run(open_target(source()), examples=0, properties=PROPERTIES)
    assert set(found(result)) == {f"warning {damage}" for damage in warnings}


def test_a_sentencepiece_model_of_another_release_is_found(tmp_path):
    template = template_path("mistralai-Mistral-7B-Instruct-v0.2")
    source = vocabularies.mistral_v1_folder(template)
    load(str(source)).tokenizer.save_pretrained(tmp_path)
    for folder, conflicts in ((source, 0), (vocabularies.mistral_v3_folder(), 1)):
        shutil.copy(folder / "tokenizer.model", tmp_path)
        assert len(load(str(tmp_path)).packaging.conflicts) == conflicts


def test_settings_are_read_wherever_they_stand_in_the_file():
    content = tokenizer_json("chatml") | {"truncation": TRUNCATION}
    reordered = {"model": content["model"], "long": " " * 3_000_000} | content
    path = CHATML.file("tokenizer.json", json.dumps(content)).bundle().files["tokenizer.json"]
    write(path, reordered)
    assert stated_in(path.name, path).settings["truncation"] == TRUNCATION


def test_a_processors_config_gives_a_template():
    theirs = CHATML.edit("can be called", "may be called").template
    alone = files(
        CHATML.file("chat_template.jinja", None), processor_config={"chat_template": theirs}
    ).bundle()
    assert alone.templates == {"default": theirs} and alone.processor_templates == {}
    assert "processor_config.json" in alone.files
    both = files(
        processor_config={"chat_template": theirs}, chat_template={"chat_template": "older"}
    ).bundle()
    assert both.processor_templates == {"processor_config.json": theirs}


def test_a_processors_copy_is_pinned_by_new_locks_and_leaves_old_ones_green(tmp_path):
    lock = read_lock(model_folder("chatml").parent)
    old = json.loads(lock.model_dump_json(by_alias=True, exclude={"special_tokens", "samples"})) | {
        "format": 1
    }
    write(tmp_path / "lock.json", old)
    now = make_lock(files(processor_config={"chat_template": CHATML.template}).bundle(), lock.serving)
    problems, notes = compare(read_lock(tmp_path), now)
    assert problems == [] and any("too old to pin" in note for note in notes)
    [problem], _ = compare(make_lock(bundle_of("chatml"), lock.serving), now)
    assert problem.name == "processor_config.json"
