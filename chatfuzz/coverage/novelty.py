"""Which cases are worth a second rendering: those with a trait that no earlier one had."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Iterator

from chatfuzz.loading.analysis import Analysis
from chatfuzz.rendering.rendering import Rendering

_SMALL = 600


class Novelty:
    """It runs on every case, so it reads only what is cheap or what the properties have already computed."""

    def __init__(self, analysis: Analysis) -> None:
        self._seen: set[Hashable] = set()
        self._limits = sorted(analysis.numbers)
        self._walks_json = not analysis.keys.keys().isdisjoint(("properties", "parameters", "items"))

    def adds(self, rendering: Rendering) -> bool:
        known = len(self._seen)
        self._seen.update(self._traits(rendering))
        return len(self._seen) > known

    def _traits(self, rendering: Rendering) -> Iterator[Hashable]:
        case, switches = rendering.case, rendering.contract.switches
        tools, count = bool(case.tools), len(case.messages)
        yield tools, case.documents is None, case.mode, repr(case.chat_template_kwargs)
        yield "history", bisect_left(self._limits, count)
        yield "tools", bisect_left(self._limits, len(case.tools or ()))
        before = ""
        for index, message in enumerate(case.messages):
            role, content = message["role"], message.get("content")
            several = len(message.get("tool_calls") or ()) > 1
            yield (
                role,
                *message,
                type(content).__name__,
                not content,
                several,
                index == count - 1,
                tools and not index,
            )
            yield before, role, tools
            before = role
            if isinstance(content, str):
                yield role, bisect_left(self._limits, len(content)) == len(self._limits)
                for switch in switches:
                    if switch in content:
                        yield role, switch, content.startswith(switch), content.endswith(switch)
            elif isinstance(content, list):
                yield role, *(repr(part.get("type")) for part in content if isinstance(part, dict))
        yield before, case.mode
        if rendering.refusal is None:
            yield "shapes", *rendering.shapes
        # A template that walks schemas or arguments branches on their keywords and types.
        one_schema, calls_alone = tools and count == 1, not tools and count <= 3 and before == "tool"
        if self._walks_json and (one_schema or calls_alone) and len(case.key) < _SMALL:
            yield rendering.twin.case.key
