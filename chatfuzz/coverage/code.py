"""Which way a function adapter or parser went through its own modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from chatfuzz.data.serving import Adapter, Parser
from chatfuzz.loading.modules import modules_of

Step = tuple[str, int, int]
"""A module, a line of it, and the line that ran next. 0 is the start or the end of a call."""

_MOST_LINES = 5000
"""For one call of one function. A loop over each character of a long text has long since shown its ways."""
_MOST_LINES_IN_ALL = 50_000


class CodeTracer:
    """Follows each later call of these paths, and adds its steps to `steps`."""

    def __init__(self, paths: Iterable[Adapter | Parser]) -> None:
        self.steps: set[Step] = set()
        self.modules: set[str] = set()
        self._left = 0
        functions: list[Any] = [path for path in paths if path.function]
        for path in functions:
            self.modules.update(module.name for module in modules_of(path.function))
            path._call = self._traced(path._call)

    def _traced(self, call: Callable[..., Any]) -> Callable[..., Any]:
        modules = self.modules

        def entered(frame: FrameType, event: str, argument: object) -> Any:
            name = frame.f_globals.get("__name__")
            return self._follower(name) if name in modules and self._left > 0 else None

        def traced(*arguments: object, **keywords: object) -> Any:
            before, self._left = sys.gettrace(), _MOST_LINES_IN_ALL
            sys.settrace(entered)
            try:
                return call(*arguments, **keywords)
            finally:
                sys.settrace(before)

        return traced

    def _follower(self, module: str) -> Callable[..., Any]:
        last, lines, add = 0, 0, self.steps.add

        def follow(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal last, lines
            if event == "line":
                add((module, last, frame.f_lineno))
                last, lines = frame.f_lineno, lines + 1
                self._left -= 1
                frame.f_trace_lines = lines < _MOST_LINES
            elif event == "return" and lines < _MOST_LINES:
                add((module, last, 0))
            return frame.f_trace

        return follow
