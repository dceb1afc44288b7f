"""Each base contract against its maker's template."""

from dataclasses import replace

import pytest

from chatfuzz.contracts.family import bundled_folder, family_folders, load_family
from chatfuzz.engine.run import run
from chatfuzz.engine.target import open_target
from chatfuzz.inference.recognition import recognise
from tests import vocabularies
from tests.corpus import template_path

BASES = {
    "qwen2.5": ("Qwen-Qwen2.5-7B-Instruct", vocabularies.qwen_folder),
    "qwen3": ("Qwen-Qwen3-0.6B@a55ee1", vocabularies.qwen_folder),
    "qwen3.5": ("Qwen-Qwen3.5-0.8B", vocabularies.qwen_folder),
    "llama3.1": ("meta-llama-Llama-3.1-8B-Instruct", vocabularies.llama3_folder),
    "mistral-v0.1": ("mistralai-Mistral-7B-Instruct-v0.2", vocabularies.mistral_v1_folder),
    "mistral-v0.3": ("mistralai-Mistral-7B-Instruct-v0.3", vocabularies.mistral_v3_folder),
    "gemma4": ("google-gemma-4-26B-A4B-it", None),
    "deepseek-r1": ("deepseek-ai-DeepSeek-R1-Distill-Qwen-32B@56a144", None),
    "glm4.5": ("zai-org-GLM-4.5-Air", None),
    "gpt-oss": ("openai-gpt-oss-120b", None),
}


def errors(target):
    return {(f.id, f.message) for f in run(target, examples=250).findings if f.severity == "error"}


def test_every_base_is_tested():
    families = [load_family(folder) for folder in family_folders(bundled_folder())]
    assert {family.name for family in families if family.contract.source is None} == set(BASES)


@pytest.mark.parametrize("name", BASES)
def test_base_and_inference_agree(name):
    template, folder = BASES[name]
    source = str(folder(template_path(template)) if folder else template_path(template))
    inferred = open_target(source)
    assert recognise(inferred.subject.contract, inferred.subject.bundle).name == name
    family = load_family(name)
    if inferred.subject.contract.tools.no_text == "null":
        # This template shows a call only beside null content, which only transformers 4 passes on.
        tools = family.contract.tools.model_copy(update={"no_text": "null"})
        family = replace(family, contract=family.contract.model_copy(update={"tools": tools}))
    assert errors(open_target(source, family)) == errors(inferred)


def test_another_format_is_not_recognised():
    subject = open_target(str(template_path("microsoft-Phi-3-mini-4k-instruct"))).subject
    assert recognise(subject.contract, subject.bundle) is None


@pytest.mark.parametrize(
    ("old", "new", "property"),
    [
        ("'<|im_start|>assistant\\n' }}", "'<|im_start|>assistant ' }}", "turns_open_and_close"),
        ("loop.index0 > ns.last_query_index", "true", "reasoning_kept_as_declared"),
        (
            "'\\n' + content + '<|im_end|>' + '\\n'",
            "'\\n' + content|trim + '<|im_end|>' + '\\n'",
            "text_intact",
        ),
        ("enable_thinking is false", "enable_thinking is true", "thinking_switch_works"),
    ],
)
def test_a_base_holds_a_fine_tune_to_it(tmp_path, old, new, property):
    original = template_path(BASES["qwen3"][0])
    text = original.read_text(encoding="utf-8")
    assert old in text
    tuned = tmp_path / "tuned.jinja"
    tuned.write_text(text.replace(old, new), encoding="utf-8")
    family = load_family("qwen3")
    added = errors(open_target(str(tuned), family)) - errors(open_target(str(original), family))
    assert property in {name.rpartition("-")[0] for name, _ in added}
