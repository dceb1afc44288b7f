"""Whether a template and a tokenizer from two sources belong together."""

from __future__ import annotations

import re
from dataclasses import replace

from chatfuzz.data.build import conversation
from chatfuzz.inference.atoms import markers
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.loading.reference import Failure, Reference

_STAND_IN = re.compile(r"<\|chatfuzz_(\w+)\|>")
_EMPTY_BLOCK = re.compile(r"<(\w+)>\s*</\1>")


def paired(bundle: Bundle, *, keep_tokenizer: bool = False) -> Bundle:
    """The bundle itself, unless its halves do not belong together.

    Then it says why, and keeps nothing of the other model that could be held against the template.
    A server's IDs can only be compared through its own tokenizer, so that can be kept.
    """
    reason = _why_apart(bundle)
    if reason is None or bundle.pairing is None:
        return bundle
    kept = replace(bundle, stop_ids=None) if keep_tokenizer else _text_only(bundle)
    return replace(kept, pairing=replace(bundle.pairing, mismatch=reason))


def _text_only(bundle: Bundle) -> Bundle:
    tokens = dict(STAND_INS)
    return replace(bundle, tokenizer=None, special_tokens=tokens, stop_ids=None, encoders={}, packaging=None)


def _why_apart(bundle: Bundle) -> str | None:
    if bundle.pairing is None or bundle.tokenizer is None:
        return None
    case, reference = conversation("user assistant user assistant"), Reference(bundle)
    alone, text = Reference(_text_only(bundle)).render(case), reference.render(case)
    if isinstance(alone, Failure):
        return None
    if isinstance(text, Failure):
        lacking = sorted({f"{use}_token" for use in _STAND_IN.findall(alone)} - bundle.special_tokens.keys())
        return f"the template needs {' and '.join(lacking)}, which the tokenizer lacks" if lacking else None
    # What stands between turns. Markers elsewhere may be no more than words of a default system prompt.
    between = re.search("U1(.*)U2", _EMPTY_BLOCK.sub("", _STAND_IN.sub("", alone)), re.DOTALL)
    if between is None:
        return None
    written, own = list(dict.fromkeys(markers(between[1]))), bundle.pairing.own_templates
    # Some models were trained on markers that are plain text, which their own template then shows.
    usual = own + "".join(bundle.special_tokens.get(name, "") for name in STAND_INS)
    foreign = [marker for marker in written if marker not in usual]
    unknown = [marker for marker in foreign if len(reference.encode(marker)) != 1]
    # Some formats end an answer with nothing but the next turn's marker.
    ending = reference.encode(text.partition("A1")[2])
    stops = not {*(bundle.stop_ids or ()), bundle.tokenizer.eos_token_id}.isdisjoint(ending)
    # One wrong marker among right ones is a fault of the template.
    if len(unknown) * 2 > len(written) and (own or not stops):
        return f"the template writes {', '.join(map(repr, unknown))}, for which the vocabulary has no tokens"
    if (len(foreign) * 2 > len(written) or not written) and markers(own) and not stops:
        return (
            "the template marks turns otherwise than the tokenizer's own, and writes none of its stop tokens"
        )
    return None
