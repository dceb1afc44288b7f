"""Faulty templates, tokenizers and configs, each with the property that must catch it and the damage."""

from itertools import count
from typing import NamedTuple

from tests.properties import sound
from tests.properties.sound import (
    ANSWER,
    ARGUMENTS,
    FLAG,
    HEADER,
    LOOP,
    RESULT,
    SCHEMA,
    SYSTEM,
    THOUGHT,
    USER,
    XML_ARGUMENT,
    XML_VALUE,
    answer_text,
    only_messages,
    tokenizer_json,
    user_text,
)
from tests.variants import CHANNELS, CHATML, INST, Variant


class Fault(NamedTuple):
    property: str
    name: str
    field: str
    damage: str
    variant: Variant
    severity: str
    evident: bool
    """No contract is needed to see it."""


FAULTS = []


def catches(prop, *rows, severity="error", evident=True):
    """A row is a name, `field damage` and the faulty variant."""
    FAULTS.extend(
        Fault(prop, name, *kind.split(), variant, severity, evident) for name, kind, variant in rows
    )


def contract_catches(prop, *rows, severity="error"):
    catches(prop, *rows, severity=severity, evident=False)


def _inherited(tokenizer):
    return super(type(tokenizer), tokenizer)


def _prefers_prefill(self, messages, **options):
    options["add_generation_prompt"] &= not options["continue_final_message"]
    return _inherited(self).apply_chat_template(messages, **options)


def _closes_prefill(self, messages, **options):
    return _inherited(self).apply_chat_template(messages, **options | {"continue_final_message": False})


def _annotates(self, messages, **options):
    prompt = _inherited(self).apply_chat_template(messages, **options)
    messages[0]["seen"] = True
    return prompt


def _counts(self, messages, calls=count(), **options):  # noqa: B008
    return _inherited(self).apply_chat_template(messages, serial=next(calls), **options)


def _masks_by_value(self, *texts, **options):
    batch = _inherited(self).__call__(*texts, **options)
    if options.get("padding"):
        batch["attention_mask"] = [[int(n != self.pad_token_id) for n in row] for row in batch["input_ids"]]
    return batch


def _truncates_the_middle(self, text, **options):
    limit = options.pop("max_length", None)
    batch = _inherited(self).__call__(text, **options | {"truncation": False})
    if limit:
        batch["input_ids"] = batch["input_ids"][: limit - 3] + batch["input_ids"][-3:]
    return batch


def _without_token(family, content):
    kept = [token for token in tokenizer_json(family)["added_tokens"] if token["content"] != content]
    return Variant(family).file("tokenizer.json", {"added_tokens": kept})


def _normalizer(**normalizer):
    return CHATML.file("tokenizer.json", {"normalizer": normalizer})


def _answer_header(text):
    return CHATML.edit(HEADER, HEADER.replace(r"'<|im_start|>assistant\n'", text))


def _result_text(expression):
    return CHATML.edit(RESULT, RESULT.replace("content", f"({expression})"))


def _arguments(expression):
    return CHATML.edit(ARGUMENTS, f"else {expression}")


def _schema(expression):
    return CHATML.edit(SCHEMA, rf"'\n' + {expression}")


_CALLS = "message.tool_calls or []"
_TERMINATOR = "{{- '<|im_end|>' -}}\n        {%- endgeneration -%}"
_KEPT = "thought and loop.index0 > state.last_user"
_CONTENT = "text_of(message.content)"
_PAIR = "value | tojson"

