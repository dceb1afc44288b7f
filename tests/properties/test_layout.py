"""A recorded layout catches changes of wording that break no other rule."""

from functools import cache

import pytest

from chatfuzz.engine.run import run
from chatfuzz.engine.study import study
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


@cache
def studied():
    return study(CHATML.target(inferred=True).subject)


@pytest.mark.parametrize("name", REWORDED)
def test_a_change_of_wording_is_caught(name):
    target = target_of(REWORDED[name].bundle(), studied())
    finding = hunt(target, lambda f: f.severity == "error", properties=named("layout_as_declared"))
    assert (finding.field, finding.damage) == ("wording", "changed")


def test_an_equivalent_rewrite_passes():
    rewritten = CHATML.edit(USER, USER.replace("+", "~")).edit(
        FLAG, "{%- if not not add_generation_prompt -%}"
    )
    result = run(target_of(rewritten.bundle(), studied()), seed=3)
    assert result.properties["layout_as_declared"].checked > 300
    assert summary(errors(result)) == []


def test_without_a_layout_it_is_not_run_rather_than_passed():
    tally = run(CHATML.target(), examples=0, properties=named("layout_as_declared")).properties
    assert tally["layout_as_declared"].checked == 0
    assert "no layout" in tally["layout_as_declared"].not_run
