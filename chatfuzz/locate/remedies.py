"""What to do about a finding, and where: in the template, in the model's files, or in the caller."""

from __future__ import annotations

from chatfuzz.data.damage import Damage as D
from chatfuzz.data.results import Finding
from chatfuzz.properties.base import Property

TEMPLATE, FILES, CALLER = "In the template", "In the tokenizer's files", "In the caller"
SERVER, PARSER = "In the adapter or server", "In the parser"

_BY_PROPERTY = {
    "is_chat_template": (CALLER, "use the model's chat variant, or give a chat template with --template"),
    "conflicting_modes_refused": (CALLER, "set only one of add_generation_prompt and continue_final_message"),
    "direct_equals_split": (CALLER, "encode the rendered text with add_special_tokens=False"),
    "default_encoding_keeps_one_bos": (CALLER, "encode the rendered text with add_special_tokens=False"),
    "default_encoding_keeps_the_ends": (FILES, "make add_bos_token and add_eos_token fit the template"),
    "ids_decode_to_text": (
        FILES,
        "remove the normaliser's step that changes this text, or add byte fallback",
    ),
    "ids_are_a_prefix": (CALLER, "encode the whole conversation, and never join the IDs of its pieces"),
    "text_cannot_forge_turns": (
        CALLER,
        "remove control tokens from untrusted text, or encode it as plain text",
    ),
    "sanitizing_stops_forgery": (CALLER, "also remove control tokens from schemas, keys and joined parts"),
    "markers_are_single_tokens": (FILES, "add the marker as a token, or spell it in the template as they do"),
    "terminator_stops_generation": (
        FILES,
        "add the terminator's ID to eos_token_id in generation_config.json",
    ),
    "stops_leave_answers_whole": (FILES, "take this token out of eos_token_id in generation_config.json"),
    "loaders_agree": (
        FILES,
        "export every vocabulary file again from the one that the model was trained with",
    ),
    "vocabulary_files_agree": (FILES, "export every vocabulary file again from one tokenizer"),
    "special_tokens_agree": (FILES, "name the same special tokens in every config"),
    "template_copies_agree": (FILES, "keep one copy of the template, in chat_template.jinja"),
    "tool_template_chosen": (FILES, "name the template for tools 'tool_use'"),
    "tokens_have_embeddings": (FILES, "remove the token, or resize the embeddings and vocab_size"),
    "padding_is_no_marker": (FILES, "set pad_token to a token that the template never writes"),
    "padding_changes_nothing": (CALLER, "pass the attention mask, and never derive it from the pad token"),
    "truncation_gives_a_slice": (CALLER, "drop whole messages to shorten a prompt, or truncate on the left"),
    "saved_settings_keep_prompts": (FILES, "set truncation and padding to null in tokenizer.json"),
    "markers_become_their_tokens": (FILES, "set normalized and single_word to false for this added token"),
    "markers_keep_white_space": (
        FILES,
        "set lstrip and rstrip to false for this token, and add no prefix space",
    ),
    "answers_survive_decoding": (FILES, "change the flag or setting that alters decoded text"),
    "placeholders_match_configs": (
        FILES,
        "name the placeholder that the template writes in the processor's config",
    ),
    "tokenizer_fits_template": (CALLER, "take the template and the tokenizer from one model"),
    "engines_take_the_template": (SERVER, "give it a copy of the template without what its engine lacks"),
}
"""Faults that no line of the template is to blame for."""

_REFUSE = "If the format cannot express that, refuse the request with raise_exception"
_SHAPE = "Until then, convert it in the caller"

_BY_FIELD = {
    ("system", D.LOST): f"write every system message, also one that is not first. {_REFUSE}",
    ("call", D.LOST): f"write each of message.tool_calls as the model makes it. {_REFUSE}",
    ("result", D.LOST): f"give messages of the role 'tool' a turn. {_REFUSE}",
    ("tool", D.LOST): f"write each of the tools, whatever the messages are. {_REFUSE}",
    ("assistant", D.LOST): f"keep all of the text outside reasoning, also beside a call. {_REFUSE}",
    ("parts", D.LOST): f"write the text of every part. {_SHAPE}",
    ("parts", D.CRASHED): f"join the text parts when content is a list. {_SHAPE}",
    ("parts", D.PYTHON_REPR): f"join the text parts when content is a list. {_SHAPE}",
    ("content", D.CRASHED): f"take null or absent content for an empty string. {_SHAPE}",
    ("argument", D.CRASHED): "write arguments that are a string as they are. "
    "Jinja cannot parse JSON, so where it needs an object, parse them in the caller",
    ("reasoning", D.OPENED_TWICE): "write no reasoning block of its own where the text has one",
}

