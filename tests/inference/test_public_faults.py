"""Faults of public templates are found with no case given, and deliberate behaviour is no error."""

from functools import cache
from importlib.metadata import version

import pytest

from chatfuzz.data.build import conversation
from chatfuzz.engine.run import run
from chatfuzz.engine.target import open_target
from tests.corpus import template_path

QWEN3 = "Qwen-Qwen3-0.6B@a55ee1"
QWEN25 = "Qwen-Qwen2.5-7B-Instruct"
GPT_OSS = "openai-gpt-oss-120b"
R1 = "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"
MISTRAL = "mistralai-Mistral-7B-Instruct-v0.3"
LLAMA = "meta-llama-Llama-3.1-8B-Instruct"
GEMMA = "google-gemma-4-26B-A4B-it"
PHI = "microsoft-Phi-3-mini-4k-instruct"


@cache
def checked(name):
    return run(open_target(str(template_path(name))), coverage=False)


def kinds(name):
    return {
        (f.property, f.field, f.damage, f.features[-1] if f.features else "") for f in checked(name).findings
    }


# It shows calls only beside null content. transformers 5 drops the null, and so every call is lost.
R1_LOSES = "text_beside_call" if version("transformers").startswith("4.") else "calls"
SHAPES = "equal_shapes_render_alike"
FAULTS = [
    ("Qwen3.5-4B", "Qwen-Qwen3.6-35B-A3B", ("arguments_read_back", "argument", "python_repr", "boolean")),
    (GPT_OSS, "unsloth-gpt-oss-20b", (SHAPES, "argument", "escaped_twice", "string_arguments")),
    ("RekaAI-reka-edge-2603", QWEN25, ("schema_text_intact", "schema", "ascii_escaped", "non_ascii")),
    (f"{R1}@56a144", R1, ("calls_kept", "call", "lost", R1_LOSES)),
    (GPT_OSS, QWEN25, (SHAPES, "tool_calls", "crashed", "empty_calls")),
    (GPT_OSS, QWEN3, ("messages_kept", "system", "lost", "late_system")),
    (GPT_OSS, QWEN3, ("calls_kept", "call", "lost", "parallel")),
    ("zai-org-GLM-4.5-Air", "Qwen3.5-4B", (SHAPES, "content", "null_printed", "null_content")),
    ("google-gemma-4-31B-it", GEMMA, ("text_leaves_frame_alone", "prompt", "reframed", "schema_word")),
    (
        QWEN3,
        "Qwen-Qwen3-4B-Instruct-2507",
        ("reasoning_prefill_stays_open", "reasoning", "opened_twice", "switch"),
    ),
    ("ibm-granite-granite-7b-instruct", PHI, ("answer_is_opened", "assistant", "start_missing", "")),
    (
        "NousResearch-Meta-Llama-3.1-8B-Instruct",
        "NousResearch-Meta-Llama-3-8B-Instruct",
        ("transcript_is_closed", "assistant", "start_unasked", "flag_off"),
    ),
    (MISTRAL, "mistralai-Mistral-Small-24B-Instruct-2501", ("messages_kept", "system", "lost", "system")),
    (MISTRAL, QWEN25, ("text_leaves_frame_alone", "prompt", "reframed", "repeated")),
    (QWEN3, "Qwen-Qwen3-VL-8B-Instruct", (SHAPES, "parts", "lost", "parts")),
]


@pytest.mark.parametrize(("faulty", "sound", "kind"), FAULTS)
def test_a_fault_is_found_unaided(faulty, sound, kind):
    assert kind in kinds(faulty)
    assert kind not in kinds(sound)


def test_the_matrix_continues_a_thought_also_where_the_template_does_not_parse_one():
    result = run(open_target(str(template_path("moonshotai-Kimi-K2.5"))), examples=0)
    assert result.properties["reasoning_prefill_stays_open"].checked


def inline(outline, text, **options):
    case = conversation(outline, **options)
    case.messages[1]["content"] = text
    return case


def padded(outline):
    case = conversation(outline)
    return case.replace(messages=[{**m, "content": f" {m['content']}\n"} for m in case.messages])


def switched(outline, text):
    case = conversation(outline)
    case.messages[0]["content"] = text
    return case


