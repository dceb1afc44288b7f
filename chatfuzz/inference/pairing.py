"""Whether a template and a tokenizer from two sources belong together."""

from __future__ import annotations

from dataclasses import replace

from chatfuzz.data.build import conversation
from chatfuzz.inference.atoms import markers
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.loading.reference import Failure, Reference

_OUTLINE = "user assistant user assistant"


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
    case, reference = conversation(_OUTLINE), Reference(bundle)
    alone = Reference(_text_only(bundle)).render(case)
    if isinstance(alone, Failure):
        return None
    lacking = [
        name for name, text in STAND_INS.items() if text in alone and name not in bundle.special_tokens
    ]
    text = reference.render(case)
    if isinstance(text, Failure):
        return f"the template needs {' and '.join(lacking)}, which the tokenizer lacks" if lacking else None

    # Markers that stand between turns. Others may be no more than words of a default system prompt.
    written = [m for m in dict.fromkeys(markers(alone.partition("U1")[2])) if m not in STAND_INS.values()]
    own = bundle.pairing.own_templates
    # Some models were trained on markers that are plain text, which their own template then shows.
    foreign = [
        marker for marker in written if marker not in own and marker not in bundle.special_tokens.values()
    ]
    unknown = [marker for marker in foreign if len(reference.encode(marker)) != 1]
    ending = reference.encode(text.rpartition("A2")[2])
    stops = not {*(bundle.stop_ids or ()), bundle.tokenizer.eos_token_id}.isdisjoint(ending)
    # One wrong marker among right ones is a fault of the template.
    if len(unknown) * 2 > len(written) and (own or not stops):
        return f"the template writes {', '.join(map(repr, unknown))}, for which the vocabulary has no tokens"
    if len(foreign) * 2 > len(written) and markers(own) and not stops:
        return (
            f"the template writes {', '.join(map(repr, foreign))}, which the tokenizer's own template "
            "does not, and none of its stop tokens"
        )
    return None
