"""BOS and EOS rules, marker tokens and normalisation."""

from __future__ import annotations

import unicodedata
from typing import Literal

from chatfuzz.data.fields import CALL_KINDS
from chatfuzz.inference.prober import Prober, after
from chatfuzz.rendering.turns import turns_of

_FORMS: tuple[Literal["NFC", "NFKC", "NFD", "NFKD"], ...] = ("NFC", "NFKC", "NFD", "NFKD")
_MIXED = "a\u0308 \u00e4 \ufb01 \u0438\u0306"


def infer_tokens(prober: Prober) -> None:
    subject = prober.subject
    outlines = ["user", "system user", "user assistant", "user assistant user", "system user assistant user"]
    if prober.contract.tools.supported:
        outlines += ["tools user", "tools user call result assistant"]
    texts = [located.text for outline in outlines if (located := prober.see(outline))]
    bos, eos = (subject.bundle.special_tokens.get(name) for name in ("bos_token", "eos_token"))
    if bos:
        prober.learn("tokens", bos=_bos_rule(bos, bos == eos, texts))
    if eos:
        history = prober.see("user assistant user")
        asked, answered = after(history, "user") or "", after(history, "assistant") or ""
        if eos in answered and eos not in asked and not _follows_others(prober, eos):
            prober.learn("tokens", eos="after_answer")
    prober.learn("generation", date=subject.reference.reads_clock)
    if subject.bundle.tokenizer is not None:
        _infer_vocabulary(prober, "".join(texts))


def _follows_others(prober: Prober, eos: str) -> bool:
    """Whether the format also ends instructions, schemas or results with EOS."""
    outlines = ["system user", *["tools user call result"] * prober.contract.tools.supported]
    return any(
        eos in glue and anchor.kind not in CALL_KINDS | {"user"}
        for located in filter(None, map(prober.see, outlines))
        for anchor, glue in zip(located.anchors, located.glue[1:], strict=True)
    )


def _bos_rule(bos: str, also_eos: bool, texts: list[str]) -> str:
    """A BOS that only some prompts begin with is missing from the others."""
    if not any(text.lstrip().startswith(bos) for text in texts):
        return "any" if also_eos or any(bos in text for text in texts) else "never"
    inner = [text.lstrip().removeprefix(bos).removeprefix(bos) for text in texts]
    return "any" if any(bos in text for text in inner) and not also_eos else "start"


def _infer_vocabulary(prober: Prober, written: str) -> None:
    reference, contract = prober.subject.reference, prober.contract
    written += contract.reasoning.open + contract.reasoning.close
    written += "".join(turn.open + turn.close for turn in turns_of(contract).values())
    controls = reference.control_tokens
    used = dict.fromkeys(controls[number] for number in reference.encode(written) if number in controls)
    prober.learn("tokens", markers=[token for token in used if token in written])
    back = reference.decode(reference.encode(_MIXED)).strip()
    for form in _FORMS:
        if back == unicodedata.normalize(form, _MIXED):
            prober.learn("tokens", normalization=form)
