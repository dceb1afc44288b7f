"""A tokenizer's saved settings and token flags leave alone what the template and the model write."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import is_pair
from chatfuzz.loading.stated import CONFIG, MODEL, TOKENIZER, Stated
from chatfuzz.properties.base import Violation, invariant, need, require
from chatfuzz.properties.usual import listed, packaging_of, tokenizer_of, tokens_in, usual, usual_prompts
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.turns import closers_of, turns_of


@invariant(once=True)
def saved_settings_keep_prompts(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Training leaves truncation or padding in `tokenizer.json`. transformers turns both off for each call,
    and a server that loads the file itself cuts or pads every prompt."""
    stated = packaging_of(rendering).stated
    require(TOKENIZER in stated, f"the source has no {TOKENIZER}")
    truncation, padding = map(stated[TOKENIZER].settings.get, ("truncation", "padding"))
    if isinstance(truncation, dict):
        limit = truncation.get("max_length")
        context = stated.get(MODEL, Stated()).settings.get("max_position_embeddings")
        too_long_anyway = isinstance(limit, int) and isinstance(context, int) and limit >= context
        message = (
            f"{TOKENIZER} has truncation saved in it, so whatever loads that file directly silently cuts "
            f'prompts to {limit} tokens. Set "truncation" to null.'
        )
        yield Violation("ids", Damage.SAVED_TRUNCATION, message, "warning" if too_long_anyway else None)
    if isinstance(padding, dict):
        always = padding.get("strategy") != "BatchLongest" or padding.get("pad_to_multiple_of")
        message = (
            f"{TOKENIZER} has padding saved in it, so whatever loads that file directly adds "
            f"{padding.get('pad_token')!r} to {'prompts' if always else 'the shorter prompts of a batch'}. "
            'Set "padding" to null.'
        )
        yield Violation("ids", Damage.SAVED_PADDING, message, None if always else "warning")


