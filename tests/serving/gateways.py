"""A faithful gateway, and faulty ones: each is a factory that takes the faithful one's parts."""

import html
import json
import re
import unicodedata

FAULTS = {}
"""By name: the factory, and the diagnosis that it should get."""


class Gateway:
    def __init__(self, bundle):
        self.tokenizer = bundle.tokenizer
        self.template = bundle.templates["default"]

    def text(self, request, **changes):
        request = request | changes
        options = request.pop("chat_template_kwargs", None) or {}
        messages = request.pop("messages")
        return self.tokenizer.apply_chat_template(
            messages, chat_template=self.template, tokenize=False, **request, **options
        )

    def encode(self, text, **options):
        return self.tokenizer.encode(text, **{"add_special_tokens": False} | options)

    def ids(self, request, **changes):
        return self.encode(self.text(request, **changes))


def fault(damage):
    def register(factory):
        FAULTS[factory.__name__] = factory, damage
        return factory

    return register


def on_messages(gateway, change):
    return lambda request: gateway.ids(request, messages=change(request["messages"]))


def on_text(gateway, change, roles=("system", "user", "assistant", "tool")):
    def changed(message):
        plain = message["role"] in roles and isinstance(message.get("content"), str)
        return message | {"content": change(message["content"])} if plain else message

    return on_messages(gateway, lambda messages: list(map(changed, messages)))


def on_arguments(gateway, change):
    def build(request):
        for message in request["messages"]:
            for call in message.get("tool_calls") or ():
                function = call.get("function", call)
                if isinstance(function["arguments"], dict):
                    function["arguments"] = change(function["arguments"])
        return gateway.ids(request)

    return build


def adds_special_tokens(gateway):
    return lambda request: gateway.encode(gateway.text(request), add_special_tokens=True)


@fault("EOS appended")
def appends_eos(gateway):
    return lambda request: [*gateway.ids(request), gateway.tokenizer.eos_token_id]


@fault("header added twice")
def appends_header(gateway):
    return lambda request: gateway.encode(gateway.text(request) + "<|im_start|>assistant\n")


@fault("prefill closed")
def closes_prefill(gateway):
    return lambda request: gateway.ids(request, continue_final_message=False)


@fault("assistant start missing")
def never_asks_for_an_answer(gateway):
    return lambda request: gateway.ids(request, add_generation_prompt=False)


@fault("assistant start missing")
def no_start_after_a_result(gateway):
    def build(request):
        after_result = request["messages"][-1]["role"] == "tool"
        return gateway.ids(request, **{"add_generation_prompt": False} if after_result else {})

    return build


@fault("wrong role prefix")
def results_as_user(gateway):
    return on_messages(gateway, lambda ms: [m | {"role": "user"} if m["role"] == "tool" else m for m in ms])


@fault("history cut")
def keeps_eight_messages(gateway):
    return on_messages(gateway, lambda messages: messages[-8:])


@fault("history cut")
def drops_system(gateway):
    return on_messages(gateway, lambda messages: [m for m in messages if m["role"] != "system"] or messages)


@fault("history cut")
def drops_repeated_messages(gateway):
    return on_messages(gateway, lambda ms: [m for n, m in enumerate(ms) if m not in ms[:n]])


@fault("history cut")
def truncates_at_1024_tokens(gateway):
    return lambda request: gateway.ids(request)[-1024:]


@fault("text normalised")
def composes_letters(gateway):
    return on_text(gateway, lambda text: unicodedata.normalize("NFC", text))


@fault("text normalised")
def folds_compatibility_forms(gateway):
    return on_text(gateway, lambda text: unicodedata.normalize("NFKC", text))


@fault("text normalised")
def removes_zero_width_spaces(gateway):
    return on_text(gateway, lambda text: text.replace("\u200b", ""))


@fault("text normalised")
def straightens_apostrophes(gateway):
    return on_text(gateway, lambda text: text.replace("’", "'"))


@fault("white space changed")
def strips_user_text(gateway):
    return on_text(gateway, str.strip, ["user"])


@fault("white space changed")
def converts_line_endings(gateway):
    return on_text(gateway, lambda text: text.replace("\r\n", "\n"))


@fault("text escaped")
def escapes_html_in_results(gateway):
    return on_text(gateway, lambda text: html.escape(text, quote=False), ["tool"])


@fault("characters corrupted")
def loses_astral_characters(gateway):
    return on_text(gateway, lambda text: re.sub("[\U00010000-\U0010ffff]", "?", text))


@fault("text lost")
def cuts_long_messages(gateway):
    return on_text(gateway, lambda text: text[:1000], ["user"])


@fault("number changed")
def whole_floats_as_integers(gateway):
    def number(text):
        return int(float(text)) if text.endswith(".0") else float(text)

    return on_arguments(gateway, lambda arguments: json.loads(json.dumps(arguments), parse_float=number))


@fault("arguments reordered")
def sorts_arguments(gateway):
    return on_arguments(gateway, lambda arguments: dict(sorted(arguments.items())))


@fault("calls lost")
def keeps_two_calls(gateway):
    def cut(message):
        return message | {"tool_calls": message["tool_calls"][:2]} if message.get("tool_calls") else message

    return on_messages(gateway, lambda messages: list(map(cut, messages)))


@fault("reasoning lost")
def drops_reasoning(gateway):
    def kept(message):
        return {k: v for k, v in message.items() if k not in ("reasoning_content", "reasoning", "thinking")}

    def build(request):
        if request.get("continue_final_message") not in (None, True):
            return gateway.ids(request)
        return gateway.ids(request, messages=list(map(kept, request["messages"])))

    return build


@fault("tools lost")
def keeps_one_tool(gateway):
    return lambda request: gateway.ids(request, tools=request.get("tools") and request["tools"][:1])


@fault("template arguments changed")
def ignores_template_arguments(gateway):
    return lambda request: gateway.ids(request, chat_template_kwargs=None)


@fault("control token split")
def splits_special_tokens(gateway):
    return lambda request: gateway.encode(gateway.text(request), split_special_tokens=True)


@fault("tokenized differently")
def encodes_line_by_line(gateway):
    return lambda r: [number for line in gateway.text(r).splitlines(True) for number in gateway.encode(line)]


@fault("refused")
def crashes_on_a_nul_character(gateway):
    def build(request):
        if "\\u0000" in json.dumps(request):
            raise ValueError("embedded null byte")
        return gateway.ids(request)

    return build


@fault("state kept between requests")
def remembers_the_last_tools(gateway):
    last = {}

    def build(request):
        last["tools"] = request.get("tools") or last.get("tools")
        return gateway.ids(request, **last)

    return build


@fault("state kept between requests")
def updates_its_default_arguments(gateway):
    defaults = {}

    def build(request):
        defaults.update(request.get("chat_template_kwargs", {}))
        return gateway.ids(request, chat_template_kwargs=defaults)

    return build


@fault("state kept between requests")
def caches_by_messages_alone(gateway):
    cache = {}
    return lambda request: cache.setdefault(json.dumps(request["messages"]), gateway.ids(request))


@fault("state kept between requests")
def leaves_parallel_results_behind(gateway):
    """Only a rare request leaves something, and only the next one suffers."""
    pending = []

    def build(request):
        ids = pending + gateway.ids(request)
        parallel = any(len(message.get("tool_calls") or ()) > 1 for message in request["messages"])
        pending[:] = gateway.encode("left over") if parallel else []
        return ids

    return build
