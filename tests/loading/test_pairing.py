"""A template beside a tokenizer from another source."""

import pytest

from chatfuzz.runs import library
from tests.corpus import template_path
from tests.loading.support import write
from tests.variants import CHATML, errors, model_folder, summary
from tests.vocabularies import SMOLLM2, SMOLLM3, mistral_v1_folder

LLAMA = template_path("NousResearch-Meta-Llama-3-8B-Instruct")


def check(source, **overrides):
    return library.check(source, examples=0, **overrides)


@pytest.mark.parametrize(
    ("template", "tokenizer", "why"),
    [
        (LLAMA, SMOLLM2, "the vocabulary has no tokens"),
        (template_path("unsloth-GLM-4.5-Air"), SMOLLM3, "'<|user|>'"),
        (template_path("upstage-SOLAR-10.7B-Instruct-v1.0"), SMOLLM2, "marks turns otherwise"),
        (LLAMA, SMOLLM3, "needs bos_token"),
        (template_path("meta-llama-Llama-3.1-8B-Instruct"), SMOLLM3, "none of its stop tokens"),
        (template_path("mistralai-Mistral-7B-Instruct-v0.2"), SMOLLM2, "'[INST]'"),
        (template_path("Qwen-Qwen2-1.5B-Instruct"), mistral_v1_folder(), "'<|im_end|>'"),
    ],
)
def test_a_mismatch_is_said_once_and_the_template_is_judged_alone(template, tokenizer, why):
    result = check(template, tokenizer=tokenizer)
    [mismatch] = [finding for finding in result.findings if finding.property == "tokenizer_fits_template"]
    assert mismatch.severity == "error" and why in mismatch.message and str(tokenizer) in mismatch.message
    assert summary(f for f in result.findings if f is not mismatch) == summary(check(template).findings)
    assert result.properties["terminator_stops_generation"].not_run == "the tokenizer is another model's"
    assert result.properties["direct_equals_split"].not_run


def test_another_models_template_is_a_mismatch_too():
    assert [finding.damage for finding in errors(check(SMOLLM2, template=LLAMA))] == ["other_model"]


@pytest.mark.parametrize(
    ("template", "tokenizer"),
    [
        (template_path("Qwen-Qwen2-1.5B-Instruct"), SMOLLM2),
        (template_path("mistralai-Mistral-7B-Instruct-v0.2"), mistral_v1_folder()),
        (template_path("Qwen-Qwen2-1.5B-Instruct"), model_folder("chatml")),
    ],
)
def test_halves_that_fit_are_checked_together(template, tokenizer):
    result = check(template, tokenizer=tokenizer)
    fits = result.properties["tokenizer_fits_template"]
    assert (fits.checked, fits.violated) == (1, 0)
    assert result.properties["terminator_stops_generation"].checked


def test_one_misspelt_marker_stays_the_templates_fault(tmp_path):
    template = write(tmp_path / "new.jinja", CHATML.template.replace("<|im_start|>", "<|im_begin|>"))
    damages = [finding.damage for finding in check(model_folder("chatml"), template=template).findings]
    assert "plain_text" in damages and "other_model" not in damages
