"""Models without trained weights: just enough for a server to start on a real tokenizer."""

import json

import gguf
import numpy

from tests.vocabularies import finish_gguf, gguf_vocabulary, gguf_writer

WIDTH, CONTEXT = 32, 32768


def write_folder(bundle, folder):
    """What vLLM's render server needs: a tokenizer and a config."""
    bundle.tokenizer.save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(bundle.templates["default"], encoding="utf-8")
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": CONTEXT,
        "vocab_size": len(bundle.tokenizer),
        "eos_token_id": bundle.tokenizer.eos_token_id,
        "dtype": "float32",
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gguf(bundle, pre_tokenizer, path):
    """A one-layer model with the bundle's vocabulary and template."""
    entries = gguf_vocabulary(bundle, pre_tokenizer)
    writer = gguf_writer(path, entries, bundle.templates["default"])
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
    random = numpy.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype(numpy.float32))
    finish_gguf(writer)
    return path