_BY_DAMAGE = {
    damage: advice
    for advice, damages in {
        f"change the condition or expression that leaves it out. {_REFUSE}": (D.LOST, D.NO_PLACEHOLDER),
        "write it in one place only": (D.DUPLICATED, D.DOUBLED, D.CLOSED_TWICE, D.OPENED_TWICE),
        "write it in the order in which it was sent": (D.REORDERED, D.MISPLACED),
        "write the text as it was sent, or declare the change in the contract": (
            D.TRIMMED,
            D.LAID_OUT,
            D.ESCAPED,
        ),
        "remove the filter, slice or replacement that changes the text": (
            D.TRUNCATED,
            D.ALTERED,
            D.NORMALISED,
        ),
        "write the value with tojson, once": (D.UNESCAPED, D.PYTHON_REPR, D.RETYPED, D.MALFORMED, D.OVERRUN),
        "use tojson only on a value that is not JSON text already": (D.ESCAPED_TWICE,),
        "call tojson without ensure_ascii": (D.ASCII_ESCAPED,),
        "remove the escape filter, and join text to a safe value with ~ instead of +": (D.HTML_ESCAPED,),
        "strip the source's white space with {%- and {{-, and write the format's own": (
            D.INDENTED,
            D.SPACING,
        ),
        "write nothing for a null value": (D.NULL_PRINTED,),
        f"test whether the value is empty, and not whether it is there. {_SHAPE}": (D.DIFFERS,),
        "decide by position and role, and not by what a text or a name says": (D.REFRAMED,),
        "give each message its own turn, or the declared separator": (D.JOINED, D.SEPARATOR, D.MERGED),
        "look up a result's call by its tool_call_id": (D.MISATTRIBUTED,),
        "write the markers of the message's own role": (D.WRONG_ROLE, D.IN_ANSWER),
        "write this only when the request has any": (D.UNASKED,),
        "undo the edit, or accept the new wording with `chatfuzz approve`": (D.CHANGED,),
        "write the closing marker on every path": (D.UNCLOSED, D.ENDLESS),
        "write the opening marker on every path": (D.UNOPENED,),
        "write the assistant's header whenever add_generation_prompt is set": (D.START_MISSING,),
        "write the last header only if add_generation_prompt is set": (D.START_UNASKED,),
        "write a header only for an answer": (D.START_EXTRA, D.START_UNEXPECTED, D.FLAG_HAS_EFFECT),
        "write the last message as it was sent, with nothing of its own inside": (
            D.NOT_LAST,
            D.CLOSED,
            D.REJECTED,
        ),
        "write reasoning between its markers, and only where it is to be kept": (D.OUTSIDE_BLOCK, D.KEPT),
        "let the switch decide how the answer begins": (D.SWITCH_IGNORED, D.SWITCH_INVERTED),
        "write this token once, where the format has it": (D.MISSING, D.UNEXPECTED, D.ENDS_PROMPT),
        "write a turn alike whether or not it is the last. If the change is meant, "
        "train on each turn's own prompt": (D.ANSWER_START, D.HISTORY),
        "test that the value is there, and of this type, before it is used": (D.CRASHED,),
        "narrow the condition that raises, or declare the refusal in the contract": (D.REFUSED,),
        "refuse this request with raise_exception": (D.ACCEPTED,),
        "bound the loop or the recursion": (D.RUNAWAY,),
        "correct the syntax": (D.SYNTAX,),
        "build the prompt from the request alone": (
            D.MUTATED,
            D.UNSTABLE,
            D.MORE_THAN_DATE,
            D.UNDECLARED_DATE,
        ),
        "put {% generation %} around each answer and its terminator, and nothing else": (
            *(D.TOO_WIDE, D.TOO_NARROW, D.NO_TERMINATOR),
        ),
    }.items()
    for damage in damages
}

_OF_PATHS = {
    damage: advice
    for advice, damages in {
        "encode the rendered text with add_special_tokens=False": (D.BOS_TWICE, D.BOS_ADDED, D.EOS_APPENDED),
        "pass add_generation_prompt and continue_final_message on, and append nothing": (
            *(D.HEADER_TWICE, D.ANSWER_UNASKED, D.ANSWER_ASKED, D.PREFILL_CLOSED, D.PREFILL_DIFFERS),
        ),
        "parse a call's arguments once, and keep the order of their keys": (
            D.ARGUMENTS_AS_TEXT,
            D.ARGUMENTS_REORDERED,
        ),
        "pass chat_template_kwargs on": (D.OPTIONS_CHANGED,),
        "encode the whole prompt at once, with the model's tokenizer": (D.CONTROL_SPLIT, D.RETOKENIZED),
        "load the model's own template and vocabulary": (D.OTHER_FORMAT, D.UNKNOWN_TOKEN),
        "keep nothing of one request for the next": (D.STATE,),
    }.items()
    for damage in damages
}


def concerns_template(finding: Finding, prop: Property) -> bool:
    return finding.path == "reference" and prop.name not in _BY_PROPERTY


def remedy_for(finding: Finding, prop: Property) -> str:
    where, advice = _advice(finding, prop)
    return f"{where}: {advice}."


def _advice(finding: Finding, prop: Property) -> tuple[str, str]:
    damage: D = finding.damage  # type: ignore[assignment]  # It hashes as its member does.
    if prop.name in _BY_PROPERTY:
        return _BY_PROPERTY[prop.name]
    if finding.path == "parser":
        return PARSER, "read back what the template writes for this turn, or choose the parser for its format"
    if prop.name == "engines_agree":
        return (
            TEMPLATE,
            "write this part with what both engines do alike, or serve it with transformers' Jinja",
        )
    if finding.path != "reference":
        default = "hand the request to the template unchanged, or declare the conversion under [adapter]"
        return SERVER, _OF_PATHS.get(damage, default)
    if "developer" in finding.features and damage == D.LOST:
        return CALLER, "send a developer message with the role 'system', or teach the template that role"
    default = f"change what it writes for this request, so that {prop.name} holds"
    return TEMPLATE, _BY_FIELD.get((finding.field, damage)) or _BY_DAMAGE.get(damage, default)
