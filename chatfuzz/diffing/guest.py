"""Runs in another Python environment, which has only transformers and jinja2. A line of JSON in, one out.

It is never imported, and must stay free of chatfuzz and of recent syntax.
"""

from __future__ import annotations

import json
import os
import resource
import runpy
import signal
import sys
import traceback
from datetime import datetime
from pathlib import Path
from typing import Any

INTERNALS = runpy.run_path(str(Path(__file__).parents[1] / "loading" / "internals.py"))


class OutOfTime(BaseException):
    """Not an Exception, because Jinja swallows those while it folds constants."""


def out_of_time(*_: object) -> None:
    raise OutOfTime


def load(setup: dict[str, Any]) -> Any:
    import transformers
    from tokenizers import Tokenizer, models

    if setup["folder"]:
        options = {} if transformers.__version__.startswith("4.") else {"mistral_format": False}
        return transformers.AutoTokenizer.from_pretrained(
            setup["folder"], trust_remote_code=setup["trust_remote_code"], **options
        )
    backend = Tokenizer.from_str(setup["backend"]) if setup["backend"] else Tokenizer(models.BPE())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


def render(tokenizer: Any, request: dict[str, Any], setup: dict[str, Any]) -> str:

    now = datetime.fromisoformat(request["now"])
    before = resource.getrlimit(resource.RLIMIT_DATA)
    try:
        if sys.platform == "linux":
            with open("/proc/self/statm") as statm:  # noqa: PTH123
                used = int(statm.read().split()[5]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_DATA, (used + setup["memory"], before[1]))
        signal.setitimer(signal.ITIMER_VIRTUAL, setup["seconds"])
        with INTERNALS["frozen_clock"](now):
            text: str = tokenizer.apply_chat_template(
                request["messages"], tokenize=False, **request["arguments"]
            )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, before)
    if len(text) > setup["characters"]:
        raise MemoryError
    return text


def failure(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == INTERNALS["TEMPLATE_FILE"]]
    line = getattr(error, "lineno", lines[-1] if lines else None)
    return {"error": type(error).__name__, "message": str(error), "line": line}


def main() -> None:
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def answer(**values: Any) -> None:
        print(json.dumps(values), file=answers, flush=True)

    signal.signal(signal.SIGVTALRM, out_of_time)
    # The cap that it inherits was measured for another process.
    resource.setrlimit(resource.RLIMIT_DATA, (resource.getrlimit(resource.RLIMIT_DATA)[1],) * 2)
    setup = json.loads(sys.stdin.readline())
    try:
        import jinja2
        import transformers

        tokenizer = load(setup)
    except Exception as error:
        answer(**failure(error))
        return
    answer(transformers=transformers.__version__, jinja2=jinja2.__version__)
    for request in map(json.loads, sys.stdin):
        try:
            if "encode" in request:
                answer(ids=tokenizer.encode(request["encode"], add_special_tokens=False))
            else:
                answer(text=render(tokenizer, request, setup))
        except (Exception, OutOfTime) as error:
            answer(**failure(error))


if __name__ == "__main__":
    main()