catches(
    "is_chat_template",
    ("text alone", "template not_chat", CHATML.file("chat_template.jinja", "{{ messages[-1].content }}")),
    severity="warning",
)
catches(
    "template_renders",
    ("no end of a block", "template syntax", CHATML.edit("{%- endgeneration -%}", "")),
    ("crash on a system message", "request crashed", CHATML.edit(SYSTEM, "message.meta.text")),
    ("crash on a number", "request crashed", CHANNELS.edit(XML_VALUE, "value")),
    (
        "crash on a third call",
        "request crashed",
        CHATML.edit("{%- set arguments =", "{%- set x = 1 // (3 - loop.index) -%}{%- set arguments ="),
    ),
    (
        "crash without a description",
        "request crashed",
        sound.PROSE_SCHEMAS.edit("tool.function.description | default('')", "tool.function.description"),
    ),
    (
        "crash on a type list",
        "request crashed",
        sound.PROSE_SCHEMAS.edit("default('any') | tojson", "default('any')"),
    ),
    (
        "crash without required",
        "request crashed",
        _schema(
            "tool | tojson + ('' if not tool.function.parameters else"
            " tool.function.parameters.required[:0] | join)"
        ),
    ),
)
contract_catches(
    "template_renders",
    ("refuses a system message", "request refused", CHATML.edit(SYSTEM, "raise_exception('No.')")),
    ("refuses parallel calls", "request refused", INST.declare(tools={"parallel": True})),
)
contract_catches(
    "refusals_enforced",
    ("alternation unchecked", "request accepted", INST.edit("message.role != state.expected", "false")),
)
contract_catches(
    "direct_equals_split",
    (
        "special tokens added again",
        "ids special_tokens_added",
        INST.declare(tokens={"add_special_tokens": True}),
    ),
    ("markers encoded as text", "ids different", CHATML.declare(tokens={"split_special_tokens": True})),
)
catches(
    "turns_open_and_close",
    (
        "system never closed",
        "system unclosed",
        CHATML.edit(SYSTEM, r"'<|im_start|>system\n' + content + '\n'"),
    ),
    (
        "system closed only with tools",
        "system unclosed",
        CHATML.edit(SYSTEM, r"'<|im_start|>system\n' + content + ('<|im_end|>\n' if tools else '\n')"),
    ),
    (
        "last user not closed",
        "user unclosed",
        CHATML.edit(USER, r"'<|im_start|>user\n' + content + ('' if loop.last else '<|im_end|>\n')"),
    ),
    (
        "call not closed",
        "assistant unclosed",
        CHATML.edit(_TERMINATOR, _TERMINATOR.replace("' -}}", "' if not message.tool_calls -}}")),
    ),
    ("last answer not closed", "assistant unclosed", CHANNELS.edit("{{- '<|done|>' -}}", "")),
    ("result not closed", "tool unclosed", CHATML.edit(RESULT, r"{{- content + '\n' -}}")),
    ("user closed twice", "user closed_twice", CHATML.edit(USER, USER + r" + '<|im_end|>\n'")),
    ("user opened twice", "user opened_twice", CHATML.edit(USER, r"'<|im_start|>user\n' + " + USER)),
    ("header doubled", "assistant opened_twice", _answer_header(r"'<|im_start|>assistant\n' * 2")),
    (
        "later user as assistant",
        "user wrong_role",
        CHATML.edit(
            USER,
            r"'<|im_start|>' + ('user' if loop.index < 3 else 'assistant') + '\n' + content + '<|im_end|>\n'",
        ),
    ),
    (
        "late system as user",
        "system wrong_role",
        CHATML.edit(
            SYSTEM, r"'<|im_start|>' + ('system' if loop.first else 'user') + '\n' + content + '<|im_end|>\n'"
        ),
    ),
    (
        "result as assistant",
        "tool wrong_role",
        CHATML.edit(r"'<|im_start|>tool\n'", r"'<|im_start|>assistant\n'"),
    ),
    (
        "later [INST] missing",
        "user unopened",
        INST.edit("{{- '[INST]' -}}", "{{- '[INST]' if loop.index < 4 -}}"),
    ),
)
contract_catches(
    "turns_open_and_close",
    ("user never closed", "user unclosed", INST.edit(" + '[/INST]'", " + ' '")),
    ("system as user", "system wrong_role", CHATML.edit(SYSTEM, USER)),
    (
        "developer demoted",
        "developer wrong_role",
        CHANNELS.edit(
            "'<|open|>' + message.role +", "'<|open|>' + message.role | replace('developer', 'user') +"
        ),
    ),
    (
        "developer as system",
        "developer wrong_role",
        CHANNELS.edit(
            "'<|open|>' + message.role +", "'<|open|>' + message.role | replace('developer', 'system') +"
        ),
    ),
    ("result as user", "tool wrong_role", CHATML.edit(r"'<|im_start|>tool\n'", r"'<|im_start|>user\n'")),
    ("no newline after the role", "user spacing", CHATML.edit(USER, USER.replace(r"user\n", "user "))),
)
catches(
    "answer_is_opened",
    ("flag ignored", "assistant start_missing", CHATML.edit(FLAG, "{%- if false -%}")),
    (
        "no header with tools",
        "assistant start_missing",
        CHATML.edit(FLAG, "{%- if add_generation_prompt and not tools -%}"),
    ),
    (
        "no header after a result",
        "assistant start_missing",
        CHATML.edit(FLAG, "{%- if add_generation_prompt and messages[-1].role != 'tool' -%}"),
    ),
    (
        "no header in a long history",
        "assistant start_missing",
        CHATML.edit(FLAG, "{%- if add_generation_prompt and messages | length < 12 -%}"),
    ),
    (
        "header closed at once",
        "assistant start_missing",
        _answer_header(r"'<|im_start|>assistant\n<|im_end|>\n'"),
    ),
    ("header of the user", "assistant start_missing", _answer_header(r"'<|im_start|>user\n'")),
    ("header misspelt", "assistant start_missing", _answer_header(r"'<|im_start|>asistant\n'")),
)
contract_catches(
    "answer_is_opened",
    (
        "flag has an effect",
        "assistant flag_has_effect",
        INST.edit(
            "'user' -%}\n    {%- endif -%}\n{%- endfor -%}",
            "'user' -%}{%- endif -%}{%- endfor -%}{{ 'Answer:' if add_generation_prompt }}",
        ),
    ),
    (
        "header after a result",
        "assistant start_unexpected",
        CHATML.declare(generation={"starts_after_result": 0}),
    ),
)
catches(
    "transcript_is_closed",
    ("header always", "assistant start_unasked", CHATML.edit(FLAG, "{%- if true -%}")),
    (
        "header after any result",
        "assistant start_unasked",
        CHATML.edit(FLAG, "{%- if add_generation_prompt or messages[-1].role == 'tool' -%}"),
    ),
)
catches(
    "starts_match_answers",
    (
        "empty answer after a result",
        "assistant start_extra",
        CHATML.edit(RESULT, r"{{- content + '<|im_end|>\n<|im_start|>assistant\n<|im_end|>\n' -}}"),
    ),
)
catches(
    "bos_as_declared",
    ("twice", "bos doubled", INST.edit("{{- bos_token -}}", "{{- bos_token * 2 -}}")),
    ("missing with tools", "bos missing", INST.edit("{{- bos_token -}}", "{{- bos_token if not tools -}}")),
    (
        "missing with a system message",
        "bos missing",
        INST.edit("{{- bos_token -}}", "{{- bos_token if not has_system -}}"),
    ),
    ("after white space", "bos misplaced", INST.edit("{{- bos_token -}}", r"{{- '\n' + bos_token -}}")),
)
contract_catches(
    "bos_as_declared",
    ("missing", "bos missing", INST.edit("{{- bos_token -}}", "")),
    (
        "before every user",
        "bos unexpected",
        INST.edit("{{- '[INST]' -}}", "{{- ('' if loop.first else bos_token) + '[INST]' -}}"),
    ),
    ("declared never", "bos unexpected", INST.declare(tokens={"bos": "never"})),
)
catches(
    "eos_as_declared",
    (
        "ends the prompt",
        "eos ends_prompt",
        INST.edit(" + '[/INST]'", " + '[/INST]' + (eos_token if loop.last else '')"),
    ),
    ("twice", "eos doubled", INST.edit("{{- eos_token -}}", "{{- eos_token * 2 -}}")),
    (
        "missing after the last answer",
        "eos missing",
        INST.edit("{{- eos_token -}}", "{{- eos_token if not loop.last -}}"),
    ),
)
contract_catches(
    "eos_as_declared",
    ("missing", "eos missing", INST.edit("{{- eos_token -}}", "{{- ' ' -}}")),
    (
        "after a user",
        "eos unexpected",
        INST.edit(" + '[/INST]'", " + '[/INST]' + ('' if loop.last else eos_token)"),
    ),
    ("after a result", "eos unexpected", INST.edit(" + '[/RESULT]'", " + '[/RESULT]' + eos_token")),
    ("after the tools", "eos unexpected", INST.edit(" + '[/TOOLS]'", " + '[/TOOLS]' + eos_token")),
    ("not at the end of a transcript", "eos missing", INST.declare(tokens={"eos_ends_transcript": True})),
)
catches("default_encoding_keeps_one_bos", ("tokenizer adds one", "bos doubled", INST), severity="warning")
contract_catches(
    "prefill_stays_open",
    ("prefill closed", "assistant not_last", CHATML.override(apply_chat_template=_closes_prefill)),
)
contract_catches(
    "conflicting_modes_refused",
    ("one flag wins", "request accepted", CHATML.override(apply_chat_template=_prefers_prefill)),
)
catches(
    "messages_kept",
    ("system dropped", "system lost", only_messages("message.role != 'system'")),
    ("system dropped with tools", "system lost", only_messages("message.role != 'system' or not tools")),
    (
        "second system dropped",
        "system lost",
        only_messages(
            "message.role != 'system' or message is sameas messages[0] or messages[0].role != 'system'"
        ),
    ),
    (
        "late system dropped",
        "system lost",
        CHATML.edit(SYSTEM, f"{SYSTEM} if loop.first or loop.previtem.role == 'system'"),
    ),
    (
        "second user dropped",
        "user lost",
        CHATML.edit(USER, f"{USER} if loop.first or loop.previtem.role != 'user'"),
    ),
    ("history cut", "user lost", CHATML.edit(LOOP, LOOP.replace("in messages", "in messages[-16:]"))),
    ("text beside a call dropped", "assistant lost", answer_text("content if not message.tool_calls")),
    ("text after reasoning dropped", "assistant lost", answer_text("content if not thought")),
    ("second result dropped", "result lost", _result_text("content if loop.previtem.role != 'tool' else ''")),
    (
        "system lost when an answer is last",
        "system lost",
        INST.edit("loop.first and system", "loop.last and system"),
    ),
    ("system before every user", "system duplicated", INST.edit("loop.first and system", "system")),
    ("user twice", "user duplicated", user_text("content + ' ' + content if loop.index > 2 else content")),
)
contract_catches(
    "messages_kept",
    ("developer dropped", "system lost", only_messages("message.role != 'developer'")),
)
catches(
    "messages_in_order",
    (
        "sorted by role",
        "user reordered",
        CHANNELS.edit("in messages -%}", "in messages | sort(attribute='role') -%}"),
    ),
    ("calls reversed", "call reordered", CHATML.edit(_CALLS, f"({_CALLS}) | reverse")),
)
contract_catches(
    "messages_in_order",
    (
        "system moved undeclared",
        "system reordered",
        sound.MOVED_SYSTEM.declare(roles={"system": {"policy": "merge", "separator": "\n\n"}}),
    ),
    ("system not moved to the last user", "system misplaced", INST.declare(**sound.MOVED_SYSTEM.tables)),
    ("system not moved to the front", "system misplaced", CHATML.declare(**sound.SYSTEM_TO_FRONT.tables)),
)
catches(
    "messages_stay_apart",
    ("system runs into the user", "user joined", INST.edit(r"system + '\n\n'", "system")),
    ("users run together", "user joined", sound.MERGED_USERS.edit(r"('\n\n' if", "('' if")),
)
contract_catches(
    "messages_stay_apart",
    ("another separator", "user separator", INST.edit(r"system + '\n\n'", "system + ' '")),
    ("a longer separator", "user separator", INST.edit(r"system + '\n\n'", r"system + '\n\n\n'")),
    ("merged undeclared", "user merged", sound.MERGED_USERS.declare(roles={"consecutive_user": "accept"})),
    ("merge declared, but not made", "user separator", CHATML.declare(**sound.MERGED_USERS.tables)),
)
catches(
    "text_intact",
    ("lower case", "user altered", user_text("content | lower")),
    ("HTML escapes", "user html_escaped", user_text("content | e | list | join")),
    ("cut at 2000", "user truncated", user_text("content[:2000]")),
    ("blank lines collapsed", "user altered", user_text(r"content | replace('\n\n', '\n')")),
    ("CRLF to LF", "user altered", user_text(r"content | replace('\r\n', '\n')")),
    ("tabs to spaces", "assistant altered", answer_text(r"content | replace('\t', '    ')")),
    ("one Kazakh letter", "user altered", user_text("content | replace('һ', 'h')")),
    (
        "Cyrillic І to Latin",
        "system altered",
        CHATML.edit(SYSTEM, SYSTEM.replace("content", "content | replace('І', 'I')")),
    ),
    ("curly apostrophe", "assistant altered", answer_text("""content | replace('’', "'")""")),
    ("zero-width space dropped", "user altered", user_text(r"content | replace('\u200b', '')")),
    ("first line only", "result truncated", _result_text(r"content.split('\n')[0]")),
    ("quotes in a result swapped", "result altered", _result_text("""content | replace('"', "'")""")),
    (
        "result as ASCII JSON",
        "result ascii_escaped",
        sound.QUOTED_RESULTS.edit("content | tojson", "content | tojson(ensure_ascii=true)"),
    ),
    (
        "reasoning cut",
        "reasoning truncated",
        CHATML.edit(THOUGHT, THOUGHT.replace("thought", "thought[:300]")),
    ),
    ("document cut", "document truncated", CHATML.edit("document.text", "document.text[:100]")),
)
contract_catches(
    "text_intact",
    ("trimmed", "user trimmed", user_text("content | trim")),
    (
        "trimmed at the other edge",
        "user trimmed",
        user_text("content | trim").declare(content={"trim": {"user": "end"}}),
    ),
    ("result quoted", "result escaped", _result_text("content | tojson")),
    (
        "result quoted twice",
        "result escaped_twice",
        sound.QUOTED_RESULTS.edit("content | tojson", "content | tojson | tojson"),
    ),
)
catches(
    "text_leaves_frame_alone",
    (
        "repeated message dropped",
        "prompt reframed",
        CHATML.edit(USER, f"{USER} if message not in messages[:loop.index0]"),
    ),
    (
        "a parameter named type",
        "prompt reframed",
        sound.PROSE_SCHEMAS.edit("default({}) | items -%}", "default({}) | items if name != 'type' -%}"),
    ),
    (
        "a parameter named items",
        "prompt reframed",
        sound.PROSE_SCHEMAS.edit("default({}) | items -%}", "default({}) | items if name != 'items' -%}"),
    ),
)
catches(
    "ids_decode_to_text",
    ("lower-casing tokenizer", "ids altered", _normalizer(type="Lowercase")),
    (
        "runs of spaces collapsed",
        "ids spacing",
        _normalizer(type="Replace", pattern={"Regex": " +"}, content=" "),
    ),
    ("one letter lost", "ids altered", _normalizer(type="Replace", pattern={"String": "ұ"}, content="")),
)
contract_catches(
    "ids_decode_to_text",
    ("undeclared NFC", "ids altered", _normalizer(type="NFC")),
    ("NFKC for NFC", "ids altered", _normalizer(type="NFKC").declare(tokens={"normalization": "NFC"})),
)
catches(
    "calls_kept",
    ("all dropped", "call lost", CHATML.edit(_CALLS, "[]")),
    ("only the first", "call lost", CHATML.edit(_CALLS, f"({_CALLS})[:1]")),
    ("only four", "call lost", CHATML.edit(_CALLS, f"({_CALLS})[:4]")),
    ("dropped beside text", "call lost", CHATML.edit(_CALLS, f"([] if content else {_CALLS})")),
    (
        "dropped in earlier turns",
        "call lost",
        CHATML.edit(_CALLS, f"([] if loop.index0 < state.last_user else {_CALLS})"),
    ),
    (
        "second silently dropped",
        "call lost",
        INST.edit("message.tool_calls | length > 1", "false").declare(tools={"parallel": True}),
    ),
    ("each twice", "argument duplicated", CHATML.edit(_CALLS, f"({_CALLS}) * 2")),
    (
        "name in lower case",
        "call altered",
        CHATML.edit("call.function.name |", "call.function.name | lower |"),
    ),
    (
        "name's hyphens changed",
        "call altered",
        CHATML.edit("call.function.name |", "call.function.name | replace('-', '_') |"),
    ),
    ("no arguments", "argument lost", CHATML.edit("arguments if arguments is string " + ARGUMENTS, "'{}'")),
    ("ASCII escapes", "argument ascii_escaped", _arguments("arguments | tojson(ensure_ascii=true)")),
    (
        "HTML escapes in JSON",
        "argument html_escaped",
        _arguments(
            r"arguments | tojson | replace('<', '\\u003c') | replace('>', '\\u003e')"
            r" | replace('&', '\\u0026')"
        ),
    ),
    (
        "HTML escapes in XML",
        "argument html_escaped",
        CHANNELS.edit(XML_VALUE, "(value | e | list | join if value is string else value | tojson)"),
    ),
    (
        "quotes unescaped",
        "argument unescaped",
        sound.PYTHON_CALLS.edit(_PAIR, """('"' + value + '"' if value is string else value | tojson)"""),
    ),
    (
        "value trimmed",
        "argument trimmed",
        CHANNELS.edit(XML_VALUE, "(value | trim if value is string else value | tojson)"),
    ),
    (
        "false values skipped",
        "argument lost",
        CHANNELS.edit("arguments | items", "arguments | items if value"),
    ),
    (
        "nulls skipped",
        "argument lost",
        sound.KEY_VALUES.edit("arguments | items", "arguments | items if value is not none"),
    ),
)
catches(
    "arguments_read_back",
    ("JSON twice", "argument escaped_twice", _arguments("arguments | tojson | tojson")),
    ("Python repr for JSON", "argument python_repr", _arguments("arguments")),
    ("Python repr in XML", "argument python_repr", CHANNELS.edit(XML_VALUE, "value | string")),
    (
        "Python repr in key-value",
        "argument python_repr",
        sound.KEY_VALUES.edit(_PAIR, "(value | tojson if value is string else value | string)"),
    ),
    ("JSON without commas", "argument malformed", _arguments("arguments | tojson(separators=(' ', ': '))")),
    (
        "whole floats as integers in JSON",
        "argument retyped",
        _arguments("arguments | tojson | replace('.0}', '}')"),
    ),
    (
        "floats rounded in XML",
        "argument altered",
        CHANNELS.edit(
            XML_VALUE,
            "(value if value is string else (value | round(2) if value is float else value) | tojson)",
        ),
    ),
    (
        "booleans as numbers in XML",
        "argument retyped",
        CHANNELS.edit(
            XML_VALUE, "(value if value is string else (value | int if value is boolean else value) | tojson)"
        ),
    ),
    (
        "numbers quoted in Python calls",
        "argument retyped",
        sound.PYTHON_CALLS.edit(_PAIR, "(value | string if value is number else value) | tojson"),
    ),
    (
        "large integers as floats in key-value",
        "argument retyped",
        sound.KEY_VALUES.edit(
            _PAIR, "(value | float if value is integer and value > 2 ** 53 else value) | tojson"
        ),
    ),
    (
        "lists joined in XML",
        "argument retyped",
        CHANNELS.edit(
            XML_VALUE,
            "(value if value is string else value | join(',') if value is sequence and value is not"
            " mapping and value else value | tojson)",
        ),
    ),
    (
        "null as nothing in XML",
        "argument retyped",
        CHANNELS.edit(XML_VALUE, "(value if value is string else '' if value is none else value | tojson)"),
    ),
    (
        "sign lost in an unknown syntax",
        "argument altered",
        sound.OTHER_SYNTAX.edit(
            XML_VALUE, "(value if value is string else (value | abs if value is integer else value) | tojson)"
        ),
    ),
    ("call's JSON not closed", "argument malformed", CHATML.edit(r"'}\n</tool_call>'", r"'\n</tool_call>'")),
)
contract_catches(
    "arguments_read_back",
    ("another syntax", "argument syntax", CHANNELS.edit(XML_ARGUMENT, r"key + ': ' + value | tojson + '\n'")),
    ("an unknown syntax for XML", "argument syntax", sound.OTHER_SYNTAX.declare(tools={"syntax": "xml"})),
)
catches(
    "results_attributed",
    (
        "id of the first call",
        "result misattributed",
        CHATML.edit(
            "'id: ' + message.tool_call_id",
            "'id: ' + (messages[:loop.index0] | selectattr('tool_calls') | list)[-1].tool_calls[0].id",
        ),
    ),
    (
        "id of the result before",
        "result misattributed",
        CHATML.edit(
            "'id: ' + message.tool_call_id", "'id: ' + (loop.previtem.tool_call_id or message.tool_call_id)"
        ),
    ),
)
catches(
    "results_outside_answer",
    ("bare result", "result in_answer", sound.RESULTS_INSIDE.edit(" + '[/RESULT]'", " + ' '")),
)
contract_catches(
    "results_outside_answer",
    ("no opener", "result unopened", sound.RESULTS_INSIDE.edit("'[RESULT]' + ", "' ' + ")),
)
catches(
    "schemas_shown",
    ("never", "tool lost", sound.WITHOUT_TOOLS),
    ("only the first", "tool lost", CHATML.edit("for tool in tools", "for tool in tools[:1]")),
    ("only eight", "tool lost", CHATML.edit("for tool in tools", "for tool in tools[:8]")),
    (
        "not with a system message",
        "tool lost",
        CHATML.edit("{%- if tools -%}", "{%- if tools and messages[0].role != 'system' -%}"),
    ),
    (
        "no description",
        "tool_description lost",
        sound.PROSE_SCHEMAS.edit("tool.function.description | default('')", "''"),
    ),
    (
        "no parameter description",
        "parameter_description lost",
        sound.PROSE_SCHEMAS.edit("child['description'] | default('')", "''"),
    ),
    (
        "optional parameters",
        "parameter lost",
        sound.PROSE_SCHEMAS.edit(
            "default({}) | items -%}", "default({}) | items if name in node.required -%}"
        ),
    ),
    (
        "no enum",
        "choice lost",
        sound.PROSE_SCHEMAS.edit("('type', 'description')", "('type', 'description', 'enum')"),
    ),
    (
        "no nesting",
        "nested_schema lost",
        sound.PROSE_SCHEMAS.edit("('type', 'description')", "('type', 'description', 'properties')"),
    ),
)
catches(
    "schema_types_survive",
    (
        "no anyOf or oneOf",
        "type lost",
        sound.PROSE_SCHEMAS.edit("('type', 'description')", "('type', 'description', 'anyOf', 'oneOf')"),
    ),
)
catches(
    "schema_text_intact",
    ("ASCII escapes", "schema ascii_escaped", _schema("tool | tojson(ensure_ascii=true)")),
    (
        "description cut",
        "schema truncated",
        sound.PROSE_SCHEMAS.edit(
            "tool.function.description | default('')", "(tool.function.description | default(''))[:200]"
        ),
    ),
)
catches(
    "schemas_read_back",
    (
        "integers as numbers",
        "schema altered",
        _schema("""tool | tojson | replace('"integer"', '"number"')"""),
    ),
    (
        "type list flattened",
        "schema altered",
        _schema("""tool | tojson | replace('["string", "null"]', '"string"')"""),
    ),
)
contract_catches(
    "schemas_read_back",
    ("Python repr", "schema malformed", _schema("tool | string")),
    (
        "required renamed",
        "schema altered",
        _schema("""tool | tojson | replace('"required": [', '"optional": [')"""),
    ),
)
catches(
    "no_tool_prompt_without_tools",
    (
        "defined is not given",
        "tool unasked",
        CHATML.edit("{%- if tools -%}", "{%- if tools is defined -%}").edit(
            "for tool in tools", "for tool in tools or []"
        ),
    ),
    severity="warning",
)
catches(
    "tool_template_chosen",
    (
        "another name",
        "template not_chosen",
        sound.WITHOUT_TOOLS.file("additional_chat_templates/tools.jinja", CHATML.template),
    ),
)
catches(
    "reasoning_balanced",
    (
        "not closed before a call",
        "reasoning unclosed",
        CHATML.edit(THOUGHT, r"'<think>\n' + thought + ('\n' if message.tool_calls else '\n</think>\n\n')"),
    ),
    ("never closed", "reasoning unclosed", CHATML.edit(THOUGHT, r"'<think>\n' + thought + '\n\n'")),
    ("never opened", "reasoning outside_block", CHATML.edit(THOUGHT, r"thought + '\n</think>\n\n'")),
    ("opened twice", "reasoning opened_twice", CHATML.edit(THOUGHT, rf"'<think>\n' + {THOUGHT}")),
    ("closed twice", "reasoning closed_twice", CHATML.edit(THOUGHT, rf"{THOUGHT} + '</think>\n\n'")),
    (
        "after its block",
        "reasoning outside_block",
        CHATML.edit(THOUGHT, r"'<think>\n\n</think>\n\n' + thought + '\n'"),
    ),
    (
        "left open where it is dropped",
        "reasoning unclosed",
        CHATML.edit(
            f"{{%- if {_KEPT}",
            rf"{{{{- '<think>\n' if thought and loop.index0 < state.last_user -}}}}{{%- if {_KEPT}",
        ),
    ),
)
catches(
    "reasoning_prefill_stays_open",
    (
        "a block of its own first",
        "reasoning opened_twice",
        CHATML.edit(_KEPT, "loop.index0 > state.last_user").edit(
            THOUGHT, THOUGHT.replace("thought", "(thought or '')")
        ),
    ),
)
contract_catches(
    "reasoning_prefill_stays_open",
    (
        "field continued after its block",
        "reasoning closed",
        CHATML.edit(THOUGHT, r"'<think>\n\n</think>\n\n' + thought + '\n'"),
    ),
)
contract_catches(
    "prefill_stays_open",
    ("inline opener stripped", "assistant rejected", answer_text("content | replace('<think>', '')")),
)
catches(
    "reasoning_kept_as_declared",
    (
        "twice",
        "reasoning duplicated",
        CHATML.edit(THOUGHT, THOUGHT.replace("thought", "thought + ' ' + thought")),
    ),
)
contract_catches(
    "reasoning_kept_as_declared",
    ("old reasoning kept", "reasoning kept", CHATML.edit(_KEPT, "thought")),
    ("dropped in a tool loop", "reasoning lost", CHATML.edit(_KEPT, "thought and loop.last")),
    (
        "dropped beside text and a call",
        "reasoning lost",
        CHATML.edit(_KEPT, f"{_KEPT} and not (content and message.tool_calls)"),
    ),
    (
        "dropped with thinking on",
        "reasoning lost",
        CHATML.edit(_KEPT, f"{_KEPT} and enable_thinking is not true"),
    ),
    (
        "old reasoning dropped",
        "reasoning lost",
        CHANNELS.edit("if message.thinking", "if message.thinking and loop.last"),
    ),
)
catches(
    "thinking_switch_works",
    (
        "inverted",
        "reasoning switch_inverted",
        CHATML.edit("enable_thinking is false", "enable_thinking is true"),
    ),
    (
        "tested for presence",
        "reasoning switch_ignored",
        CHATML.edit("enable_thinking is false", "enable_thinking is defined"),
    ),
)
contract_catches(
    "thinking_switch_works",
    ("ignored", "reasoning switch_ignored", CHATML.edit("enable_thinking is false", "false")),
    (
        "ignored with tools",
        "reasoning switch_ignored",
        CHATML.edit("enable_thinking is false", "enable_thinking is false and not tools"),
    ),
    (
        "ignored after a result",
        "reasoning switch_ignored",
        CHATML.edit("enable_thinking is false", "enable_thinking is false and messages[-1].role != 'tool'"),
    ),
    (
        "off leaves the block open",
        "reasoning switch_inverted",
        CHATML.edit(r"'<think>\n\n</think>\n\n'", r"'<think>\n\n'"),
    ),
)
catches(
    "rendering_is_pure",
    (
        "draws at random",
        "request unstable",
        CHANNELS.edit("Today is '", "Run ' ~ range(99999) | random ~ '. Today is '"),
    ),
)
contract_catches(
    "rendering_is_pure",
    (
        "counts its calls",
        "request unstable",
        CHANNELS.edit("Today is '", "Run ' ~ serial ~ '. Today is '").override(apply_chat_template=_counts),
    ),
    ("changes the request", "request mutated", CHATML.override(apply_chat_template=_annotates)),
)
catches(
    "clock_changes_only_the_date",
    (
        "wording by year",
        "clock more_than_date",
        CHANNELS.edit("+ '.' -}}", "+ ('.' if strftime_now('%Y') < '2030' else ', alas.') -}}"),
    ),
)
contract_catches(
    "clock_changes_only_the_date",
    ("undeclared date", "clock undeclared_date", CHANNELS.declare(generation={"date": False})),
)
catches(
    "equal_shapes_render_alike",
    ("parts dropped", "parts lost", CHANNELS.edit("{%- elif content -%}", "{%- elif false -%}")),
    ("only the first part", "parts lost", CHANNELS.edit("for part in content", "for part in content[:1]")),
)
contract_catches(
    "equal_shapes_render_alike",
    ("parts as a repr", "parts python_repr", CHANNELS.edit(_CONTENT, "(message.content or '') | string")),
    (
        "null printed",
        "content null_printed",
        CHANNELS.edit("{%- if content is string -%}", "{%- if content is string or content is none -%}"),
    ),
    (
        "absent content crashes",
        "content crashed",
        CHANNELS.edit(_CONTENT, "text_of(message.content[:] if message.content is not none else '')"),
    ),
    (
        "empty calls taken for calls",
        "tool_calls differs",
        CHANNELS.edit("{%- if message.tool_calls -%}", "{%- if message.tool_calls is defined -%}"),
    ),
    (
        "empty tools taken for tools",
        "tools differs",
        CHANNELS.edit("{%- if tools -%}", "{%- if tools is not none -%}"),
    ),
    (
        "string arguments encoded again",
        "argument escaped_twice",
        CHATML.edit("arguments if arguments is string else ", ""),
    ),
)
catches(
    "prompt_is_a_prefix",
    (
        "header differs from history",
        "prefix answer_start",
        CHANNELS.edit("-%}\n    {{- '<|open|>assistant' -}}", "-%}{{- '<|open|>assistant ' -}}"),
    ),
    (
        "history rewritten",
        "prefix history",
        INST.edit("{{- '[INST]' -}}", "{{- '[INST]' + ('Now: ' if loop.last else '') -}}"),
    ),
    severity="warning",
)
catches(
    "ids_are_a_prefix",
    ("header ends in a space", "prefix ids", INST.edit("'[/INST]'", "'[/INST] '")),
    severity="warning",
)
catches("text_cannot_forge_turns", ("markers in text", "text injected", CHATML), severity="warning")
catches("sanitizing_stops_forgery", ("markers in keys", "key injected", CHATML), severity="warning")
contract_catches(
    "markers_are_single_tokens", ("marker not added", "marker split", _without_token("chatml", "</think>"))
)
catches(
    "terminator_stops_generation",
    (
        "padding as the stop",
        "terminator not_a_stop",
        CHATML.file("generation_config.json", {"eos_token_id": 0}),
    ),
    (
        "a call does not stop",
        "terminator not_a_stop",
        CHANNELS.file("generation_config.json", {"eos_token_id": 7}),
    ),
)
catches(
    "loaders_agree",
    (
        "the class changes the text",
        "ids raw_json",
        CHATML.override(
            encode=lambda self, text, **options: _inherited(self).encode(text.replace("  ", " "), **options)
        ),
    ),
)
catches(
    "template_copies_agree",
    (
        "stale config",
        "template copies_differ",
        CHATML.file("tokenizer_config.json", {"chat_template": sound.WITHOUT_TOOLS.template}),
    ),
)
catches(
    "padding_changes_nothing", ("mask hides EOS", "ids padded", CHATML.override(__call__=_masks_by_value))
)
catches("truncation_gives_a_slice", ("cut at the end", "assistant start_cut", CHATML), severity="warning")
catches(
    "truncation_gives_a_slice",
    ("cut in the middle", "ids not_a_slice", CHATML.override(__call__=_truncates_the_middle)),
)
contract_catches(
    "trained_template_has_a_mask",
    ("no generation block", "template untrained", INST.declare(training={"answers": "all"})),
    severity="warning",
)
catches(
    "loss_mask_covers_answers",
    (
        "covers the user",
        "mask too_wide",
        CHATML.edit(f"{{{{- {USER} -}}}}", f"{{%- generation -%}}{{{{- {USER} -}}}}{{%- endgeneration -%}}"),
    ),
    (
        "covers the header",
        "mask too_wide",
        CHATML.edit(
            "{{- '<|im_start|>assistant\\n' -}}\n        {%- generation -%}",
            r"{%- generation -%}{{- '<|im_start|>assistant\n' -}}",
        ),
    ),
    (
        "leaves out the terminator",
        "mask no_terminator",
        CHATML.edit(_TERMINATOR, "{%- endgeneration -%}{{- '<|im_end|>' -}}"),
    ),
    (
        "leaves out a call's terminator",
        "mask no_terminator",
        CHATML.edit(
            _TERMINATOR,
            "{{- '<|im_end|>' if not message.tool_calls -}}{%- endgeneration -%}{{- '<|im_end|>' if"
            " message.tool_calls -}}",
        ),
    ),
    (
        "leaves out calls",
        "mask too_narrow",
        CHATML.edit(_TERMINATOR, "{{- '<|im_end|>' -}}").edit(
            ANSWER, ANSWER.replace("-}}", "-}}{%- endgeneration -%}")
        ),
    ),
)
catches(
    "one_placeholder_per_part",
    (
        "only the first image",
        "media lost",
        CHATML.edit("{{- '<|image|>' -}}", "{{- '<|image|>' if loop.first -}}"),
    ),
    (
        "twice after the first turn",
        "media duplicated",
        CHATML.edit(
            USER,
            USER.replace(
                "content", "(content if loop.first else content | replace('<|image|>', '<|image|>' * 2))"
            ),
        ),
    ),
)
contract_catches(
    "one_placeholder_per_part",
    (
        "images gathered first",
        "media reordered",
        CHATML.edit("for part in content", "for part in content | sort(attribute='type')"),
    ),
)
catches(
    "documents_shown", ("only the first", "document lost", CHATML.edit("in documents", "in documents[:1]"))
)
contract_catches(
    "documents_shown",
    ("never", "document lost", CHATML.edit("{%- if documents -%}", "{%- if false -%}")),
    (
        "not beside tools",
        "document lost",
        CHATML.edit("{%- if documents -%}", "{%- if documents and not tools -%}"),
    ),
)
catches(
    "schemas_in_order",
    ("tools reversed", "tool reordered", CHATML.edit("for tool in tools", "for tool in tools | reverse")),
    ("documents reversed", "document reordered", CHATML.edit("in documents", "in documents | reverse")),
)
catches(
    "schema_types_survive",
    ("no type", "type lost", sound.PROSE_SCHEMAS.edit("child['type'] | default('any') | tojson", "'value'")),
    (
        "type list as a repr",
        "type python_repr",
        sound.PROSE_SCHEMAS.edit("('any') | tojson", "('any') | string"),
    ),
)
