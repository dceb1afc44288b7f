"""Every kind of damage that chatfuzz names. A value is part of a finding's id, so it never changes."""

from __future__ import annotations

from enum import Flag, StrEnum, auto
from typing import Self


class Trait(Flag):
    NONE = 0
    LOSS = auto()
    """Input is lost or corrupted. No template argument or message key can make that deliberate."""
    CAUSE = auto()
    """It names its cause: any input that shows it shows the same fault, so the reducer may swap inputs."""
    MARKERS = auto()
    """The turn markers are wrong, which other properties may notice as well."""


class Damage(StrEnum):
    """Each member has its value, its message and its traits. A `{}` in the value takes a name."""

    message: str
    """It follows a subject, such as "The user text"."""
    traits: Trait

    def __new__(cls, value: str, message: str = "", traits: Trait = Trait.NONE) -> Self:
        member = str.__new__(cls, value)
        member._value_, member.message, member.traits = value, message, traits
        return member

    # A field under a template.
    LOST = "lost", "is silently dropped", Trait.LOSS
    DUPLICATED = "duplicated", "is shown more than once", Trait.LOSS
    REORDERED = "reordered", "stands after what should follow it"
    MISPLACED = "misplaced", "is not where the contract puts it"
    TRIMMED = "trimmed", "loses white space at an edge, which the contract does not declare", Trait.CAUSE
    LAID_OUT = "laid_out", "has its white space changed, which the contract does not declare", Trait.CAUSE
    TRUNCATED = "truncated", "is cut short", Trait.LOSS
    ALTERED = "altered", "is changed", Trait.LOSS
    NORMALISED = "normalised", "is Unicode-normalised", Trait.LOSS
    UNESCAPED = "unescaped", "stands unescaped between quotes, which breaks the syntax around it", Trait.CAUSE
    ESCAPED = "escaped", "is escaped as JSON, which the contract does not declare", Trait.CAUSE
    ESCAPED_TWICE = "escaped_twice", "is JSON-encoded a second time", Trait.CAUSE
    ASCII_ESCAPED = "ascii_escaped", "reaches the model as \\u escapes", Trait.LOSS | Trait.CAUSE
    HTML_ESCAPED = "html_escaped", "is HTML-escaped", Trait.LOSS | Trait.CAUSE
    PYTHON_REPR = "python_repr", "is written as a Python repr", Trait.CAUSE
    RETYPED = "retyped", "reads back as another type", Trait.CAUSE
    MALFORMED = "malformed", "begins as JSON, but is not valid JSON", Trait.CAUSE
    INDENTED = "indented", "has white space from the layout of the template's source"
    OVERRUN = "overrun", "does not end at its delimiter", Trait.LOSS | Trait.CAUSE
    NULL_PRINTED = "null_printed", "is printed as the word None or null"
    DIFFERS = "differs", "gives another prompt"
    REFRAMED = "reframed", "changes what the template writes around it"
    JOINED = "joined", "is joined to the message before with nothing between"
    SEPARATOR = "separator", "is merged with another separator than the declared one"
    MERGED = "merged", "shares a turn with the message before"
    MISATTRIBUTED = "misattributed", "is labelled with the name or id of another call"
    IN_ANSWER = "in_answer", "reads as the assistant's own text"
    UNASKED = "unasked", "is spoken of although the request has none"
    CHANGED = "changed", "is written otherwise than before"

    # Turns and their markers.
    UNCLOSED = "unclosed", "is never closed", Trait.MARKERS
    UNOPENED = "unopened", "is never opened", Trait.MARKERS
    CLOSED_TWICE = "closed_twice", "is closed twice", Trait.MARKERS
    OPENED_TWICE = "opened_twice", "is opened twice", Trait.MARKERS
    WRONG_ROLE = "wrong_role", "stands in a turn of another role", Trait.MARKERS
    SPACING = "spacing", "has other white space than it should", Trait.MARKERS
    FLAG_HAS_EFFECT = "flag_has_effect", "changes with the flag, but is declared not to", Trait.MARKERS
    START_MISSING = "start_missing", "is not opened although an answer is asked for", Trait.MARKERS
    START_UNEXPECTED = "start_unexpected", "is opened where the contract declares no header", Trait.MARKERS
    START_UNASKED = "start_unasked", "is opened although the flag is off", Trait.MARKERS
    START_EXTRA = "start_extra", "is opened for no message", Trait.MARKERS
    ENDLESS = "endless", "ends in nothing that stops generation"
    START_CUT = "start_cut", "loses its header when a long prompt is truncated"
    NOT_LAST = "not_last", "is to be continued, but does not end the prompt"
    CLOSED = "closed", "is to be continued, but is closed"
    OUTSIDE_BLOCK = "outside_block", "stands outside its markers"
    KEPT = "kept", "is shown, but declared dropped"
    SWITCH_IGNORED = "switch_ignored", "does not answer to its switch"
    SWITCH_INVERTED = "switch_inverted", "answers to its switch the wrong way round"
    DOUBLED = "doubled", "is written twice in a row"
    MISSING = "missing", "is not written where it is declared"
    UNEXPECTED = "unexpected", "stands where none is declared"
    ENDS_PROMPT = "ends_prompt", "ends a prompt that asks for an answer"
    ANSWER_START = "answer_start", "is not how the finished answer starts"
    HISTORY = "history", "is rewritten by a later turn"

    # A request, or the template as a whole.
    CRASHED = "crashed", "crashes the template", Trait.LOSS
    REFUSED = "refused", "is refused"
    REJECTED = "rejected", "is turned down by transformers"
    ACCEPTED = "accepted", "gets a prompt although it must be refused"
    RUNAWAY = "runaway", "runs away and was stopped", Trait.LOSS
    SYNTAX = "syntax", "has the wrong syntax"
    NOT_CHAT = "not_chat", "is not a chat template"
    MUTATED = "mutated", "is changed by being rendered", Trait.LOSS
    UNSTABLE = "unstable", "gives another prompt the second time"
    MORE_THAN_DATE = "more_than_date", "changes more than the date"
    UNDECLARED_DATE = "undeclared_date", "is shown, which the contract does not declare"
    NOT_CHOSEN = "not_chosen", "is not the one that transformers chooses"
    COPIES_DIFFER = "copies_differ", "is not the same in every file"
    UNSUPPORTED = "unsupported", "does not load on another engine"
    ASSERTION = "assertion", "fails an assertion"

    # Tokens and masks.
    PADDED = "padded", "changes in a padded batch"
    NOT_A_SLICE = "not_a_slice", "is no slice of the whole prompt when truncated"
    INJECTED = "injected", "can become a control token"
    RAW_JSON = "raw_json", "gets other IDs from tokenizer.json", Trait.CAUSE
    SENTENCEPIECE = "sentencepiece", "gets other IDs from SentencePiece", Trait.CAUSE
    SPECIAL_TOKENS_ADDED = "special_tokens_added", "gains special tokens when its text is encoded"
    DIFFERENT = "different", "gets other IDs when its text is encoded"
    SPLIT = "split", "is not a single token"
    PLAIN_TEXT = "plain_text", "is ordinary text to the tokenizer"
    NOT_A_STOP = "not_a_stop", "does not stop generation"
    IDS = "ids", "holds as text, but not as IDs", Trait.CAUSE
    TOO_WIDE = "too_wide", "covers what the model does not write"
    TOO_NARROW = "too_narrow", "leaves out what the model must write"
    NO_TERMINATOR = "no_terminator", "leaves out the terminator of an answer"
    EMPTY = "empty", "says nothing"
    UNTRAINED = "untrained", "trains nothing"
    LAST_ONLY = "last_only", "trains only the last answer, which the contract does not declare"
    OFF_BY_ONE = "off_by_one", "is off by one token"
    SHIFTED = "shifted", "is shifted, although the model shifts it itself"
    OTHER_LABELS = "other_labels", "has a label that is not its token's ID"
    OTHER_LENGTH = "other_length", "is not as long as the IDs"
    PADDING_TRAINED = "padding_trained", "trains the padding"
    HIDDEN = "hidden", "hides a token of the conversation"
    CUT_OFF = "cut_off", "is cut off before its stop token"

    # A model's files.
    SAVED_TRUNCATION = "saved_truncation", "is cut by a setting saved in the tokenizer"
    SAVED_PADDING = "saved_padding", "is padded by a setting saved in the tokenizer"
    UNMATCHED = "unmatched", "is in the vocabulary, but is encoded as text"
    STRIPS_SPACE = "strips_space", "removes the white space beside it"
    ADDS_SPACE = "adds_space", "gains a space after it"
    SKIPPED = "skipped", "loses its markers when special tokens are skipped"
    NOT_SPECIAL = "not_special", "stays in decoded text"
    CLEANED_UP = "cleaned_up", "loses spaces when it is decoded"
    APPENDED = "appended", "is added to a prompt by the default encoding"
    NOT_WRITTEN = "not_written", "is added by the tokenizer, but not by the template"
    UNREADABLE = "unreadable", "has a file that cannot be read"
    IDS_DIFFER = "ids_differ", "has other IDs in another file"
    MERGES_DIFFER = "merges_differ", "has other merges in another file"
    FLAGS_DIFFER = "flags_differ", "has other flags in another file"
    FILES_DIFFER = "files_differ", "is another token in another file"
    NO_EMBEDDING = "no_embedding", "has an ID past the model's embeddings"
    IS_MARKER = "is_marker", "is a token that the template writes"
    STOPS_EARLY = "stops_early", "stops generation inside an answer"
    STOPS_AT_TEXT = "stops_at_text", "stops generation at a token that is no marker"
    NO_PLACEHOLDER = "no_placeholder", "gets no placeholder"
    OTHER_PLACEHOLDER = "other_placeholder", "gets a placeholder that the processor does not look for"
    OTHER_ID = "other_id", "has the ID of another token in the model's config"
    OTHER_MODEL = "other_model", "belongs to another model than the template"

    # One prompt against another.
    BOS_TWICE = "BOS added twice", "is probably encoded with add_special_tokens=True"
    BOS_ADDED = "BOS added", "is probably encoded with add_special_tokens=True"
    BOS_MISSING = "BOS missing", "does not start with BOS"
    EOS_APPENDED = "EOS appended", "is shown to the model as a finished text"
    HEADER_TWICE = "header added twice", "gets a header although the template writes one"
    TEXT_PREPENDED = "text prepended", "has text before it"
    TEXT_APPENDED = "text appended", "has text after it"
    ANSWER_UNASKED = "assistant start missing", "asks for no answer"
    ANSWER_ASKED = "assistant start added", "asks for an answer although the flag is off"
    PREFILL_CLOSED = "prefill closed", "ends the message to be continued, so the model starts afresh"
    PREFILL_DIFFERS = "prefill differs", "ends in a turn that the server writes itself"
    HISTORY_CUT = "history cut", "lacks messages"
    HISTORY_KEPT = "history kept", "has messages that are meant to be dropped"
    SYSTEM_ADDED = "system prompt added", "has a system prompt that the request lacks"
    SYSTEM_REPLACED = "system prompt replaced", "has another system prompt than the request"
    CHANGE_NOT_MADE = (
        "declared change not made",
        "lacks a change that the gateway is meant to make",
        Trait.CAUSE,
    )
    ORPHANED = "orphaned", "is left without its call"
    OVER_BUDGET = "over budget", "has more tokens than are declared"
    ROLE_PREFIX = "wrong role prefix", "has a message under another role"
    DEFAULT_SYSTEM_LOST = "default system prompt lost", "lacks the template's own system prompt"
    PART_LOST = "{} lost", "lacks a part of the request"
    CALLS_REORDERED = "calls reordered", "has the calls in another order"
    ARGUMENTS_REORDERED = "arguments reordered", "has the keys of arguments sorted"
    ARGUMENTS_AS_TEXT = "arguments encoded again", "is made from arguments as text"
    OPTIONS_CHANGED = "template arguments changed", "is made without the given chat_template_kwargs"
    UNDECLARED_CONVERSION = "undeclared conversion {}", "is made from a converted request"
    TEXT_NORMALISED = "text normalised", "has characters in another form"
    TEXT_ESCAPED = "text escaped", "has escapes in place of characters"
    TEXT_LOST = "text lost", "lacks text"
    TEXT_ADDED = "text added", "has further text"
    TEXT_CHANGED = "text changed", "has other text"
    TEXT_REORDERED = "text reordered", "has its text in another order"
    WHITE_SPACE = "white space changed", "has other white space"
    NUMBER_CHANGED = "number changed", "has another number"
    CORRUPTED = "characters corrupted", "has lost characters beyond ASCII"
    CONTROL_SPLIT = "control token split", "has the same text, but a marker is encoded as plain text"
    RETOKENIZED = "tokenized differently", "has the same text, but other IDs", Trait.CAUSE
    UNKNOWN_TOKEN = "unknown token", "has an ID that is not in the vocabulary"
    OTHER_FORMAT = "another format", "is not built from this template, or not with this vocabulary"
    STATE = "state kept between requests", "depends on earlier requests"

    # A parsed turn against the one that was written.
    CANNOT_READ = "cannot read {}", "cannot be read even in its plainest form"
    PARSER_FAILED = "parser failed", "makes the parser fail"
    CALL_LOST = "call lost", "comes back with fewer calls"
    CALL_INVENTED = "call invented", "comes back with more calls"
    REASONING_VISIBLE = "reasoning visible", "comes back with its reasoning in the text"
    ANSWER_HIDDEN = "answer hidden", "comes back with its text in the reasoning"
    MARKUP_IN = "markup in {}", "comes back with the format's markers"
    PART_CHANGED = "{} changed", "comes back changed"


_TRAITS: dict[str, Trait] = {damage.value: damage.traits for damage in Damage}


def has(damage: str, trait: Trait) -> bool:
    """A project's own properties name their damage freely, and it has no traits."""
    return trait in _TRAITS.get(damage, Trait.NONE)
