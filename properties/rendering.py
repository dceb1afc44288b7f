"""A template gives a prompt for what its family accepts."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation
from chatfuzz.data.case import calls_of
from chatfuzz.data.damage import Damage
from chatfuzz.data.features import is_ordinary
from chatfuzz.data.results import Finding
from chatfuzz.data.situations import situations
from chatfuzz.inference.chat import why_not_chat
from chatfuzz.loading.reference import Failure
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.subject import Subject


@invariant(severity="warning", given="any", once=True)
def is_chat_template(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Guard, classifier and base-model templates hold no conversation, so no other property applies."""
    require(rendering.subject.inferred, "the family declares a chat format")
    if reason := why_not_chat(rendering.subject):
        yield Violation("template", Damage.NOT_CHAT, f"This is not a chat template: {reason}.")


@invariant(given="accepted")
def template_renders(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A request that the family accepts gets an exception instead of an answer."""
    failure = rendering.canonical.outcome
    if not isinstance(failure, Failure):
        return
    said = f"{failure.error}: {failure.message[:300]}"
    if failure.line:
        lines = rendering.subject.reference.template_for(rendering.case).split("\n")
        said += f" (line {failure.line}: {''.join(lines[failure.line - 1 : failure.line]).strip()[:160]})"
    if failure.kind == "syntax":
        yield Violation("template", Damage.SYNTAX, f"The template does not compile. {said}")
    elif failure.kind == "runaway" and "recursed" in failure.message and _renders_at_all(rendering.subject):
        yield Violation("request", Damage.RUNAWAY, f"The template runs away and was stopped. {said}")
    elif failure.kind == "runaway":
        yield Violation("template", Damage.RUNAWAY, f"The template runs away and was stopped. {said}")
    elif failure.kind == "crashed":
        yield Violation(
            "request", Damage.CRASHED, f"The template crashes. {said}", site=(failure.line, failure.error)
        )
    elif failure.kind == "refused":
        # Templates object to their own markers and switches in text, and that is their right.
        need(not rendering.subject.inferred and not rendering.canonical.twin.switched, "the template refuses")
        need(not rendering.canonical.twin.inline, "the template refuses")
        yield Violation("request", Damage.REFUSED, f"The template refuses what the contract accepts. {said}")


@invariant(given="accepted")
def conversation_can_go_on(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The template asks for an answer and then refuses the history that holds it, so an agent is stuck."""
    require(contract.tools.supported, "the family has no tool support")
    require(rendering.subject.inferred, "the contract says what is refused")
    case, failure = rendering.canonical.case, rendering.canonical.outcome
    roles = [message["role"] for message in case.messages]
    need("tool" in roles and is_ordinary(rendering.features), "the case is no ordinary tool round")
    if not isinstance(failure, Failure) or failure.kind != "refused":
        return
    end = len(roles) - roles[::-1].index("tool")
    asking, rest = case.replace(messages=case.messages[:end]).in_mode("answer"), case.messages[end:]
    plain = case.replace(messages=[*conversation("user").messages, *rest])
    need(rest and not any(map(calls_of, rest)), "no answer follows the results")
    need(all(isinstance(rendering.subject.prompt(one), str) for one in (asking, plain)), "a part is refused")
    message = f"The template takes these results, but refuses what follows them: {failure.message[:200]}"
    yield Violation("request", Damage.REFUSED, message, site=failure.line)


def _renders_at_all(subject: Subject) -> bool:
    return any(isinstance(subject.prompt(conversation(outline)), str) for outline in ("user", "tools user"))


def stops_the_run(found: Violation | Finding, subject: Subject) -> str | None:
    """Why no further case would be of use. A runaway on only some requests is no such reason."""
    if found.field == "template" and found.damage == Damage.RUNAWAY:
        return None if _renders_at_all(subject) else "the template runs away"
    reasons: dict[str, str] = {
        Damage.NOT_CHAT: "this is not a chat template",
        Damage.SYNTAX: "the template does not compile",
    }
    return reasons.get(found.damage) if found.field == "template" else None


@invariant(given="any")
def refusals_enforced(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A history that the model was never trained on reaches it, where the template used to raise."""
    refusal = rendering.refusal
    need(refusal and refusal.situation in contract.roles.enforced, "the contract names no enforced refusal")
    assert refusal is not None
    irregular = [name for _, name in situations(rendering.case.messages) if name != "system"]
    plain = rendering.features.isdisjoint({"calls", "results", "empty", "tools", "switch", "option"})
    need(plain and len(irregular) <= 1 and len(rendering.case.messages) <= 5, "the case is not plain")
    if isinstance(rendering.canonical.outcome, str):
        message = f"The template renders what the contract says it refuses: {refusal}."
        yield Violation("request", Damage.ACCEPTED, message, at=refusal.index)
