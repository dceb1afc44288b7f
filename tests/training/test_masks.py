"""A mask that changes is seen by `diff`, by snapshots and in `render`."""

import json
import re
import shutil

import pytest

from chatfuzz.baseline.snapshots import compare_snapshots, write_snapshots
from chatfuzz.compare.comparison import Comparison
from chatfuzz.compare.sides import Side
from chatfuzz.data.build import conversation
from chatfuzz.diffing.differences import Differences
from chatfuzz.engine.run import run
from chatfuzz.loading.reference import Reference
from chatfuzz.reports.text import finding_text
from chatfuzz.serving.functions import FunctionAdapter
from tests.properties.faults import _TERMINATOR
from tests.serving.runs import instruct
from tests.training.collators import collator
from tests.variants import CHATML, model_folder, named

MOVED = CHATML.edit(_TERMINATOR, "{%- endgeneration -%}{{- '<|im_end|>' -}}")
UNMASKED = CHATML.edit("{%- generation -%}", "").edit("{%- endgeneration -%}", "")
OUTLINES = ("user", "system user assistant user assistant", "tools user call result assistant")
GONE = "the mask no longer covers '<|im_end|>'"


def differences(old, new):
    found = Differences(Comparison(old, new))
    for outline in OUTLINES:
        found.feed(conversation(outline))
    return list(found.found.values())


def between(old, new):
    return differences(*(Side(variant.target().subject) for variant in (old, new)))


def test_a_terminator_that_leaves_the_mask_is_one_difference():
    [found] = between(CHATML, MOVED)
    assert (found.property, found.message) == ("same_mask", GONE)
    new, old = found.evidence.actual, found.evidence.expected
    assert [[side.text[a:b] for a, b in side.mask] for side in (old, new)] == [["A1<|im_end|>"], ["A1"]]
    assert [old.tokens[place] for place in set(old.trained) - set(new.trained)] == ["<|im_end|>"]
    shown = finding_text(found).plain
    assert "trained  'A1'" in re.sub(" +", "  ", shown) and "'A1<|im_end|>'" in shown
    assert new.text[found.evidence.char :].startswith("<|im_end|>")


def test_other_wording_neither_hides_a_changed_mask_nor_makes_one():
    def reworded(variant):
        return variant.edit("'<|im_start|>user\\n' + content", "'<|im_start|>human\\n' + content")

    assert {f.property for f in between(CHATML, reworded(CHATML))} == {"same_text"}
    assert [f.message for f in between(CHATML, reworded(MOVED)) if f.property == "same_mask"] == [GONE]


def test_a_mask_that_goes_is_a_difference():
    assert [f.message for f in between(CHATML, UNMASKED)] == ["only the old side has a mask"]
    assert between(UNMASKED, UNMASKED) == []


def test_two_collators_are_compared_by_their_labels():
    base = instruct()
    every, last = collator(base), collator(base, lambda spans: spans[-1:])
    sides = [Side(base, FunctionAdapter("collate", function)) for function in (every, last)]
    assert [f.message for f in differences(*sides)] == ["the mask no longer covers some tokens"]


@pytest.mark.parametrize(
    ("inside", "outside", "found"), [("stop", "''", []), ("''", "stop", ["no_terminator"])]
)
def test_the_next_speakers_marker_is_trained_where_it_is_the_stop_token(inside, outside, found):
    template = (
        "<|im_start|>{% for m in messages %}{% set stop = '' if loop.last else '<|im_start|>' %}"
        "{{ m.role + ':' }}{% if m.role == 'assistant' %}{% generation %}{{ m.content + INSIDE }}"
        "{% endgeneration %}{{ OUTSIDE }}{% else %}{{ m.content + stop }}{% endif %}{% endfor %}"
        "{{ '<|im_start|>assistant:' if add_generation_prompt }}"
    )
    variant = CHATML.file(
        "chat_template.jinja", template.replace("INSIDE", inside).replace("OUTSIDE", outside)
    )
    stop = CHATML.bundle().tokenizer.convert_tokens_to_ids("<|im_start|>")
    target = variant.file("generation_config.json", {"eos_token_id": [stop]}).target(inferred=True)
    cases = [conversation("user assistant user assistant")]
    result = run(target, cases=cases, properties=named("loss_mask_covers_answers"))
    assert [finding.damage for finding in result.findings] == found


def test_a_snapshot_holds_the_mask(tmp_path):
    write_snapshots(tmp_path, Reference(CHATML.bundle()), {"answer": conversation("user assistant")})
    said = [[p.message for p in compare_snapshots(tmp_path, Reference(v.bundle()))] for v in (CHATML, MOVED)]
    assert said == [[], [f"The text is the same, but {GONE}."]]
    [problem] = compare_snapshots(tmp_path, Reference(UNMASKED.bundle()))
    assert "no longer has a mask" in problem.message


def test_a_snapshot_without_a_mask_opens_and_passes(tmp_path):
    shutil.copytree(model_folder("chatml").parent, tmp_path, dirs_exist_ok=True)
    for path in (tmp_path / "snapshots").glob("*.json"):
        assert "mask" not in json.loads(path.read_bytes())
    assert compare_snapshots(tmp_path, Reference(CHATML.bundle())) == []


def test_render_shows_what_is_trained(cli, tmp_path):
    (tmp_path / "row.json").write_text(conversation("user assistant").key)
    ran = cli("render", model_folder("chatml"), "--case", "row.json", "--json", "out.json")
    assert "trained: 'A1<|im_end|>'" in ran.out
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert "".join(written["tokens"][place] for place in written["trained"]) == "A1<|im_end|>"
    assert "no {% generation %} block" in cli("render", model_folder("inst"), "--case", "row.json").out
