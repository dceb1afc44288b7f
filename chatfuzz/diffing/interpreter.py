"""The reference of another Python environment, over a pipe."""

from __future__ import annotations

import json
import os
import select
import subprocess
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from chatfuzz.data.case import Case
from chatfuzz.data.errors import SourceError
from chatfuzz.data.outcome import FailureKind
from chatfuzz.loading import limits
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.internals import FROZEN
from chatfuzz.loading.reference import Failure, Reference
from chatfuzz.loading.stated import CONFIG

START_SECONDS = 180.0
ANSWER_SECONDS = 30.0

_KINDS: dict[str, FailureKind] = {
    "TemplateError": "refused",
    **dict.fromkeys(("TemplateSyntaxError", "TemplateAssertionError", "SyntaxError"), "syntax"),
    **dict.fromkeys(("OutOfTime", "MemoryError", "RecursionError"), "runaway"),
}
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false", "USE_TORCH": "0"}


class OtherReference(Reference):
    """Its prompts and `encode` are the other environment's. To the properties it has no tokenizer."""

    def __init__(self, bundle: Bundle, python: str, trust_remote_code: bool = False) -> None:
        super().__init__(replace(bundle, tokenizer=None, encoders={}))
        self.python = python
        try:
            # Isolated, so that it imports nothing from the current folder or from this environment's path.
            self._process = subprocess.Popen(
                [python, "-I", str(Path(__file__).with_name("guest.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
            )
        except OSError as error:
            raise SourceError(
                f"{python}: cannot be run ({error.strerror}). Name an interpreter, such as ENV/bin/python."
            ) from None
        setup = {
            **_tokenizer_of(bundle),
            "trust_remote_code": trust_remote_code,
            "seconds": limits.CPU_SECONDS,
            "memory": limits.MEMORY_BYTES,
            "characters": limits.OUTPUT_CHARACTERS,
        }
        self.versions = self._ask(setup, START_SECONDS)
        if "transformers" not in self.versions:
            self.close()
            raise SourceError(
                f"{python}: could not load {bundle.source} ({self.versions['error']}: "
                f"{self.versions['message'][:300]}). Install transformers and jinja2 in its environment."
            )

    def apply(self, case: Case, *, now: datetime = FROZEN, **options: Any) -> Any:
        """Always text."""
        arguments = self._arguments(case) | options
        arguments.pop("tokenize", None)
        answer = self._ask({"messages": case.messages, "arguments": arguments, "now": now.isoformat()})
        if "text" in answer:
            return answer["text"]
        error, line = answer["error"], answer["line"]
        kind = _KINDS.get(error, "rejected" if error == "ValueError" and line is None else "crashed")
        return Failure(kind, error, answer["message"] or "the template passed a limit", line)

    def encode(self, text: str, *, add_special_tokens: bool = False, **options: Any) -> list[int]:
        answer = self._ask({"encode": text})
        if "ids" not in answer:
            raise SourceError(f"{self.python}: its tokenizer raised {answer['error']}. Try another version.")
        return list(answer["ids"])

    def _ask(self, request: dict[str, Any], seconds: float = ANSWER_SECONDS) -> dict[str, Any]:
        questions, answers = self._process.stdin, self._process.stdout
        assert questions is not None and answers is not None
        with suppress(OSError, ValueError):
            questions.write(json.dumps(request).encode() + b"\n")
            questions.flush()
            if not select.select([answers], [], [], seconds)[0]:
                self.close()
                raise SourceError(f"{self.python}: gave no answer in {seconds:g} seconds, and was stopped.")
            answer = json.loads(answers.readline())
            if isinstance(answer, dict) and answer.keys() & {"transformers", "text", "ids", "error"}:
                return answer
        self.close()
        raise SourceError(
            f"{self.python}: ended without an answer. Name a Python that has transformers and jinja2."
        )

    def close(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


def _tokenizer_of(bundle: Bundle) -> dict[str, str | None]:
    """A folder is loaded afresh, since loading is part of what an upgrade changes."""
    if bundle.tokenizer is None:
        return {"folder": None, "backend": None}
    prefix = "tokenizer/" if any(name.startswith("tokenizer/") for name in bundle.files) else ""
    if config := bundle.files.get(prefix + CONFIG):
        return {"folder": str(config.parent), "backend": None}
    if not hasattr(bundle.tokenizer, "backend_tokenizer"):
        raise SourceError(
            f"{bundle.source}: its tokenizer is llama.cpp's, which another Python cannot be given. "
            "Give the original model with --tokenizer."
        )
    return {"folder": None, "backend": bundle.tokenizer.backend_tokenizer.to_str()}
