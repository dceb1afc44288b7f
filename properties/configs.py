"""The files of one model say the same about its tokens, and suit its template."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.damage import Damage
from chatfuzz.inference.atoms import markers
from chatfuzz.inference.prober import find
from chatfuzz.loading.packaging import id_of, text_of
from chatfuzz.loading.stated import CONFIG, GENERATION, MODEL, TOKEN_MAP, TOKENIZER, Stated
from chatfuzz.properties.base import Violation, invariant, need_tokenizer, require
from chatfuzz.properties.usual import listed, packaging_of, tokenizer_of, tokens_in, usual, usual_prompts
from chatfuzz.rendering.rendering import Rendering
from chatfuzz.rendering.twin import any_of

_FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")


@invariant(once=True)
def vocabulary_files_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Servers and converters each read other files, so a stale one gives the model other IDs there."""
    need_tokenizer(rendering)
    conflicts = packaging_of(rendering).conflicts
    for damage in dict.fromkeys(conflict.damage for conflict in conflicts):
        message = " ".join(conflict.message for conflict in conflicts if conflict.damage == damage)
        yield Violation("vocabulary", damage, message, "warning" if damage == Damage.UNREADABLE else None)
    if not conflicts and (violation := _encoded_otherwise(rendering) or _flagged_otherwise(rendering)):
        yield violation


def _encoded_otherwise(rendering: Rendering) -> Violation | None:
    """Only around markers: where plain text already differs, `loaders_agree` names the cause."""
    reference = rendering.subject.reference
    raw = rendering.subject.bundle.encoders.get(TOKENIZER)
    for text in usual_prompts(rendering) if raw else ():
        assert raw is not None
        ids, other = reference.encode(text), raw(text)
        tokens = dict(tokens_in(rendering, text))
        plain = [piece.strip() for piece in any_of(tuple(tokens)).split(text)[::2]]
        if (
            ids != other
            and set(tokens.values()) <= set(ids)
            and all(reference.encode(p) == raw(p) for p in plain)
        ):
            message = (
                f"Around the template's markers, AutoTokenizer and {TOKENIZER} alone give different IDs."
            )
            if unknown := [token for token, number in tokens.items() if raw(token) != [number]]:
                message += f" {TOKENIZER} lacks {listed(unknown)}."
            elif flagged := _flagged_otherwise(rendering):
                message += f" {flagged.message}"
            labels = ("AutoTokenizer", TOKENIZER)
            return Violation("marker", Damage.IDS_DIFFER, message, actual=ids, expected=other, labels=labels)
    return None


def _flagged_otherwise(rendering: Rendering) -> Violation | None:
    stated = packaging_of(rendering).stated
    first, second = (stated.get(name, Stated()).added for name in (TOKENIZER, CONFIG))
    for token, _ in tokens_in(rendering, "".join(usual_prompts(rendering))):
        for flag in _FLAGS:
            one, other = (added.get(token, {}).get(flag) for added in (first, second))
            if {one, other} == {True, False}:
                on, off = (TOKENIZER, CONFIG) if one else (CONFIG, TOKENIZER)
                message = f"{token!r} has {flag} set in {on} and not in {off}."
                return Violation("marker", Damage.FLAGS_DIFFER, message, "warning")
    return None


