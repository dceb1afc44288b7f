"""How the template writes one message of a plain conversation: what a new branch is modelled on."""

from __future__ import annotations

from dataclasses import dataclass

from jinja2 import nodes

from chatfuzz.data.build import conversation
from chatfuzz.data.case import Case, Json
from chatfuzz.data.fields import MESSAGE_KINDS
from chatfuzz.locate.trace import Event, Trace
from chatfuzz.rendering.twin import marker
from chatfuzz.repair.draft import Draft
from chatfuzz.repair.tags import Tag


@dataclass
class Example:
    draft: Draft
    trace: Trace
    index: int
    mark: str
    """What stands for the message's text."""
    loop: nodes.For
    message: str
    """What the loop calls the message."""
    write: Event
    text: nodes.Node
    """The expression that gives the message's text, as it is written."""

    @property
    def branch(self) -> Tag | None:
        return branch_of(self.draft, self.loop, self.write.node)

    def written_in(self, branch: Tag) -> str:
        end, span = self.draft.tags.following(branch).start, self.draft.syntax.span
        own = (e for _, e in self.trace.writes if e.message == self.index)
        return "".join(e.text for e in own if branch.end <= span(e.node).start < end)


def plain(draft: Draft, outline: str, **changes: Json) -> Case:
    """In the template's own wire shapes."""
    contract = draft.contract
    case = conversation(outline, ids=contract.tools.call_id, reasoning=contract.reasoning.field, **changes)
    return draft.scene.subject.render(case).canonical.case


def example_of(draft: Draft, case: Case, index: int) -> Example | None:
    """None unless a loop over the messages writes the text of this one."""
    twin = draft.scene.subject.render(case).canonical.twin
    trace = draft.scene.tracer.follow(twin.case)
    own = [n for n, f in enumerate(twin.fields) if f.message == index and f.kind in MESSAGE_KINDS]
    if not own or (char := trace.text.rfind(marker(own[-1]))) < 0 or not (chain := trace.writers(char)):
        return None
    write = chain[-1][0]
    found = loop_around(draft, trace, write.node)
    pieces = (e.node for e, _ in chain[::-1] if e.text.strip() == marker(own[-1]))
    if found is None or (text := next(pieces, None)) is None:
        return None
    return Example(draft, trace, index, marker(own[-1]), *found, write, text)


def branch_of(draft: Draft, loop: nodes.For, node: nodes.Node) -> Tag | None:
    """The outermost branch of a loop that holds a node."""
    tags, place = draft.tags, draft.syntax.span(node).start
    for tag in tags.inside(tags.of(loop)):
        while tag.word in ("if", "elif", "else"):
            if tag.end <= place < tags.following(tag).start:
                return tag
            tag = tags.following(tag)
    return None


def loop_around(draft: Draft, trace: Trace, node: nodes.Node) -> tuple[nodes.For, str] | None:
    """The loop over the messages that holds a node, and what it calls a message."""
    loops = [outer for outer in draft.syntax.above(node) if isinstance(outer, nodes.For)]
    item = next((e for e in trace.events if loops and e.node is loops[-1] and e.message is not None), None)
    if item is None:
        return None
    name = draft.text(loops[-1].target)
    return loops[-1], f"messages[{name}]" if isinstance(item.value, int) else name
