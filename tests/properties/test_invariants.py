"""Faults that need no contract, each with a request that shows it and a sound twin that passes it."""

from typing import NamedTuple

import pytest

from chatfuzz.data.build import call, conversation, message, tool
from chatfuzz.data.case import Case
from chatfuzz.engine.judge import violations
from chatfuzz.engine.run import run
from chatfuzz.engine.target import target_of
from chatfuzz.loading.bundle import Bundle
from chatfuzz.strategies.transitions import with_content
from tests.properties import sound
from tests.properties.sound import ANSWER, ARGUMENTS, FLAG, HEADER, RESULT, SCHEMA, SYSTEM, THOUGHT, USER
from tests.variants import CHANNELS, CHATML, INST, Variant, hunt, named


class Pair(NamedTuple):
    kind: str
    """The property, the field and the damage."""
    case: Case
    sound: Variant
    old: str
    new: str

    @property
    def faulty(self):
        return self.sound.edit(self.old, self.new)

    def matches(self, finding):
        return f"{finding.property} {finding.field} {finding.damage}" == self.kind


def calling(**arguments):
    return Case(
        [message("user", "U1"), message("assistant", "", tool_calls=[call("f1", arguments, "call00001")])]
    ).in_mode("closed")


def answering(text, outline="user assistant", mode=None):
    return with_content(conversation(outline, mode), 1, text)


CALL, ROUND = conversation("user call"), conversation("user call result")
TOOLS, EXCHANGE = conversation("tools user"), conversation("user assistant")
CALL_END = r"'}\n</tool_call>'"
TERMINATOR = "{{- '<|im_end|>' -}}\n        {%- endgeneration -%}"
PAIR = "value | tojson + ("
ESCAPES = r"""value | replace('\\', '\\\\') | replace('\n', '\\n') | replace('\r', '\\r')"""
APOSTROPHES = r""" | replace("'", "\\'")"""
SINGLE_QUOTES = sound.PYTHON_CALLS.edit(
    PAIR, f"""("'" + {ESCAPES}{APOSTROPHES} + "'" if value is string else value | tojson) + ("""
)
WRAPPED = CHATML.edit(RESULT, r"{{- '<tool_response>' + content + '</tool_response><|im_end|>\n' -}}")
LISTED = CHATML.edit(SCHEMA, r"'\n<tools>' + tool | tojson + '</tools>'")
EOS_TOO = CHATML.file("tokenizer_config.json", {"eos_token": "<|endoftext|>"}).edit(
    TERMINATOR, TERMINATOR.replace("'<|im_end|>'", "'<|im_end|>' + eos_token")
)
NO_HEADER = "{%- if add_generation_prompt and messages[-1].role != 'assistant' -%}"
BLOCKS, MASK = "tool_blocks_open_and_close", "loss_mask_covers_answers mask"
OPENS_THOUGHT = (
    CHATML.edit(THOUGHT, r"thought + '\n</think>\n\n'")
    .edit(
        "{%- generation -%}",
        r"{{- '<think>\n' if thought and loop.index0 > state.last_user -}}{%- generation -%}",
    )
    .edit(
        "{%- if enable_thinking is false -%}",
        r"{%- if enable_thinking is not false -%}{{- '<think>\n' -}}{%- else -%}",
    )
)

