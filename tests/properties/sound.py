"""Other sound formats, each made from an embedded one, and the places in the templates that tests edit."""

import json

from tests.variants import CHANNELS, CHATML, INST, model_folder

SYSTEM = r"'<|im_start|>system\n' + content + '<|im_end|>\n'"
USER = r"'<|im_start|>user\n' + content + '<|im_end|>\n'"
RESULT = r"{{- content + '<|im_end|>\n' -}}"
ANSWER = "{{- content -}}\n            {%- for call"
LOOP = "{%- for message in messages -%}\n    {%- set content"
FLAG = "{%- if add_generation_prompt -%}"
HEADER = "{{- '<|im_start|>assistant\\n' -}}\n    {%- if enable_thinking"
THOUGHT = r"'<think>\n' + thought + '\n</think>\n\n'"
ARGUMENTS = "else arguments | tojson"
SCHEMA = r"'\n' + tool | tojson"
XML_VALUE = "(value if value is string else value | tojson)"
XML_ARGUMENT = f"""'<arg name="' + key + '">' + {XML_VALUE} + '</arg>\\n'"""


def user_text(expression):
    return CHATML.edit(USER, USER.replace("content", f"({expression})"))


def answer_text(expression):
    return CHATML.edit(ANSWER, ANSWER.replace("content", expression))


def only_messages(condition):
    return CHATML.edit(LOOP, LOOP.replace("in messages", f"in messages if {condition}"))


def tokenizer_json(family):
    return json.loads((model_folder(family) / "tokenizer.json").read_bytes())


PYTHON_CALLS = (
    CHANNELS.edit("""'<run function="' + call.function.name + '">\\n'""", "call.function.name + '('")
    .edit(XML_ARGUMENT, "key + '=' + value | tojson + ('' if loop.last else ', ')")
    .edit("'</run>'", "')'")
    .declare(tools={"syntax": "python"})
)
KEY_VALUES = CHANNELS.edit(XML_ARGUMENT, r"key + ': ' + value | tojson + '\n'").declare(
    tools={"syntax": "key_value"}
)
OTHER_SYNTAX = CHANNELS.edit(XML_ARGUMENT, rf"'(' + key + ' -> ' + {XML_VALUE} + ')\n'").declare(
    tools={"syntax": "unknown"}
)

_LISTING = r"""
{%- macro listing(node) -%}
    {%- for name, child in node['properties'] | default({}) | items -%}
        {{- '\n- ' + name + ' (' + child['type'] | default('any') | tojson + '): ' -}}
        {{- child['description'] | default('') -}}
        {%- for key, value in child | items if key not in ('type', 'description') -%}
            {{- '\n  ' + key + ' ' + value | tojson -}}
        {%- endfor -%}
    {%- endfor -%}
{%- endmacro -%}
{%- if tools -%}"""
PROSE_SCHEMAS = (
    CHATML.edit("\n{%- if tools -%}", _LISTING)
    .edit(
        SCHEMA,
        r"'\n## ' + tool.function.name + '\n' + tool.function.description | default('')"
        " + listing(tool.function.parameters | default({}))",
    )
    .declare(tools={"schemas": "other"})
)

_JOINED = "{%- if loop.first and system -%}"
MOVED_SYSTEM = INST.edit(
    _JOINED,
    "{%- if system and not turns[loop.index:] | selectattr('role', 'eq', 'user') | list -%}",
).declare(roles={"system": {"policy": "move", "to": "last_user"}})
MERGED_USERS = CHATML.edit(
    USER,
    r"('\n\n' if not loop.first and loop.previtem.role == 'user' else '<|im_start|>user\n') + content"
    r" + ('' if not loop.last and loop.nextitem.role == 'user' else '<|im_end|>\n')",
).declare(roles={"consecutive_user": {"policy": "merge", "separator": "\n\n"}})
SYSTEM_TO_FRONT = (
    CHATML.edit(
        "{%- set state = namespace(last_user=-1) -%}",
        "{%- set rules = ('system', 'developer') -%}"
        "{%- set messages = messages | selectattr('role', 'in', rules) | list"
        " + messages | rejectattr('role', 'in', rules) | list -%}"
        "{%- set state = namespace(last_user=-1) -%}",
    )
).declare(roles={"late_system": {"policy": "move", "to": "front"}})

TRIMMING = user_text("content | trim").declare(content={"trim": {"user": "both"}})
QUOTED_RESULTS = CHATML.edit(RESULT, RESULT.replace("content", "content | tojson")).declare(
    content={"json_quoted": ["result"]}
)
NORMALISING = CHATML.file("tokenizer.json", {"normalizer": {"type": "NFC"}}).declare(
    tokens={"normalization": "NFC"}
)
RESULTS_INSIDE = INST.edit("{{- eos_token -}}", "{{- eos_token if not message.tool_calls -}}").declare(
    tools={"results_inside_answer": True}
)

WITHOUT_TOOLS = CHATML.edit("{%- if tools -%}", "{%- if false -%}")
NAMED_TEMPLATES = WITHOUT_TOOLS.file("additional_chat_templates/tool_use.jinja", CHATML.template)
TWO_COPIES = CHATML.file("tokenizer_config.json", {"chat_template": CHATML.template})
CUT_AT_THE_START = CHATML.file("tokenizer_config.json", {"truncation_side": "left"})
NO_DEFAULT_BOS = INST.file("tokenizer.json", {"post_processor": None})
DEFUSED = user_text("content | replace('<|', '< |')")
TEXT_ONLY = INST.declare(tools={"supported": False})

FORMATS = {
    "chatml": CHATML,
    "inst": INST,
    "channels": CHANNELS,
    "python calls": PYTHON_CALLS,
    "key-value calls": KEY_VALUES,
    "calls in an unknown syntax": OTHER_SYNTAX,
    "schemas as prose": PROSE_SCHEMAS,
    "system moved to the last user": MOVED_SYSTEM,
    "system moved to the front": SYSTEM_TO_FRONT,
    "merged users": MERGED_USERS,
    "declared trimming": TRIMMING,
    "quoted results": QUOTED_RESULTS,
    "declared normalisation": NORMALISING,
    "results inside the answer": RESULTS_INSIDE,
    "a named tool template": NAMED_TEMPLATES,
}

PASSES = {
    # transformers 4 does not copy reasoning from one key to another, so this reads both.
    "equal_shapes_render_alike": CHATML.edit(
        "message.reasoning_content",
        "message.reasoning_content if message.reasoning_content is string else message.reasoning",
    ),
    "refusals_enforced": INST,
    "trained_template_has_a_mask": CHATML.declare(training={"answers": "all"}),
    "schema_types_survive": PROSE_SCHEMAS,
    "bos_as_declared": INST,
    "eos_as_declared": INST,
    "prompt_is_a_prefix": INST,
    "ids_are_a_prefix": INST,
    "clock_changes_only_the_date": CHANNELS,
    "tool_template_chosen": NAMED_TEMPLATES,
    "template_copies_agree": TWO_COPIES,
    "truncation_gives_a_slice": CUT_AT_THE_START,
    "default_encoding_keeps_one_bos": NO_DEFAULT_BOS,
    "text_cannot_forge_turns": DEFUSED,
    "sanitizing_stops_forgery": TEXT_ONLY,
}
"""What each property must pass, where that is not plain ChatML."""