# Each with something that the prompt must have, and something that it must not, to show the behaviour.
DELIBERATE = {
    "earlier reasoning dropped": (QWEN3, conversation("user think+assistant user"), "A1", "T1"),
    "inline reasoning dropped": (R1, inline("user assistant user", "<think>T1</think>A1"), "A1", "T1"),
    "empty block": (
        QWEN3,
        conversation("user", chat_template_kwargs={"enable_thinking": False}),
        "</think>",
        "T1",
    ),
    "content trimmed": (LLAMA, padded("system user assistant user"), "\nU1<", " U1"),
    "system moved": (MISTRAL, conversation("system user assistant user"), "S1\n\nU2", "S1\n\nU1"),
    "flag without effect": (MISTRAL, conversation("user", "closed"), "U1[/INST]", "assistant"),
    "no header after a result": (GEMMA, conversation("tools user call result"), "R1", "|><|turn>model"),
    "none here either": (R1, conversation("user call result"), "R1", "end｜><｜Assistant｜>"),
    "another last terminator": (
        GPT_OSS,
        conversation("user assistant user assistant"),
        "A2<|return|>",
        "A2<|end|>",
    ),
    "EOS with the flag off": (PHI, conversation("user assistant"), "<|end|>\n<|chatfuzz_eos|>", "T1"),
    "terminator that is not EOS": (GEMMA, conversation("user assistant"), "A1<turn|>", "chatfuzz_eos"),
    "default system prompt": (QWEN25, conversation("user"), "<|im_start|>system", "S1"),
    "date": (GPT_OSS, conversation("user"), "2025-03-14", "S1"),
    "switch consumed": (
        "HuggingFaceTB-SmolLM3-3B@3e0e27",
        switched("tools system user", "S1 /no_think"),
        "S1\n",
        "S1 /no",
    ),
}


@pytest.mark.parametrize("behaviour", DELIBERATE)
def test_deliberate_behaviour_is_no_error(behaviour):
    name, case, present, absent = DELIBERATE[behaviour]
    target = open_target(str(template_path(name)))
    prompt = target.subject.render(case).text
    assert present in prompt
    assert absent not in prompt
    result = run(target, cases=[case])
    assert result.properties["messages_kept"].checked == 1
    assert [f.message for f in result.findings if f.severity == "error"] == []


@pytest.mark.parametrize(
    ("name", "capability", "value"),
    [
        (LLAMA, "parallel calls", "refused"),
        (MISTRAL, "call ids", "nine alphanumeric"),
        (MISTRAL, "consecutive user", "refused"),
        (PHI, "tools", "no"),
        (PHI, "reasoning", "no"),
    ],
)
def test_a_refusal_or_a_missing_feature_is_a_capability(name, capability, value):
    result = checked(name)
    assert result.capabilities[capability] == value
    assert "template_renders" not in {f.property for f in result.findings if f.severity == "error"}


@pytest.mark.parametrize(
    "name",
    [
        "alpindale-Llama-Guard-3-1B",
        "Qwen-Qwen3Guard-Gen-4B",
        "ibm-granite-granite-guardian-3.1-2b",
        "kakaocorp-kanana-safeguard-8b",
        "Qwen-Qwen3-Reranker-0.6B",
        "microsoft-DialoGPT-medium",
    ],
)
def test_what_is_no_chat_template_is_told_so_once(name):
    result = checked(name)
    assert [(f.damage, f.severity) for f in result.findings] == [("not_chat", "warning")]
    assert result.properties["messages_kept"].not_run == "this is not a chat template"


CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.mark.parametrize(
    ("old", "new", "damage"),
    [
        ("in messages", "in messages if m.role != 'system'", "lost"),
        ("in messages", "in messages if m.role != 'assistant'", "lost"),
        ("in messages", "in messages[-2:]", "lost"),
        ("in messages", "in messages[::-1]", "reordered"),
        ("m.content", "m.content | replace('ә', 'а')", "altered"),
        ("m.content", "m.content | replace('  ', ' ')", "altered"),
        ("if add_generation_prompt", "if false", "start_missing"),
        ("if add_generation_prompt", "if true", "start_unasked"),
        ("<|im_end|>", "{{ '<|im_end|>' if m.role != 'system' }}", "unclosed"),
        ("<|im_end|>", "{{ '<|im_end|>' if m.role != 'user' }}", "unclosed"),
        ("<|im_end|>", "{{ '<|im_end|>' if m.role != 'assistant' }}", "unclosed"),
        ("<|im_end|>", "<|im_end|><|im_end|>", "closed_twice"),
        ("m.role", "'user'", "start_missing"),
    ],
)
def test_a_defect_is_never_learnt_as_a_policy(tmp_path, old, new, damage):
    path = tmp_path / "chat.jinja"
    path.write_text(CHATML.replace(old, new), encoding="utf-8")
    findings = run(open_target(str(path)), examples=100).findings
    assert damage in {f.damage for f in findings if f.severity == "error"}


def test_a_large_number_in_a_sound_template_makes_no_case_too_large(tmp_path):
    path = tmp_path / "chat.jinja"
    path.write_text("{% set limits = [250, 65536, 131072] %}" + CHATML, encoding="utf-8")
    assert [f.message for f in run(open_target(str(path))).findings if f.severity == "error"] == []
