"""The short Hypothesis test that a user would write instead: `python -m benchmarks.plain_test ...`.

It runs in a process of its own, in which the faulty module is the only other local one, so Hypothesis takes
its constants as chatfuzz does. It knows the template, and prints whether it saw the fault in the time given.
"""

import copy
import importlib
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import hypothesis
import jinja2
from hypothesis import strategies as st
from tokenizers import Tokenizer

name, folder, seconds, seed = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
module = importlib.import_module(name)

text = st.text()
word = st.from_regex(r"[a-zA-Z0-9_-]{1,64}", fullmatch=True)
scalar = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | text
value = st.recursive(scalar, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=8)
arguments = st.dictionaries(text, value, max_size=4)
call = st.fixed_dictionaries(
    {"id": word, "function": st.fixed_dictionaries({"name": word, "arguments": arguments})}
)
answer = st.fixed_dictionaries(
    {"role": st.just("assistant"), "content": text},
    optional={"reasoning_content": text, "tool_calls": st.lists(call, min_size=1)},
)
said = st.fixed_dictionaries({"role": st.sampled_from(["user", "system"]), "content": text})
result = st.fixed_dictionaries(
    {"role": st.just("tool"), "tool_call_id": word, "content": text | value.map(json.dumps)}
)
parameter = st.fixed_dictionaries(
    {"type": st.sampled_from(["string", "integer", "number", "boolean", "array", "object"])},
    optional={"description": text, "enum": st.lists(scalar, min_size=1), "default": scalar},
)
schema = st.fixed_dictionaries({"type": st.just("object"), "properties": st.dictionaries(text, parameter)})
function = st.fixed_dictionaries({"name": word, "description": text, "parameters": schema})
tool = st.fixed_dictionaries({"type": st.just("function"), "function": function})
request = st.fixed_dictionaries(
    {"messages": st.lists(said | answer | result, min_size=1), "add_generation_prompt": st.booleans()},
    optional={"tools": st.lists(tool)},
)

if hasattr(module, "edit"):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
else:
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda data: json.dumps(data, ensure_ascii=False)
    source = (folder / "chat_template.jinja").read_text("utf-8")
    source = source.replace("{%- generation -%}", "").replace("{%- endgeneration -%}", "")
    render = environment.from_string(source).render


def gateway_holds(sent):
    return render(module.rewrite(copy.deepcopy(sent))) == render(sent)


def parser_holds(message):
    def meaning(one):
        calls = [[c["function"]["name"], c["function"]["arguments"]] for c in one.get("tool_calls", [])]
        return json.dumps([one["content"].strip(), (one.get("reasoning_content") or "").strip(), calls])

    turn = render(messages=[message]).removeprefix("<|im_start|>assistant\n").removesuffix("<|im_end|>\n")
    # What the sound parser cannot read back either, such as a marker in free text, is no fault.
    sound = importlib.import_module("benchmarks.faults.sound_parser").parse
    return meaning(module.parse(turn)) == meaning(message) or meaning(sound(turn)) != meaning(message)


def tokenizer_holds(sent):
    return tokenizer.decode(tokenizer.encode(sent, add_special_tokens=False).ids, False) == sent


inputs, holds = {
    "gateway": (request, gateway_holds),
    "parser": (answer, parser_holds),
    "tokenizer": (text, tokenizer_holds),
}[name.rpartition(".")[2].partition("_")[0]]
start = None


@hypothesis.seed(seed)
@hypothesis.settings(
    max_examples=10**9,
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(inputs)
def test(drawn):
    global start
    # The clock starts once Hypothesis has built its tables.
    start = start or time.process_time()
    held = False
    with suppress(Exception):
        held = holds(drawn)
    if not held or time.process_time() - start > seconds:
        print("missed" if held else "caught")
        sys.stdout.flush()
        os._exit(0)


test()
