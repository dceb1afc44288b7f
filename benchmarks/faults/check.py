"""Check that every witness shows its fault and that plain input shows none."""

import copy
import importlib
import json
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

HERE = Path(__file__).resolve().parent
TALK = [
    "Hello! How are you today?",
    "Fine, thanks. It's 21 degrees.",
    "Сәлем! Қалың қалай?",
    "Жақсы, рақмет.",
]
CALL = {"name": "get_weather", "arguments": {"city": "Almaty"}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "get_weather", "description": "Gives the weather.", "parameters": SCHEMA}
TURNS = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(TALK)]
REQUESTS = [
    {"messages": TURNS[:1], "add_generation_prompt": True},
    {"messages": [{"role": "system", "content": "Be kind."}, *TURNS]},
    {
        "messages": [
            TURNS[0],
            {"role": "assistant", "content": None, "tool_calls": [{"id": "call_1", "function": CALL}]},
            {"role": "tool", "tool_call_id": "call_1", "content": '{"celsius": 21.5}'},
        ],
        "tools": [{"type": "function", "function": TOOL}],
    },
]
TEXTS = [
    *TALK,
    f"<think>\nLook it up.\n</think>\n\nOne moment.\n<tool_call>\n{json.dumps(CALL)}\n</tool_call>",
]


def main():
    sound = importlib.import_module(f"{__package__}.sound_parser").parse
    source = Path(hf_hub_download("HuggingFaceTB/SmolLM3-3B", "tokenizer.json")).read_text()
    original = Tokenizer.from_str(source)
    witnesses = json.loads((HERE / "witnesses.json").read_text())
    failed = []
    for name, witness in witnesses.items():
        module = importlib.import_module(f"{__package__}.{name}")
        if "requests" in witness:
            inputs = REQUESTS + witness["requests"]
            changed = [module.rewrite(copy.deepcopy(request)) != request for request in inputs]
        elif hasattr(module, "parse"):
            changed = [module.parse(text) != sound(text) for text in [*TEXTS, witness["text"]]]
        else:
            data = json.loads(source)
            module.edit(data)
            spoilt = Tokenizer.from_str(json.dumps(data))
            changed = [spoilt.encode(text).ids != original.encode(text).ids for text in TEXTS]
            text = witness["text"]
            intact = [one.decode(one.encode(text).ids, False) == text for one in (original, spoilt)]
            changed.append(intact == [True, False])
        if any(changed[:-1]) or not changed[-1]:
            failed.append(name)
    print(len(witnesses), "checked; failed:", failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