@invariant(once=True)
def markers_become_their_tokens(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A marker is in the vocabulary, but a flag keeps it from matching where the template writes it, so the
    model gets its letters."""
    tokenizer, reference = tokenizer_of(rendering), rendering.subject.reference
    require(not contract.tokens.split_special_tokens, "the contract says that markers are encoded as text")
    prompts = [(text, Counter(tokens_in(rendering, text))) for text in usual_prompts(rendering)]
    require(any(written for _, written in prompts), "the template writes no added token")
    for text, written in prompts:
        ids = reference.encode(text)
        for (token, number), count in written.items():
            if ids.count(number) < count:
                added = tokenizer.added_tokens_decoder[number]
                causes = [
                    f"its flag {flag}" for flag in ("single_word", "normalized") if getattr(added, flag)
                ]
                if added.special and getattr(tokenizer, "split_special_tokens", False):
                    causes = [f"split_special_tokens in {CONFIG}"]
                message = f"The template writes {token!r}, and it is encoded as text, not as ID {number}."
                message += f" Turn off {' or '.join(causes)}." if causes else ""
                yield Violation("marker", Damage.UNMATCHED, message, actual=ids)
                return


@invariant(severity="warning", once=True)
def markers_keep_white_space(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """The model gets other white space beside a marker than the template wrote. That is harmless only if it
    was trained so, and every server does the same."""
    tokenizer, reference = tokenizer_of(rendering), rendering.subject.reference
    added, text = tokenizer.added_tokens_decoder, "".join(usual_prompts(rendering))
    written = dict(tokens_in(rendering, text))
    require(written, "the template writes no added token")

    def comes_back(piece: str) -> bool:
        return piece in reference.decode(reference.encode(f"a{piece}a"))

    eaten: dict[str, list[str]] = {}
    for token, number in written.items():
        for flag, pattern in (("lstrip", r"\s+{}"), ("rstrip", r"{}\s+")):
            pieces = set(re.findall(pattern.format(re.escape(token)), text))
            if getattr(added[number], flag) and not all(map(comes_back, pieces)):
                eaten.setdefault(flag, []).append(token)
    if eaten:
        causes = " and ".join(f"{flag} is set on {listed(tokens)}" for flag, tokens in eaten.items())
        message = f"White space that the template writes beside a marker never reaches the model: {causes}."
        yield Violation("marker", Damage.STRIPS_SPACE, message)
    # A text begins after BOS, and SentencePiece begins every text with a space.
    inner = [token for token in written if token != rendering.subject.bundle.special_tokens.get("bos_token")]
    splits = {token: tokenizer.tokenize(f"a {token}a") for token in inner}
    spaced = [t for t, split in splits.items() if t in split and split[-1].startswith(("\u2581", "\u0120"))]
    if spaced:
        message = (
            f"The tokenizer puts a space after {listed(spaced)} that the template did not write. "
            "Its settings legacy and add_prefix_space decide that, and in a GGUF file add_space_prefix."
        )
        yield Violation("marker", Damage.ADDS_SPACE, message)


@invariant(severity="warning", once=True)
def answers_survive_decoding(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Servers decode with `skip_special_tokens=True` and the saved settings. A parser then misses a marker
    that is flagged special, and a reader sees one that is not."""
    tokenizer, bundle = tokenizer_of(rendering), rendering.subject.bundle
    added = tokenizer.added_tokens_decoder
    turns = turns_of(contract)
    frame = "".join(turn.open + turn.close for role, turn in turns.items() if role != "tool")
    frame += "".join(closers_of(contract.turns.assistant))
    thinking = dict(tokens_in(rendering, contract.reasoning.open + contract.reasoning.close))
    framing = {token: n for token, n in tokens_in(rendering, frame) if token not in thinking}

    calling = {token: number for token, number in _call_markers(rendering) if token not in thinking}
    for kind, markers in (("reasoning", thinking), ("call", calling)):
        own = {t: n for t, n in markers.items() if t not in framing and n not in (bundle.stop_ids or ())}
        skipped = [token for token, number in own.items() if added[number].special]
        kept = [t for t in own if t not in skipped and any(is_pair(t, other) for other in skipped)]
        if skipped:
            message = f"Flagged special, so dropped from the decoded {kind}: {listed(skipped)}."
            message += f" Its other end, {listed(kept)}, stays." if kept else ""
            yield Violation(kind, Damage.SKIPPED, message, "error" if kept else None)
    if shown := [token for token, number in framing.items() if not added[number].special]:
        message = f"Turn markers that are not flagged special, and so stay in decoded text: {listed(shown)}."
        yield Violation("marker", Damage.NOT_SPECIAL, message)
    config = bundle.packaging.stated.get(CONFIG) if bundle.packaging else None
    if config and config.settings.get("clean_up_tokenization_spaces"):
        message = (
            f"{CONFIG} sets clean_up_tokenization_spaces, with which transformers 4 decodes 'cd ..' "
            "as 'cd..' and 'a != b' as 'a!= b'. Set it to false."
        )
        yield Violation("text", Damage.CLEANED_UP, message)


def _call_markers(rendering: Rendering) -> Counter[tuple[str, int]]:
    plain, called = usual(rendering, "tools user assistant"), usual(rendering, "tools user call")
    if plain is None or called is None:
        return Counter()
    return Counter(tokens_in(rendering, called.text)) - Counter(tokens_in(rendering, plain.text))


@invariant(once=True)
def default_encoding_keeps_the_ends(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """llama.cpp, completion endpoints and `tokenizer(text)` add the tokens that the files ask for, and
    `apply_chat_template` does not. After an added EOS the model starts a new document."""
    tokenizer, subject = tokenizer_of(rendering), rendering.subject
    require(not contract.tokens.add_special_tokens, "the declared path is the default encoding")
    asked = usual(rendering, "user")
    need(asked, "the template gave no prompt")
    assert asked is not None
    direct, default = asked.ids, subject.reference.encode(asked.text, add_special_tokens=True)
    start = next((n for n in range(len(default)) if default[n : n + len(direct)] == direct), None)
    need(start is not None, "the two encodings differ inside the prompt")
    assert start is not None
    first, last = default[:start], default[start + len(direct) :]
    config = subject.bundle.packaging.stated.get(CONFIG) if subject.bundle.packaging else None
    labels = ("default", "direct")
    if last:
        message = (
            f"Encoding the prompt with the default settings appends {subject.reference.decode(last)!r}. "
            "Turn off add_eos_token, also in the post-processor."
        )
        yield Violation("eos", Damage.APPENDED, message, actual=default, expected=direct, labels=labels)
    elif config and config.settings.get("add_eos_token") and tokenizer.eos_token:
        message = (
            f"{CONFIG} sets add_eos_token, so a loader or converter that reads it appends "
            f"{tokenizer.eos_token!r} to every prompt. Set it to false."
        )
        yield Violation("eos", Damage.APPENDED, message)
    if first and direct[: len(first)] != first:
        message = (
            f"The tokenizer begins every text with {subject.reference.decode(first)!r}, and the template "
            "does not write it, so apply_chat_template gives a prompt without it."
        )
        yield Violation(
            "bos", Damage.NOT_WRITTEN, message, "warning", actual=default, expected=direct, labels=labels
        )
