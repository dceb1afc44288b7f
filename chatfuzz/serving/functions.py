"""A user's own function as an adapter or a parser."""

from __future__ import annotations

import asyncio
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from chatfuzz.contracts.serving import Connection
from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case
from chatfuzz.data.errors import LibraryError, ServingError
from chatfuzz.data.outcome import Example, Outcome
from chatfuzz.data.serving import Adapter, Output, Parsed, Parser
from chatfuzz.loading.internals import frozen_clock
from chatfuzz.loading.quiet import import_transformers
from chatfuzz.serving.messages import describe, parsed_from, pieces
from chatfuzz.serving.patience import answered_within
from chatfuzz.serving.samples import PLAINEST


class _Function:
    def __init__(self, label: str, function: Callable[..., Any], timeout: float) -> None:
        self.label = label
        self._timeout = timeout
        self._patience = 2 * timeout
        """For the next call. The first may have a tokenizer to load."""
        self._function = function
        self.function: Callable[..., object] | None = function
        # One loop serves every call, because an async client is bound to the loop that first used it.
        self._runner = asyncio.Runner()
        import_transformers()
        self._signature = inspect.signature(function)

    def _require(self, expected: str, **keywords: object) -> None:
        try:
            self._signature.bind(None, **keywords)
        except TypeError as error:
            raise ServingError(f"{self.label} cannot be called with {expected}: {error}.") from None

    def _call(self, argument: object, **keywords: object) -> Any:
        seconds, self._patience = self._patience, self._timeout
        hangs = (
            f"{self.label} gave no answer in {seconds:g} seconds, and was "
            "stopped. Mend it, or raise `timeout`."
        )
        with frozen_clock(), answered_within(seconds, hangs):
            result = self._function(argument, **keywords)
            return self._runner.run(result) if inspect.iscoroutine(result) else result

    def close(self) -> None:
        self._runner.close()


class FunctionAdapter(_Function, Adapter):
    """Takes the case as a dict and returns token IDs or prompt text. An exception is a refusal."""

    def __init__(
        self, label: str, function: Callable[..., Any], timeout: float = Connection().timeout
    ) -> None:
        super().__init__(label, function, timeout)
        self._require("the request as its one argument")
        self._unlabelled = False

    def equivalent(self, case: Case) -> Case | None:
        return case if self._unlabelled or case.is_transcript or not self._only_trains else None

    @cached_property
    def _only_trains(self) -> bool:
        """A trainer's collator gives labels, and has no way to ask for an answer."""
        example = self.serve(conversation("user assistant")).example
        if example is None or example.labels is None:
            return False
        return self.serve(PLAINEST).ids in (None, self.serve(PLAINEST.in_mode("closed")).ids)

    def serve(self, case: Case) -> Outcome:
        try:
            result = self._call(case.to_dict())
        except (ServingError, LibraryError):
            raise
        except (Exception, SystemExit) as error:
            return Outcome(refusal=describe(error))
        self._unlabelled |= not isinstance(result, Mapping) or result.get("labels") is None
        if isinstance(result, str):
            self.text_only = True
            return Outcome(text=result)
        try:
            return _outcome(result)
        except (TypeError, KeyError):
            raise ServingError(
                f"{self.label} returned a {type(result).__name__} that is neither prompt text nor one "
                "sequence of token IDs, with or without labels. Return one of those, or raise to refuse "
                "the request."
            ) from None


def _outcome(result: Any) -> Outcome:
    keys = ("labels", "attention_mask") if isinstance(result, Mapping) else ()
    masks = {key: _ids(result[key]) for key in keys if result.get(key) is not None}
    example = Example(_ids(result), **masks)
    return Outcome(ids=example.input_ids[example.unpadded], example=example if masks else None)


def _ids(result: Any) -> list[int]:
    if isinstance(result, Mapping):
        result = result["input_ids"]
    result = getattr(result, "ids", result)
    if hasattr(result, "tolist"):
        result = result.tolist()
    if not isinstance(result, list | tuple):
        raise TypeError
    if len(result) == 1 and not hasattr(result[0], "__index__") and not isinstance(result[0], str):
        return _ids(result[0])
    return list(map(operator.index, result))


class Expected(_Function):
    """Takes a request as a dict, and returns the one that a gateway means to send."""

    def __call__(self, case: Case) -> Any:
        return self._call(case.to_dict())


class FunctionParser(_Function, Parser):
    """Takes the model's text, or a list of pieces if its first parameter is called `chunks`.

    It also gets `prompt`, `tools` and `request` if it names them, and returns an OpenAI-style message.
    """

    def __init__(
        self, label: str, function: Callable[..., Any], timeout: float = Connection().timeout
    ) -> None:
        super().__init__(label, function, timeout)
        names = list(self._signature.parameters)
        self._streams = names[:1] == ["chunks"]
        self._wanted = [name for name in names[1:] if name in ("prompt", "tools", "request")]
        self._require("the text, and `prompt`, `tools` or `request`", **dict.fromkeys(self._wanted))

    def parse(self, output: Output) -> Parsed:
        return self._parse([output.text] if self._streams else output.text, output)

    def stream(self, output: Output, cuts: Sequence[float]) -> Parsed | None:
        return self._parse(pieces(output.text, cuts), output) if self._streams else None

    def _parse(self, text: str | list[str], output: Output) -> Parsed:
        request = output.request.to_dict()
        context = {"prompt": output.prompt, "tools": request.get("tools"), "request": request}
        try:
            message = self._call(text, **{name: context[name] for name in self._wanted})
        except (ServingError, LibraryError):
            raise
        except (Exception, SystemExit) as error:
            return Parsed(error=describe(error))
        if hasattr(message, "model_dump"):
            message = message.model_dump()
        if not isinstance(message, Mapping):
            raise ServingError(
                f"{self.label} returned a {type(message).__name__}. Return a message: a dict with "
                "`content`, and `reasoning_content` and `tool_calls` where there are any."
            )
        return parsed_from(dict(message))