PAIRS = {
    "call's closer dropped": Pair(f"{BLOCKS} call unclosed", CALL, CHATML, CALL_END, "'}'"),
    "call's closer doubled": Pair(
        f"{BLOCKS} call closed_twice", CALL, CHATML, CALL_END, CALL_END + " + '</tool_call>'"
    ),
    "call's brace doubled": Pair(f"{BLOCKS} call closed_twice", CALL, CHATML, CALL_END, "'}' + " + CALL_END),
    "call's opener dropped": Pair(f"{BLOCKS} call unopened", CALL, CHATML, "'<tool_call>\\n{", "'{"),
    "call's bracket dropped": Pair(f"{BLOCKS} call unclosed", CALL, sound.PYTHON_CALLS, "')'", "''"),
    "argument's element left open": Pair(f"{BLOCKS} call unclosed", CALL, CHANNELS, "'</arg>\\n'", "'\\n'"),
    "result's closer dropped": Pair(f"{BLOCKS} result unclosed", ROUND, WRAPPED, "</tool_response>", ""),
    "result's closer doubled": Pair(
        f"{BLOCKS} result closed_twice", ROUND, WRAPPED, "</tool_response>", "</tool_response>" * 2
    ),
    "schema's closer dropped": Pair(f"{BLOCKS} schema unclosed", TOOLS, LISTED, "'</tools>'", "''"),
    "call's marker doubled": Pair("markers_stand_once marker doubled", CALL, INST, "[CALL]", "[CALL][CALL]"),
    "system not closed, beside an EOS after answers": Pair(
        "turns_open_and_close system unclosed",
        conversation("system user"),
        EOS_TOO,
        SYSTEM,
        SYSTEM.replace("<|im_end|>", ""),
    ),
    "transcript ended twice": Pair(
        "turns_open_and_close assistant closed_twice",
        EXCHANGE,
        CHATML,
        FLAG,
        "{{- eos_token if not add_generation_prompt -}}" + FLAG,
    ),
    "no header after an answer": Pair(
        "answer_is_opened assistant start_missing",
        conversation("user assistant", "answer"),
        CHATML,
        FLAG,
        NO_HEADER,
    ),
    "EOS after a result": Pair(
        "answer_is_opened assistant start_missing", ROUND, INST, "'[/RESULT]'", "'[/RESULT]' + eos_token"
    ),
    "no terminator at all": Pair(
        "transcript_stops assistant endless", EXCHANGE, INST, "{{- eos_token -}}", "{{- ' ' -}}"
    ),
    "letter after a number": Pair(
        "arguments_read_back argument overrun",
        calling(days=3),
        sound.PYTHON_CALLS,
        PAIR,
        "value | tojson + 'r' + (",
    ),
    "letter after an element's value": Pair(
        "arguments_read_back argument overrun", calling(city="Oslo"), CHANNELS, "'</arg>", "'r</arg>"
    ),
    "apostrophe between single quotes": Pair(
        "calls_kept argument unescaped", calling(q="it's"), SINGLE_QUOTES, APOSTROPHES, ""
    ),
    "element's value encoded twice": Pair(
        "arguments_read_back argument escaped_twice",
        calling(days=[3]),
        CHANNELS,
        "value | tojson",
        "value | tojson | tojson",
    ),
    "schema as a Python repr": Pair(
        "schemas_are_encoded_once schema python_repr", TOOLS, CHATML, "tool | tojson", "tool | string"
    ),
    "schema encoded twice": Pair(
        "schemas_are_encoded_once schema escaped_twice",
        TOOLS,
        CHATML,
        "tool | tojson",
        "tool | tojson | tojson",
    ),
    "prefill rewritten": Pair(
        "prefill_stays_open assistant rejected",
        answering("<think>\nT1\n</think>\nA1", mode="prefill"),
        CHATML,
        "state.last_user else content",
        "state.last_user else content.replace('</think>\\n', '</think>')",
    ),
    "text between two blocks": Pair(
        "messages_kept assistant lost",
        answering("<think>T1</think>A1<think>T2</think>A2", "user assistant user"),
        CHATML,
        "answer.lstrip(",
        "answer.split('</think>')[-1].lstrip(",
    ),
    "tool instructions for all": Pair(
        "no_tool_prompt_without_tools tool unasked",
        conversation("user"),
        CHATML.edit(
            "{%- if documents -%}", "{{- 'Call a function when in doubt.' if tools -}}{%- if documents -%}"
        ),
        "doubt.' if tools",
        "doubt.'",
    ),
    "document instructions for all": Pair(
        "no_document_prompt_without_documents document unasked",
        conversation("user"),
        CHATML.edit("for document in documents", "for document in documents or []"),
        "{%- if documents -%}",
        "{%- if documents is defined -%}",
    ),
    "call rewritten once its result follows": Pair(
        "prompt_is_a_prefix prefix history",
        ROUND,
        CHATML,
        "'\\n' if content or not loop.first",
        "'\\n' if content or not loop.first or messages[-1] == message",
    ),
    "line break escaped": Pair(
        "source_stays_out prompt escaped", EXCHANGE, CHATML, USER, USER.replace("\\", "\\\\")
    ),
    "variable in a string": Pair(
        "source_stays_out prompt syntax", EXCHANGE, INST, "{{- bos_token -}}", "{{- '{{ bos_token }}' -}}"
    ),
    "None printed": Pair(
        "source_stays_out prompt null_printed", EXCHANGE, INST, "{{- bos_token -}}", "{{- none -}}"
    ),
    "indent printed": Pair(
        "source_stays_out prompt indented",
        conversation("user"),
        CHATML,
        FLAG + "\n    {{-",
        "{%- if add_generation_prompt %}\n    {{",
    ),
    "header without its line break": Pair(
        "line_breaks_agree assistant spacing", conversation("user"), CHATML, HEADER, HEADER.replace("\\n", "")
    ),
    "result without a line break after it": Pair(
        "line_breaks_agree marker spacing", ROUND, CHATML, RESULT, RESULT.replace("\\n", "")
    ),
    "header's line break trained": Pair(
        f"{MASK} too_wide",
        EXCHANGE,
        CHATML,
        "\\n' -}}\n        {%- generation -%}",
        "' -}}{%- generation -%}{{- '\\n' -}}",
    ),
    "supplied reasoning marker trained": Pair(
        f"{MASK} too_wide",
        conversation("user think+assistant"),
        OPENS_THOUGHT,
        "{{- '<think>\\n' if thought and loop.index0 > state.last_user -}}{%- generation -%}",
        "{%- generation -%}{{- '<think>\\n' if thought and loop.index0 > state.last_user -}}",
    ),
    "call's closer not trained": Pair(
        f"{MASK} too_narrow",
        CALL,
        CHATML.edit(CALL_END, "'}'").edit(
            TERMINATOR, "{{- '</tool_call>' * (message.tool_calls or []) | length -}}" + TERMINATOR
        ),
        "{{- '</tool_call>' * (message.tool_calls or []) | length -}}",
        "{%- endgeneration -%}{{- '</tool_call>' * (message.tool_calls or []) | length -}}{%- generation -%}",
    ),
    "a call's quotes escaped": Pair(
        "frame_is_well_formed frame html_escaped",
        calling(city="Oslo"),
        CHATML,
        "call.function.name | tojson",
        "call.function.name | tojson | safe",
    ),
    "a comma before the first argument": Pair(
        "frame_is_well_formed frame malformed",
        calling(city="Oslo"),
        CHATML,
        ARGUMENTS,
        ARGUMENTS + " | replace('{', '{,')",
    ),
    "system text bare": Pair(
        "system_has_a_turn system unopened",
        conversation("system user"),
        CHATML,
        SYSTEM,
        "content",
    ),
    "results counted as turns": Pair(
        "conversation_can_go_on request refused",
        conversation("tools user call+call result result assistant"),
        CHATML,
        ANSWER,
        "{{- raise_exception('Turns must alternate.') if loop.index0 > 3 and loop.index0 is even "
        "and loop.previtem.role == 'tool' -}}" + ANSWER,
    ),
    "prompt for the next answer trained": Pair(
        f"{MASK} too_wide",
        conversation("user"),
        CHATML,
        HEADER,
        "{%- generation -%}" + HEADER.replace("}}", "}}{%- endgeneration -%}"),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_found_in_the_given_case_and_not_in_the_sound_twin(name):
    pair = PAIRS[name]
    faulty, control = (run(v.target(inferred=True), cases=[pair.case]) for v in (pair.faulty, pair.sound))
    assert any(map(pair.matches, faulty.findings))
    assert not any(map(pair.matches, control.findings))
    assert control.properties[pair.kind.split()[0]].checked


@pytest.mark.parametrize("name", PAIRS)
def test_found_unaided(name):
    pair = PAIRS[name]
    assert hunt(pair.faulty.target(inferred=True), pair.matches, properties=named(pair.kind.split()[0]))


def found(variant, prop, case):
    rendering = variant.target(inferred=True).subject.render(case)
    return [
        (violation.field, violation.damage, violation.at) for violation in violations(*named(prop), rendering)
    ]


def test_a_lost_argument_hides_no_other_that_reads_back_wrong():
    variant = CHANNELS.edit("| items -%}", "| items if value != 'x' and value is not none -%}").edit(
        "value | tojson", "value | string"
    )
    case = calling(gone=None, flag=True)
    assert found(variant, "calls_kept", case) == [("argument", "lost", 1)]
    assert found(variant, "arguments_read_back", case) == [("argument", "python_repr", 1)]


def test_each_value_that_reads_back_wrong_is_reported():
    variant = sound.KEY_VALUES.edit("value | tojson", "(1 if value is number else value) | tojson")
    assert [damage for _, damage, _ in found(variant, "arguments_read_back", calling(a=2, b=1.5))] == [
        "altered",
        "retyped",
    ]


def test_a_blank_message_excuses_only_the_markers_beside_it():
    variant = CHATML.edit(USER, USER + " + ('<|im_end|>' if loop.first else '')")
    case = conversation("user assistant user assistant: user")
    assert found(variant, "turns_open_and_close", case) == [("user", "closed_twice", 0)]


def test_a_reframed_prompt_hides_no_damage_further_on():
    variant = CHATML.edit(SCHEMA, SCHEMA + " + ('!' if tool.function.name == 'loud' else '')").edit(
        ARGUMENTS, "else arguments | tojson(ensure_ascii=True)"
    )
    case = calling(city="қала").replace(tools=[tool("loud", "D1", {})])
    assert found(variant, "text_leaves_frame_alone", case) == [("prompt", "reframed", None)]
    assert found(variant, "calls_kept", case) == [("argument", "ascii_escaped", 1)]


def test_every_message_out_of_order_is_reported():
    variant = CHATML.edit(sound.LOOP, sound.LOOP.replace("in messages", "in messages[::-1]"))
    assert len(found(variant, "messages_in_order", conversation("user assistant user"))) == 2


def test_each_prefix_of_a_given_case_is_judged():
    variant = CHATML.edit(ANSWER, "{{- ' ' if loop.index == 2 and messages | length == 3 -}}" + ANSWER)
    case = conversation("user assistant user assistant user assistant")
    assert ("prefix", "history", None) in found(variant, "prompt_is_a_prefix", case.coming_from("file"))


def test_a_name_in_place_of_the_role_is_no_fault_of_the_turns():
    template = (
        "{% for m in messages %}<|im_{{ m.role }}|>{{ m.name or m.role }}<|im_middle|>{{ m.content }}"
        "<|im_end|>{% endfor %}{% if add_generation_prompt %}"
        "<|im_assistant|>assistant<|im_middle|>{% endif %}"
    )
    case = conversation("system user assistant user")
    case = case.replace(messages=[message | {"name": "Aigerim"} for message in case.messages])
    assert (
        run(
            target_of(Bundle("own", {"default": template})),
            cases=[case],
            properties=named("turns_open_and_close"),
        ).findings
        == []
    )


@pytest.mark.parametrize(("holder", "dropped"), [("m", True), ("part", False)])
def test_a_placeholder_that_no_part_reaches_is_found(holder, dropped):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for part in m.content %}{{ '<|AUDIO|>' if " + holder + ".type == 'audio' else part.text }}"
        "{% endfor %}{% endif %}<|end|>{% endfor %}{{ '<|assistant|>' if add_generation_prompt }}"
    )
    target = target_of(Bundle("own", {"default": template}))
    result = run(target, examples=0, properties=named("placeholders_match_configs"))
    assert [finding.field for finding in result.failing()] == ["audio"] * dropped
