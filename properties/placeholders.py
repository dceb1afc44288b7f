"""A template's media placeholders are the tokens that the model's configs name."""

from __future__ import annotations

from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import conversation, message
from chatfuzz.data.case import Case
from chatfuzz.data.damage import Damage
from chatfuzz.data.results import Severity
from chatfuzz.inference.atoms import markers
from chatfuzz.loading.bundle import Bundle
from chatfuzz.loading.packaging import id_of, text_of
from chatfuzz.loading.stated import MODEL, PROCESSOR
from chatfuzz.properties.base import Violation, invariant, require
from chatfuzz.properties.usual import listed
from chatfuzz.rendering.rendering import Rendering

# What configs call each kind's placeholder. Some processors expand the token that begins a medium.
_USES = {
    "image": ("image", "fake_image", "context_image", "img_context", "image_placeholder", "boi"),
    "audio": ("audio", "boa"),
    "video": ("video",),
}


@invariant(once=True)
def placeholders_match_configs(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The processor looks for the token that its config names. It finds none, or another kind's, and raises
    or leaves the image out."""
    bundle = rendering.subject.bundle
    require(not bundle.mismatch, "the tokenizer is another model's")
    named = _named(bundle)
    takes = {str(kind) for kind in contract.content.media}
    meant = {kind: found for kind in _USES if (found := _meant_for(rendering, kind))}
    require(takes or named or meant, "the family takes no media")
    for kind in _USES:
        if kind in takes:
            yield from _judge(rendering, kind, named)
        elif kind in meant and _drops(rendering, kind):
            text = f"The template has {listed(meant[kind])} for {kind} parts, but silently drops them."
            yield Violation(kind, Damage.NO_PLACEHOLDER, text, case=_having(kind))
        # A tokenizer's own copy may be for text alone, and a tokenizer may be shared with a model that sees.
        elif not bundle.processor_templates:
            yield from _untaken(rendering, kind, named.get(kind, {}))


def _untaken(rendering: Rendering, kind: str, own: dict[str, str]) -> Iterator[Violation]:
    """Some models leave it to the caller to write the placeholder into the text, and take no parts."""
    prompt = _with_part(rendering, kind)
    stated = {token: file for token, file in own.items() if file in (MODEL, PROCESSOR)}
    if stated and not any(token in prompt for token in own):
        dropped = _drops(rendering, kind)
        text = f"The template {'silently drops' if dropped else 'has no placeholder for'} {kind} parts."
        severity: Severity = "error" if dropped and kind == "image" else "warning"
        yield Violation(kind, Damage.NO_PLACEHOLDER, text + _expected(stated), severity)


def _judge(rendering: Rendering, kind: str, named: dict[str, dict[str, str]]) -> Iterator[Violation]:
    bundle, prompt = rendering.subject.bundle, _with_part(rendering, kind)
    without = _with_part(rendering, None)
    own = named.get(kind, {})
    written = [token for token in own if prompt.count(token) > without.count(token)]
    others = [
        token for other, tokens in named.items() if other != kind for token in tokens if token not in own
    ]
    wrong = [token for token in others if prompt.count(token) > without.count(token)]
    added = [marker for marker in markers(prompt) if prompt.count(marker) > without.count(marker)]
    # With no config to go by, the marker's own name tells. Some models take video as images, though.
    if not own:
        wrong += [marker for marker in added if _kind_of(marker) not in (None, kind)]
    if wrong and not written:
        text = f"For {kind} parts the template writes {listed(wrong)}, the placeholder of another kind."
        severity: Severity = "error" if own or kind != "video" else "warning"
        yield Violation(kind, Damage.OTHER_PLACEHOLDER, text + _expected(own), severity, actual=prompt)
    elif own and not written and prompt:
        text = f"For {kind} parts the template writes {listed(added) or 'no marker'}."
        yield Violation(kind, Damage.OTHER_PLACEHOLDER, text + _expected(own), actual=prompt)
    elif (tokenizer := bundle.tokenizer) is not None:
        if split := [token for token in written if id_of(tokenizer, token) is None]:
            text = f"The {kind} placeholder {listed(split)} is no token of the vocabulary."
            yield Violation(kind, Damage.SPLIT, text, actual=prompt)
        # A processor may expand its placeholder into another token, but not into one that has another use.
        controls = rendering.subject.reference.control_tokens
        for token, file in own.items():
            number = id_of(tokenizer, token)
            misnamed = kind != "video" and _kind_of(token) not in (None, kind)
            if file == MODEL and (number not in controls or token in without or misnamed):
                text = f"{MODEL} names ID {number} for {kind} parts, but that is {token!r}."
                yield Violation(kind, Damage.OTHER_ID, text)


def _expected(own: dict[str, str]) -> str:
    return "".join(f" {file} names {token!r}." for token, file in list(own.items())[:3])


def _having(kind: str | None) -> Case:
    parts = [*([{"type": kind}] if kind else []), {"type": "text", "text": "U1"}]
    return conversation("user").replace(messages=[message("user", parts)])


def _with_part(rendering: Rendering, kind: str | None) -> str:
    prompt = rendering.subject.prompt(_having(kind))
    return prompt if isinstance(prompt, str) else ""


def _drops(rendering: Rendering, kind: str) -> bool:
    prompt = _with_part(rendering, kind)
    return "U1" in prompt and prompt == _with_part(rendering, None)


def _meant_for(rendering: Rendering, kind: str) -> list[str]:
    """The template's own markers for a kind of part that it tests for by name."""
    subject = rendering.subject
    if kind not in subject.analysis.compared:
        return []
    return [m for m in dict.fromkeys(markers(subject.bundle.templates["default"])) if _kind_of(m) == kind]


def _kind_of(marker: str) -> str | None:
    kinds = [kind for kind in _USES if kind in marker.lower()]
    return kinds[0] if len(kinds) == 1 else None


def _named(bundle: Bundle) -> dict[str, dict[str, str]]:
    """For each kind, the tokens that may stand for it, each with a file that names it."""
    stated = bundle.packaging.stated if bundle.packaging else {}
    tokenizer = bundle.tokenizer
    found: dict[str, dict[str, str]] = {}
    for file in sorted(stated, key=lambda name: name not in (MODEL, PROCESSOR)):
        named = stated[file].tokens
        for kind, uses in _USES.items():
            for token in (named[use][0] for use in uses if use in named):
                text = token if isinstance(token, str) else tokenizer and text_of(tokenizer, token)
                if isinstance(text, str):
                    found.setdefault(kind, {}).setdefault(text, file)
    return found
