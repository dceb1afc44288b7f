"""Model folders and GGUF files with makers' real vocabularies. Folders are shared: copy one to change it."""

import hashlib
import json
import shutil
import tempfile
from importlib.metadata import distribution, version
from pathlib import Path

from filelock import FileLock

from chatfuzz.loading.quiet import import_transformers

SMOLLM2_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
SMOLLM2 = f"{SMOLLM2_ID}@{SMOLLM2_REVISION}"
SMOLLM3_ID = "HuggingFaceTB/SmolLM3-3B"
SMOLLM3_REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
SMOLLM3 = f"{SMOLLM3_ID}@{SMOLLM3_REVISION}"

_CACHE = Path(__file__).parent.parent / ".pytest_cache" / "vocabularies"

_LLAMA3_SPECIAL = [
    f"<|{name}|>"
    for name in [
        *["begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1"],
        *["finetune_right_pad_id", "reserved_special_token_2", "start_header_id", "end_header_id"],
        *["eom_id", "eot_id", "python_tag"],
        *[f"reserved_special_token_{number}" for number in range(3, 248)],
    ]
]
_QWEN_SPECIAL = [
    f"<|{name}|>"
    for name in [
        *["endoftext", "im_start", "im_end", "object_ref_start", "object_ref_end", "box_start", "box_end"],
        *["quad_start", "quad_end", "vision_start", "vision_end", "vision_pad", "image_pad", "video_pad"],
    ]
]
_QWEN_PLAIN = [
    *["<tool_call>", "</tool_call>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|fim_pad|>"],
    *["<|repo_name|>", "<|file_sep|>", "<tool_response>", "</tool_response>", "<think>", "</think>"],
]


def mistral_v1_folder(template=None):
    """`tokenizer.model` and its config alone, so transformers converts it on loading."""
    return _folder(_mistral_v1, template)


def mistral_v3_folder(template=None):
    return _folder(_mistral_v3, template)


def llama3_folder(template=None):
    return _folder(_llama3, template)


def qwen_folder(template=None):
    """With Qwen3's added tokens, of which Qwen2.5 lacks the last four."""
    return _folder(_qwen, template)


def shipped(package, name):
    """A package's data file, found without importing the package."""
    return Path(distribution(package).locate_file(name))


def _folder(build, template):
    text = b"" if template is None else Path(template).read_bytes()
    key = hashlib.sha256(Path(__file__).read_bytes() + version("transformers").encode() + text).hexdigest()
    folder = _CACHE / f"{build.__name__.strip('_')}-{key[:16]}"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = Path(tempfile.mkdtemp(dir=_CACHE))
            if template is None:
                build(draft)
            else:
                for file in _folder(build, None).iterdir():
                    (draft / file.name).hardlink_to(file)
                (draft / "chat_template.jinja").write_bytes(text)
            draft.rename(folder)
    return folder


def _configure(folder, stop_ids, **config):
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stop_ids}))


def _mistral(folder, name, **config):
    shutil.copy(shipped("mistral-common", f"mistral_common/data/{name}"), folder / "tokenizer.model")
    tokens = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    _configure(
        folder, 2, tokenizer_class="LlamaTokenizer", legacy=False, add_bos_token=True, **tokens, **config
    )


def _mistral_v1(folder):
    _mistral(folder, "tokenizer.model.v1")


def _mistral_v3(folder):
    name = "mistral_instruct_tokenizer_240323.model.v3"
    pieces = _pieces(shipped("mistral-common", f"mistral_common/data/{name}"))
    added = {
        number: {"content": piece.piece, "special": piece.type != piece.USER_DEFINED, "normalized": False}
        for number, piece in enumerate(pieces)
        if piece.type in (piece.UNKNOWN, piece.CONTROL, piece.USER_DEFINED)
    }
    _mistral(folder, name, added_tokens_decoder=added)


def _pieces(path):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    return ModelProto.FromString(path.read_bytes()).pieces


def _converted(path, special, digits):
    import_transformers()
    from tokenizers import AddedToken
    from transformers.convert_slow_tokenizer import TikTokenConverter

    converter = TikTokenConverter(str(path))
    converter.pattern = converter.pattern.replace(r"\p{N}{1,3}", digits)
    # transformers 4 and 5 name this differently.
    converter.additional_special_tokens = converter.extra_special_tokens = []
    backend = converter.converted()
    backend.add_special_tokens([AddedToken(token, normalized=False, special=True) for token in special])
    return backend


