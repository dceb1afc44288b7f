import json
import os
import subprocess
import sys

from chatfuzz.data.case import Case
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.reference import Reference

HELLO = Case([{"role": "user", "content": "Hello"}])
ECHO = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}"


def write(path, content):
    """Write bytes, text or JSON, and return the path as a source."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def tiny_files(**config):
    """A whole model's tokenizer files, by name."""
    from tokenizers import Tokenizer, models

    backend = Tokenizer(models.WordLevel({"<unk>": 0, "<b>": 1, "<e>": 2, "Hello": 3}, unk_token="<unk>"))
    base = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<b>", "eos_token": "<e>"}
    return {
        "tokenizer.json": backend.to_str(),
        "tokenizer_config.json": json.dumps(base | {"chat_template": ECHO} | config),
    }


def tiny_folder(folder, **config):
    for name, text in tiny_files(**config).items():
        write(folder / name, text)
    return str(folder)


def reference_of(template):
    return Reference(Bundle("test", {"default": template}))


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)
