"""TRL's real data preparation, as `make test-trl` installs it."""

import pytest

pytest.importorskip("trl")

from chatfuzz.data.build import conversation
from tests.properties.faults import _TERMINATOR
from tests.serving.runs import model
from tests.training.collators import check
from tests.training.trl_adapter import adapter
from tests.variants import CHATML
from tests.vocabularies import SMOLLM2_ID

CASES = [conversation(outline) for outline in ("user", "user assistant", "user assistant user assistant")]
RICH = [
    conversation("system user think+assistant"),
    conversation("tools user call result assistant"),
]


def found(tmp_path, source, answers, cases=CASES, **settings):
    collate = adapter(str(source), str(tmp_path / "out"), **settings)
    result = check(model(source), collate, answers, cases=cases)
    assert result.properties["labels_cover_answers"].checked >= 2 and not result.problems
    return sorted({(f.field, f.damage) for f in result.findings})


def test_answers_only_with_a_sound_template_passes(tmp_path):
    source = CHATML.write(tmp_path / "model")
    settings = {"assistant_only_loss": True, "pad_to_multiple_of": 16}
    assert found(tmp_path, source, "all", [*CASES, *RICH], **settings) == []


def test_completions_pass_without_a_generation_block(tmp_path):
    assert found(tmp_path, SMOLLM2_ID, "last", completion=True) == []
    assert found(tmp_path, SMOLLM2_ID, None, completion=True) == [("labels", "last_only")]


def test_the_default_settings_train_the_prompts(tmp_path):
    assert found(tmp_path, SMOLLM2_ID, "all") == [("labels", "too_wide")]


def test_a_template_that_leaves_its_terminator_out_never_teaches_to_stop(tmp_path):
    source = CHATML.edit(_TERMINATOR, "{%- endgeneration -%}{{- '<|im_end|>' -}}").write(tmp_path / "model")
    assert found(tmp_path, source, "all", assistant_only_loss=True) == [("labels", "no_terminator")]


def test_a_generation_block_that_holds_the_header_trains_it(tmp_path):
    header = "{{- '<|im_start|>assistant\\n' -}}"
    wide = CHATML.edit(f"{header}\n        {{%- generation -%}}", f"{{%- generation -%}}{header}")
    source = wide.write(tmp_path / "model")
    assert found(tmp_path, source, "all", assistant_only_loss=True) == [("labels", "too_wide")]


def test_max_length_cuts_the_stop_token_off(tmp_path):
    source = CHATML.write(tmp_path / "model")
    assert ("labels", "cut_off") in found(tmp_path, source, "all", assistant_only_loss=True, max_length=12)
