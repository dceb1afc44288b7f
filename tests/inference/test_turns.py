"""Turn markers are read from what stands between the texts of a conversation."""

import pytest

from chatfuzz.engine.target import target_of
from tests.variants import bundle_of


def inferred(turn, header="", end=""):
    asking = f"{{% if add_generation_prompt %}}{header}{{% endif %}}"
    template = f"{{% for m in messages %}}{turn}{{% endfor %}}{asking}{end}"
    return target_of(bundle_of("chatml").with_template(template)).subject.contract


def by_role(**texts):
    return "".join(f"{{% if m.role == '{role}' %}}{text}{{% endif %}}" for role, text in texts.items())


TEXT = "{{ m.content }}"
SHARED = f"<|go|>{{{{ m.role }}}}:{TEXT}"
ASKED = "<|go|>assistant:"
FORMATS = {
    "one closer for all": (
        inferred(f"{SHARED}<|stop|> ", ASKED),
        {role: (f"<|go|>{role}:", "<|stop|> ") for role in ("system", "user", "assistant")},
    ),
    "no closer": (
        inferred(SHARED, ASKED),
        {"user": ("<|go|>user:", ""), "assistant": (ASKED, "")},
    ),
    "a header after whatever came last": (
        inferred(f"{SHARED}<|stop|>", end=ASKED),
        {"user": ("<|go|>user:", "<|stop|>"), "assistant": (ASKED, "<|stop|>")},
    ),
    "a last answer that ends otherwise": (
        inferred(SHARED + "{{ '<|done|>' if loop.last and m.role == 'assistant' else '<|stop|>' }}", ASKED),
        {"user": ("<|go|>user:", "<|stop|>"), "assistant": (ASKED, "<|stop|>")},
    ),
    "brackets around the user": (
        inferred(by_role(system=f"[SYS]{TEXT}[/SYS]", user=f"[ASK]{TEXT}[/ASK]", assistant=f"{TEXT}</s>")),
        {"system": ("[SYS]", "[/SYS]"), "user": ("[ASK]", "[/ASK]"), "assistant": ("", "</s>")},
    ),
    "words": (
        inferred(
            by_role(system=f"## Rules:{TEXT} ", user=f"## Q:{TEXT} ", assistant=f"## A:{TEXT} "), "## A:"
        ),
        {"system": ("## Rules:", ""), "user": ("## Q:", ""), "assistant": ("## A:", "")},
    ),
    "a system turn that lacks the closer of the others": (
        inferred(SHARED + "{{ '<|stop|>' if m.role != 'system' }}", ASKED),
        {"system": ("<|go|>system:", "<|stop|>")},
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_markers(name):
    contract, wanted = FORMATS[name]
    assert {role: (turn.open, turn.close) for role, turn in contract.turns if role in wanted} == wanted


def test_the_other_ending_of_a_last_answer_is_kept():
    assert FORMATS["a last answer that ends otherwise"][0].turns.assistant.other_closes == ["<|done|>"]


def test_only_a_format_without_a_header_may_ignore_the_flag():
    ignoring = [name for name, (contract, _) in FORMATS.items() if contract.generation.flag == "no_effect"]
    assert ignoring == ["brackets around the user"]
