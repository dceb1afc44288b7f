"""A collator's usual faults are each named, with or without `{% generation %}`, and sound ones pass."""

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case
from tests import vocabularies
from tests.serving.runs import instruct, model
from tests.training.collators import check, collator

TEXTS = ("Be brief.", "Сәлем!  Қалайсың?", "Жақсы 🙂", "And 2 + 2?", "It is 4.\n\nAnything else?")
ROLES = ("system", "user", "assistant", "user", "assistant")
CASES = [
    conversation("user assistant"),
    Case([{"role": r, "content": t} for r, t in zip(ROLES, TEXTS, strict=True)], add_generation_prompt=False),
]
MODELS = {"chatml": lambda: model(vocabularies.SMOLLM2), "inst": instruct}


@pytest.fixture(params=MODELS)
def base(request):
    return MODELS[request.param]()


def found(result):
    return sorted({(f.field, f.damage, f.severity) for f in result.findings})


def padded(side, label=-100, pad=2):
    fill = {"input_ids": [pad] * 3, "labels": [label] * 3, "attention_mask": [0] * 3}
    return lambda e: {key: fill[key] + e[key] if side == "left" else e[key] + fill[key] for key in e}


def without_stops(key, value):
    """What comes of masking by the pad token's ID where that is the stop token's, which is 2 in both."""
    return lambda e: e | {key: [value if n == 2 else v for n, v in zip(e["input_ids"], e[key], strict=True)]}


def batched(example):
    return {key: [value] for key, value in example.items()}


@pytest.mark.parametrize("finish", [dict, padded("left"), padded("right"), batched])
def test_a_sound_collator_passes(base, finish):
    result = check(base, collator(base, finish=finish), cases=CASES)
    assert (found(result), result.problems) == ([], [])
    assert result.properties["labels_cover_answers"].checked == len(CASES)


FAULTS = {
    "nothing": ("untrained", {"spans": lambda spans: []}),
    "everything": ("too_wide", {"spans": lambda spans: [(0, spans[-1][1])]}),
    "the first token too": ("too_wide", {"spans": lambda spans: [(0, 1), *spans]}),
    "starts early": ("off_by_one", {"spans": lambda spans: [(a - 1, b) for a, b in spans]}),
    "starts late": ("off_by_one", {"spans": lambda spans: [(a + 1, b) for a, b in spans]}),
    "is late": ("off_by_one", {"spans": lambda spans: [(a + 1, b + 1) for a, b in spans]}),
    "stop token as padding": ("no_terminator", {"finish": without_stops("labels", -100)}),
    "shifted": ("shifted", {"finish": lambda e: e | {"labels": [*e["labels"][1:], -100]}}),
    "short": ("other_length", {"finish": lambda e: e | {"labels": e["labels"][:-1]}}),
    "flags": ("other_labels", {"finish": lambda e: e | {"labels": [int(n > 0) for n in e["labels"]]}}),
    "padding": ("padding_trained", {"finish": padded("right", label=2)}),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named(base, name):
    damage, fault = FAULTS[name]
    assert found(check(base, collator(base, **fault), cases=CASES)) == [("labels", damage, "error")]


def test_a_span_that_is_moved_is_one_finding_and_shows_what_is_trained():
    base = instruct()
    moved = collator(base, lambda spans: [(a - 1, b - 1) for a, b in spans])
    [finding] = check(base, moved, cases=CASES).findings
    assert finding.message == "The labels of an answer start and end one token too early."
    side = finding.evidence.actual
    assert "".join(side.tokens[place] for place in side.trained) == "] A1"


def test_a_stop_token_that_is_hidden_or_cut_off_is_named(base):
    def cut(example):
        end = len(example["input_ids"]) - example["input_ids"][::-1].index(2) - 1
        return {key: value[:end] for key, value in example.items()}

    hiding = collator(base, finish=without_stops("attention_mask", 0))
    assert ("attention", "hidden", "error") in found(check(base, hiding, cases=CASES[:1]))
    assert ("labels", "cut_off", "error") in found(check(base, collator(base, finish=cut), cases=CASES))


@pytest.mark.parametrize(
    ("declared", "kept", "expected"),
    [
        ("all", slice(None), []),
        ("last", slice(-1, None), []),
        (None, slice(-1, None), [("labels", "last_only", "warning")]),
        ("all", slice(-1, None), [("labels", "too_narrow", "error")]),
        ("last", slice(None), [("labels", "too_wide", "error")]),
        (None, slice(1), [("labels", "too_narrow", "error")]),
    ],
)
def test_the_family_says_which_answers_are_trained(base, declared, kept, expected):
    assert found(check(base, collator(base, lambda spans: spans[kept]), declared, cases=CASES)) == expected


def test_a_collator_is_asked_only_for_transcripts_and_an_adapter_that_also_serves_for_all():
    base = MODELS["chatml"]()
    cases = [conversation("user"), conversation("user assistant", "prefill"), *CASES]
    result = check(base, collator(base), cases=cases)
    assert (found(result), result.properties["adapter_equals_reference"].checked) == ([], len(CASES))

    def serving(request):
        ids = base.reference.direct_ids(Case.from_dict(request | {"continue_final_message": False}))
        return collator(base)(request) if Case.from_dict(request).is_transcript else {"input_ids": ids}

    assert [f.features for f in check(base, serving, cases=cases).findings] == [["answer", "prefill"]]
