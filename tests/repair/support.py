"""A sound template to put faults into."""

import chatfuzz
from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference

SOUND = """\
{%- if tools %}
    {{- '<|im_start|>system\\nCall one as <tool_call>\\n{"name": NAME, "arguments": OBJECT}\\n</tool_call>' }}
    {%- for tool in tools %}
        {{- '\\n' + tool | tojson }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {%- set content = message.content or '' %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {{- content }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- call.function.arguments | tojson }}
        {{- '}\\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
{%- endif %}
"""
CALLS = SOUND[SOUND.index("    {%- for call") : SOUND.rindex("    {{- '<|im_end|>")]


def edited(old, new, template=SOUND):
    assert template.count(old) == 1
    return template.replace(old, new)


def saved(folder, template):
    path = folder / "template.jinja"
    path.write_bytes(template.encode())
    return path


def fixed(folder, template, **options):
    return chatfuzz.fix(saved(folder, template), **({"examples": 0} | options))


def prompt(template, *messages, **request):
    listed = [m if isinstance(m, dict) else {"role": m[0], "content": m[1]} for m in messages]
    return Reference(Bundle("", {"default": template})).render(
        Case.from_dict({"messages": listed, **request})
    )
