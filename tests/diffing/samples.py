from tests.corpus import template_path

QWEN3 = template_path("Qwen-Qwen3-0.6B")
PLAIN = """\
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def edited(template, *edits):
    for old, new in edits:
        assert old in template
        template = template.replace(old, new)
    return template
