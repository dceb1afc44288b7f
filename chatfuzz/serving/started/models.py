"""Models without trained weights: just enough for a server to start on a real tokenizer and template."""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from shutil import rmtree
from typing import Any

from chatfuzz.data.errors import ServingError
from chatfuzz.loading.bundle import STAND_INS, Bundle
from chatfuzz.loading.files import head_of
from chatfuzz.loading.gguf_header import MAGIC, NAME, read_header
from chatfuzz.loading.tokenizer import sentencepiece_file

WIDTH, CONTEXT = 32, 32768
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _BYTE = 1, 2, 3, 4, 6
_SAMPLE = "I'm 12345 años, HTTPServer'S camelCase 中文かな e\u0301x a/b?/\n  c.\n\n\t (x) $y +z  \n"
"""Each of llama.cpp's pre-tokenizers splits it in its own way."""
_GIVE_GGUF = "Give the model's GGUF file as the source, or the address of a running server."


def write_folder(bundle: Bundle, folder: Path) -> Path:
    """What vLLM's render server needs: a tokenizer and a config."""
    tokenizer = bundle.tokenizer
    if tokenizer is None or not tokenizer.is_fast:
        raise ServingError(f"vLLM needs a tokenizer.json, and {bundle.source} has none. Give --tokenizer.")
    tokenizer.save_pretrained(folder)
    rmtree(folder / "additional_chat_templates", ignore_errors=True)
    for name, text in bundle.templates.items():
        path = folder / (
            "chat_template.jinja" if name == "default" else f"additional_chat_templates/{name}.jinja"
        )
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": CONTEXT,
        "vocab_size": len(tokenizer),
        "eos_token_id": tokenizer.eos_token_id,
        "dtype": "float32",
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gguf(bundle: Bundle, path: Path) -> Path:
    """A one-layer model with the bundle's vocabulary and templates."""
    import gguf
    import numpy

    writer = gguf.GGUFWriter(path, "llama")
    adders: dict[type, Any] = {bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
    entries = _entries(bundle)
    for key, value in entries.items():
        if value is not None:
            adders.get(type(value), writer.add_string)(key if key == NAME else f"tokenizer.ggml.{key}", value)
    writer.add_chat_template([{"name": name, "template": text} for name, text in bundle.templates.items()])
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    shapes = {"token_embd": (len(entries["tokens"]), WIDTH), "output_norm": (WIDTH,)}
    shapes |= {f"blk.0.{name}": (WIDTH,) for name in ("attn_norm", "ffn_norm")}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", numpy.full(shape, 0.02, numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _entries(bundle: Bundle) -> dict[str, Any]:
    """The vocabulary as a converter writes it, by its keys under `tokenizer.ggml.`."""
    tokenizer = bundle.tokenizer
    converted = [path for path in bundle.files.values() if head_of(path).startswith(MAGIC)]
    spm = sentencepiece_file(bundle.files)
    if converted and not (spm or "tokenizer.json" in bundle.files):
        header = read_header(converted[0])
        own = {key.removeprefix("ggml."): v for key, v in header.metadata.items() if key.startswith("ggml.")}
        if own.get("tokens"):
            return own | {NAME: header.general.get(NAME)}  # llama.cpp sets some token flags by the name.
    if tokenizer is None:
        return _bytes_alone(bundle)
    tokens = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    tokens = [token or f"[PAD{number}]" for number, token in enumerate(tokens)]
    entries = _sentencepiece(bundle.files[spm], len(tokens)) if spm else _byte_level(bundle, len(tokens))
    for number, token in tokenizer.added_tokens_decoder.items():
        if number < len(tokens) and entries["token_type"][number] == _NORMAL:
            entries["token_type"][number] = _CONTROL if token.special else _USER_DEFINED
    for key, name in {"bos": "bos", "eos": "eos", "unknown": "unk", "padding": "pad"}.items():
        entries[f"{key}_token_id"] = getattr(tokenizer, f"{name}_token_id")
    return entries | {"tokens": tokens, "add_bos_token": tokenizer.encode("")[:1] == [tokenizer.bos_token_id]}


def _bytes_alone(bundle: Bundle) -> dict[str, Any]:
    """For a bare template, whose prompts are compared as text."""
    ends = [bundle.special_tokens.get(name) or stand_in for name, stand_in in STAND_INS.items()]
    named = list(dict.fromkeys(["<unk>", *ends]))
    tokens = [*named, *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [_UNKNOWN, *[_CONTROL] * (len(named) - 1), *[_BYTE] * 256]
    entries = {"model": "llama", "tokens": tokens, "token_type": types, "scores": [0.0] * len(tokens)}
    return entries | {"bos_token_id": named.index(ends[0]), "eos_token_id": named.index(ends[1])}


def _sentencepiece(path: Path, size: int) -> dict[str, Any]:
    pieces = (
        import_module("sentencepiece.sentencepiece_model_pb2")
        .ModelProto.FromString(path.read_bytes())
        .pieces[:size]
    )
    added = size - len(pieces)
    return {
        "model": "llama",
        "scores": [piece.score for piece in pieces] + [-1000.0] * added,
        "token_type": [piece.type for piece in pieces] + [_NORMAL] * added,
    }


def _byte_level(bundle: Bundle, size: int) -> dict[str, Any]:
    backend = getattr(bundle.tokenizer, "backend_tokenizer", None)
    model = json.loads(backend.to_str())["model"] if backend else {}
    name = _pre_tokenizer(backend, model.get("ignore_merges", False)) if model.get("merges") else None
    if name is None:
        raise ServingError(f"chatfuzz cannot tell how llama.cpp would tokenize {bundle.source}. {_GIVE_GGUF}")
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    return {"model": "gpt2", "pre": name, "merges": merges, "token_type": [_NORMAL] * size}


def _pre_tokenizer(backend: Any, whole_words: bool) -> str | None:
    """llama.cpp's name for the way in which this tokenizer splits text."""
    from tokenizers import Regex, pre_tokenizers

    from chatfuzz.loading.gguf_tokenizer import PRE_TOKENIZERS

    if backend.pre_tokenizer is None:
        return None
    own = backend.pre_tokenizer.pre_tokenize_str(_SAMPLE)
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    for name, (patterns, _) in sorted(PRE_TOKENIZERS.items(), key=lambda row: row[1][1] != whole_words):
        splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
        theirs = pre_tokenizers.Sequence([*splits, to_bytes]).pre_tokenize_str(_SAMPLE)
        if [word for word, _ in theirs] == [word for word, _ in own]:
            return name
    return None
