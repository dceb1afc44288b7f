"""The approved template catches changes of wording that break no other rule."""

import pytest

from chatfuzz.baseline.wording import hold_to_wording
from chatfuzz.contracts.family import bundled_folder, load_family
from chatfuzz.engine.run import run
from chatfuzz.engine.target import target_of
from tests.properties.sound import ARGUMENTS, FLAG, SCHEMA, USER
from tests.variants import CHATML, errors, hunt, named, summary

REWORDED = {
    "tool instructions": CHATML.edit("can be called", "may be called"),
    "space before a terminator": CHATML.edit(USER, USER.replace("'<|im_end|>", "' <|im_end|>")),
    "no newline between turns": CHATML.edit("{{- '\\n' -}}\n    {%- else", "{%- else"),
    "compact arguments": CHATML.edit(ARGUMENTS, f"{ARGUMENTS}(separators=(',', ':'))"),
    "indented schemas": CHATML.edit(SCHEMA, f"{SCHEMA}(indent=2)"),
    "calls not divided": CHATML.edit("content or not loop.first", "content"),
    "call tag not closed": CHATML.edit(r"'}\n</tool_call>'", "'}'"),
    "empty block with thinking off": CHATML.edit(r"'<think>\n\n</think>\n\n'", "'<think></think>'"),
    "result without its id": CHATML.edit("{%- if message.tool_call_id -%}", "{%- if false -%}"),
    "documents divided otherwise": CHATML.edit(r"'\n---\n'", r"'\n--\n'"),
}


def held(variant):
    target = target_of(variant.bundle(), CHATML.contract)
    hold_to_wording(target.subject, load_family(bundled_folder() / "chatml"), own_model=False)
    return target


@pytest.mark.parametrize("name", REWORDED)
def test_a_change_of_wording_is_caught(name):
    target = held(REWORDED[name])
    finding = hunt(target, lambda f: f.severity == "error", properties=named("layout_as_declared"))
    assert (finding.field, finding.damage) == ("wording", "changed")


def test_an_equivalent_rewrite_passes():
    rewritten = CHATML.edit(USER, USER.replace("+", "~")).edit(
        FLAG, "{%- if not not add_generation_prompt -%}"
    )
    result = run(held(rewritten), seed=3)
    assert result.properties["layout_as_declared"].checked > 300
    assert summary(errors(result)) == []


def test_without_an_approved_template_it_is_not_run_rather_than_passed():
    tally = run(CHATML.target(), examples=0, properties=named("layout_as_declared")).properties
    assert tally["layout_as_declared"].checked == 0
    assert "no approved template" in tally["layout_as_declared"].not_run