def _llama3(folder):
    from tokenizers import processors

    path = shipped("llama-models", "llama_models/llama3/tokenizer.model")
    backend = _converted(path, _LLAMA3_SPECIAL, r"\p{N}{1,3}")
    bos = "<|begin_of_text|>"
    add_bos = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=[(bos, 128000)])
    backend.post_processor = processors.Sequence([backend.post_processor, add_bos])
    backend.save(str(folder / "tokenizer.json"), pretty=False)
    tokens = {"bos_token": bos, "eos_token": "<|eot_id|>"}
    _configure(folder, [128001, 128008, 128009], tokenizer_class="PreTrainedTokenizerFast", **tokens)


def _qwen(folder):
    from tokenizers import AddedToken, normalizers

    backend = _converted(shipped("qwen-agent", "qwen_agent/utils/qwen.tiktoken"), _QWEN_SPECIAL, r"\p{N}")
    backend.add_tokens([AddedToken(token, normalized=False) for token in _QWEN_PLAIN])
    backend.normalizer = normalizers.NFC()
    backend.save(str(folder / "tokenizer.json"), pretty=False)
    tokens = {"bos_token": None, "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    _configure(folder, [151645, 151643], tokenizer_class="PreTrainedTokenizerFast", **tokens)


def gguf_vocabulary(source, pre=None):
    """A source's or a bundle's vocabulary as a converter writes it: the entries under `tokenizer.ggml.`."""
    from chatfuzz.loading.folder import Folder
    from chatfuzz.loading.sources import load

    found = source
    if isinstance(source, str | Path):
        found = Folder(Path(source)).vocabulary() if Path(source).is_dir() else load(source)
    tokenizer = found.tokenizer
    added = {n: 3 if token.special else 4 for n, token in tokenizer.added_tokens_decoder.items()}
    if "tokenizer.model" in found.files:
        pieces = _pieces(found.files["tokenizer.model"])
        entries = {
            "model": "llama",
            "tokens": [piece.piece for piece in pieces],
            "scores": [piece.score for piece in pieces],
            "token_type": [piece.type for piece in pieces],
        }
    else:
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        entries = {
            "model": "gpt2",
            "tokens": tokenizer.convert_ids_to_tokens(range(len(tokenizer))),
            "token_type": [added.get(number, 1) for number in range(len(tokenizer))],
            "merges": [" ".join(pair) for pair in merges],
        }
    for key, name in {"bos": "bos", "eos": "eos", "unknown": "unk", "padding": "pad"}.items():
        entries[f"{key}_token_id"] = getattr(tokenizer, f"{name}_token_id")
    return entries | {"pre": pre, "add_bos_token": tokenizer.encode("") == [tokenizer.bos_token_id]}


def with_markers(entries, *markers, **changes):
    """The vocabulary with further control tokens."""
    more = {"tokens": markers, "token_type": [3] * len(markers), "scores": [0.0] * len(markers)}
    return entries | {key: [*entries[key], *more[key]] for key in more if key in entries} | changes


def gguf_writer(path, entries, templates, *, architecture="llama", name=None, **options):
    """A writer that has the tokenizer's entries. `templates` is a text, or texts by name."""
    import gguf

    writer = gguf.GGUFWriter(path, architecture, **options)
    if name:
        writer.add_name(name)
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
    for key, value in entries.items():
        if value is not None:
            adders[type(value)](f"tokenizer.ggml.{key}", value)
    named = {"default": templates} if isinstance(templates, str) else templates
    writer.add_chat_template([{"name": key, "template": text} for key, text in named.items()])
    return writer


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_entries(path, entries, templates, *, tensors=1, **options):
    """A GGUF file with small tensors of no use."""
    import numpy

    writer = gguf_writer(path, entries, templates, **options)
    for number in range(tensors):
        writer.add_tensor(f"blk.{number}.attn_norm.weight", numpy.ones(1024, numpy.float32))
    finish_gguf(writer)
    return Path(path)


def write_gguf(path, source, *, pre=None, template=None):
    """Write a source's vocabulary and templates as a GGUF file.

    `pre` is llama.cpp's name for a BPE vocabulary's pre-tokenizer. `template` is a text, or texts by name.
    """
    from chatfuzz.loading.sources import load

    templates = load(str(source)).templates if template is None else template
    return write_entries(path, gguf_vocabulary(str(source), pre), templates)
