"""A server's tests are collected only when `servers.mk` has installed it and names its program."""

import os

collect_ignore_glob = [
    f"test_{name}*.py"
    for name in ("llamacpp", "vllm", "ollama", "sglang")
    if f"CHATFUZZ_TEST_{name.upper()}" not in os.environ
]