@invariant(once=True)
def special_tokens_agree(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Each program takes BOS, EOS and padding from another file, so one starts, stops or masks wrongly."""
    need_tokenizer(rendering)
    bundle, stated = rendering.subject.bundle, packaging_of(rendering).stated
    tokenizer = bundle.tokenizer
    assert tokenizer is not None
    files = [name for name in (CONFIG, TOKEN_MAP, GENERATION, MODEL) if name in stated]
    require(files, "the source has no config files")

    def shown(name: str, use: str) -> str:
        named = stated[name].tokens[use]
        words = (f"{text_of(tokenizer, t)!r} (ID {t})" if isinstance(t, int) else repr(t) for t in named)
        return f"{' or '.join(words)} in {name}"

    for use in ("bos", "eos", "pad"):
        named = {name: stated[name].tokens[use] for name in files if use in stated[name].tokens}
        ids = {name: {id_of(tokenizer, token) for token in tokens} for name, tokens in named.items()}
        # Generation may stop at several tokens, of which the other files name any one.
        stops = ids.get(GENERATION, ids.get(MODEL, set())) if use == "eos" else set()
        pairs = [(a, b) for a, b in combinations(ids, 2) if ids[a].isdisjoint(ids[b])]
        pairs = [
            (a, b)
            for a, b in pairs
            if (a == CONFIG and b == TOKEN_MAP) or not (ids[a] & stops and ids[b] & stops)
        ]
        # What fills a batch under its mask matters to the tokenizer alone.
        pairs = [pair for pair in pairs if use != "pad" or pair == (CONFIG, TOKEN_MAP)]
        if pairs:
            # Which of the tokenizer's two files wins depends on the loader. The model's are often just stale.
            serious = pairs[0] == (CONFIG, TOKEN_MAP) and use != "pad"
            message = f"The {use}_token is {shown(pairs[0][0], use)}, and {shown(pairs[0][1], use)}."
            yield Violation(use, Damage.FILES_DIFFER, message, None if serious else "warning")

    asked = stated.get(CONFIG, Stated()).settings.get("add_bos_token")
    if TOKENIZER in stated and isinstance(asked, bool) and (bos := bundle.special_tokens.get("bos_token")):
        added = _mentions(stated[TOKENIZER].settings.get("post_processor"), bos)
        if added != asked:
            message = (
                f"add_bos_token is {str(asked).lower()} in {CONFIG}, and the post-processor in {TOKENIZER} "
                f"{'adds' if added else 'does not add'} {bos!r}."
            )
            yield Violation("bos", Damage.FLAGS_DIFFER, message, "warning")


def _mentions(value: object, token: str) -> bool:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in ("pair", "special_tokens")]
    return any(_mentions(inner, token) for inner in value) if isinstance(value, list) else value == token


@invariant(once=True)
def tokens_have_embeddings(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """A token was added to the tokenizer and not to the model, which fails with an index out of range."""
    tokenizer = tokenizer_of(rendering)
    size = packaging_of(rendering).stated.get(MODEL, Stated()).settings.get("vocab_size")
    require(type(size) is int, f"no {MODEL} states the size of the vocabulary")
    assert size is not None
    # A model may embed its media placeholders apart from its text.
    media = "".join(contract.content.media.values())
    written = [n for text in usual_prompts(rendering) for n in rendering.subject.reference.encode(text)]
    for field, numbers in (("marker", written), ("pad", [tokenizer.pad_token_id or 0])):
        beyond = {str(tokenizer.convert_ids_to_tokens(n)): n for n in numbers if n >= size}
        if beyond := {token: number for token, number in beyond.items() if token not in media}:
            message = (
                f"{MODEL} has a vocab_size of {size}, and so no embedding for {listed(list(beyond))} "
                f"(from ID {min(beyond.values())})."
            )
            yield Violation(field, Damage.NO_EMBEDDING, message, "warning" if field == "pad" else None)
            return


@invariant(severity="warning", once=True)
def padding_is_no_marker(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Trainers that mask padding by its ID also mask this marker, so a fine-tune never learns to write it.
    If it ends answers, the fine-tune never stops."""
    pad = tokenizer_of(rendering).pad_token
    require(pad, "the tokenizer has no pad token")
    if any(token == pad for text in usual_prompts(rendering) for token, _ in tokens_in(rendering, text)):
        yield Violation("pad", Damage.IS_MARKER, f"The pad token is {pad!r}, which the template also writes.")


@invariant(once=True)
def stops_leave_answers_whole(rendering: Rendering, contract: Contract) -> Iterator[Violation]:
    """Generation stops at a token that the model writes on its way, so answers and calls are cut short."""
    tokenizer, subject = tokenizer_of(rendering), rendering.subject
    stops = subject.bundle.stop_ids
    require(stops, "the source states no stop tokens")
    assert stops is not None
    for outline, first in (("user think+assistant", "reasoning"), ("tools user call", "call_name")):
        ended = usual(rendering, outline)
        start = find(ended.located, first) if ended else None
        if ended is None or start is None:
            continue
        firsts = [anchors[0] for anchors in ended.located.shown.values()]
        text, end = ended.located.text, max(a.end for a in firsts if a.message == start.message)
        # Some formats end reasoning as they end any turn, and the caller then asks again.
        ending = dict(tokens_in(rendering, text[end:]))
        for token, number in tokens_in(rendering, text[start.end : end]):
            if number in stops and token not in ending:
                message = f"{token!r} (ID {number}) is a stop ID, and stands in the middle of an answer."
                yield Violation("terminator", Damage.STOPS_EARLY, message)
                return
    for number in sorted(stops - tokenizer.added_tokens_decoder.keys()):
        piece = subject.reference.decode([number]) if 0 <= number < len(tokenizer) else None
        if piece is None or not markers(piece):
            what = "not in the vocabulary" if piece is None else f"the ordinary text {piece!r}"
            yield Violation("terminator", Damage.STOPS_AT_TEXT, f"The stop ID {number} is {what}.", "warning")
            return
