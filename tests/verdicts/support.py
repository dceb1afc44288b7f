"""A template without a tokenizer, and a gateway around it that a test edits."""

import json
import shutil
from pathlib import Path

from tests.cli.support import PLAIN

QUICK = ("--examples", "0")
TOOLS = (
    "{% for t in tools or [] %}<|im_start|>system\n{{ t | tojson }}<|im_end|>\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)
GATEWAY = """
from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference

REFERENCE = Reference(Bundle("own", {{"default": {template!r}}}))
KEPT = {{}}


def build(request):
    messages = request["messages"]

    def change(how, *roles):
        for message in messages:
            if message["role"] in roles and isinstance(message.get("content"), str):
                message["content"] = how(message["content"])

    {body}
    text = REFERENCE.render(Case.from_dict(request))
    if not isinstance(text, str):
        raise ValueError(text.message)
    return text
"""


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def gateway(*lines, template=PLAIN):
    """Writes `gateway.py` into the current folder. Each line is run on the request before it is rendered."""
    write("gateway.py", GATEWAY.format(template=template, body="\n    ".join(lines)))
    shutil.rmtree("__pycache__", ignore_errors=True)
    return "gateway:build"


def user(text, **keys):
    return {"role": "user", "content": text, **keys}
