import codecs
import hashlib
import shutil

import pytest

from chatfuzz.data.errors import SourceError
from chatfuzz.loading.bundle import STAND_INS
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import is_hub_id, load
from tests import vocabularies
from tests.corpus import template_path
from tests.loading.support import ECHO, HELLO, run_python, tiny_folder, write

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 17209920\n"
NAMED = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]
MISTRAL = template_path("mistralai-Mistral-7B-Instruct-v0.2")


def render(source, case=HELLO, **options):
    return Reference(load(source, **options)).render(case)


@pytest.mark.parametrize("name", ["a.jinja", "owner-model@12ab.jinja", "template.txt"])
@pytest.mark.parametrize("saved", [b"a\nb\n", b"a\r\nb\r\n", codecs.BOM_UTF8 + b"a\nb\n"])
def test_a_bare_template_is_the_same_however_it_was_saved(tmp_path, name, saved):
    bundle = load(write(tmp_path / name, saved))
    assert bundle.templates == {"default": "a\nb\n"}
    assert (bundle.special_tokens, bundle.tokenizer, list(bundle.files)) == (STAND_INS, None, [name])


@pytest.mark.parametrize(
    ("config", "files"),
    [
        (ECHO, {}),
        (NAMED, {}),
        ({"default": "a\r\n", "rag": "b"}, {}),
        (NAMED, {"chat_template.jinja": "\ufeffa\r\nb\r"}),
        (ECHO, {"chat_template.jinja": "a", "additional_chat_templates/tool_use.jinja": "b"}),
        (ECHO, {"chat_template.json": {"chat_template": "for processors"}}),
    ],
)
def test_a_folder_gives_the_templates_and_the_choice_of_transformers(tmp_path, config, files):
    for name, content in files.items():
        write(tmp_path / name, content)
    bundle = load(tiny_folder(tmp_path, chat_template=config))
    theirs = bundle.tokenizer.chat_template
    assert bundle.templates == (theirs if isinstance(theirs, dict) else {"default": theirs})
    for tools in (None, []):
        chosen = Reference(bundle).template_for(HELLO.replace(tools=tools))
        assert chosen == bundle.tokenizer.get_chat_template(tools=tools)


def test_every_copy_of_the_template_and_the_stop_ids_are_kept(tmp_path):
    write(tmp_path / "chat_template.jinja", "a")
    write(tmp_path / "chat_template.json", {"chat_template": "b"})
    write(tmp_path / "model.safetensors", "weights")
    assert load(tiny_folder(tmp_path)).stop_ids is None
    write(tmp_path / "generation_config.json", {"eos_token_id": [1, 2]})
    bundle = load(str(tmp_path / "tokenizer_config.json"))
    copies = {"chat_template.jinja": "a", "chat_template.json": "b", "tokenizer_config.json": ECHO}
    assert bundle.template_copies == copies
    assert set(bundle.files) == {*copies, "generation_config.json", "tokenizer.json"}
    assert bundle.hashes()["chat_template.jinja"] == hashlib.sha256(b"a").hexdigest()
    assert bundle.stop_ids == {1, 2}
    assert bundle.encoders["tokenizer.json"]("Hello") == [3]


@pytest.mark.parametrize("name", ["tokenizer_config.json", "old config.JSON"])
def test_a_config_alone_gives_text_with_its_own_tokens(tmp_path, name):
    config = {"chat_template": ECHO + "{{ eos_token }}", "bos_token": None, "eos_token": {"content": "<e>"}}
    source = write(tmp_path / name, config)
    assert load(source).tokenizer is None
    assert render(source) == "Hello<e>"


def test_a_processor_template_gets_stand_ins(tmp_path):
    source = write(tmp_path / "chat_template.json", {"chat_template": ECHO})
    assert render(source) == STAND_INS["bos_token"] + "Hello"


def test_a_template_is_picked_by_name(tmp_path):
    source = tiny_folder(tmp_path, chat_template=[*NAMED[1:], {"name": "rag", "template": "documents"}])
    assert render(source, HELLO.replace(tools=[]), template_name="rag") == "documents"
    with pytest.raises(SourceError, match=r"no template named 'default'.*'rag', 'tool_use'"):
        load(source)


def test_overrides_replace_a_half_without_reading_it(tmp_path):
    model = tiny_folder(tmp_path / "model")
    write(tmp_path / "model" / "tokenizer.json", POINTER)
    other = tiny_folder(tmp_path / "other", bos_token="<e>", chat_template=None)
    write(tmp_path / "other" / "generation_config.json", {"eos_token_id": 2})
    assert render(model, tokenizer=other) == "<e>Hello"
    bundle = load(model, tokenizer=other, template=write(tmp_path / "fix.jinja", "fixed"))
    assert (bundle.templates, bundle.stop_ids) == ({"default": "fixed"}, {2})
    assert {name.split("/")[0] for name in bundle.files} == {"tokenizer", "template"}
    assert bundle.files["template/fix.jinja"] == tmp_path / "fix.jinja"
    with pytest.raises(SourceError, match="holds no tokenizer"):
        load(model, tokenizer=str(tmp_path / "fix.jinja"))


def test_a_tokenizer_is_shared_until_its_files_change(tmp_path):
    source = tiny_folder(tmp_path)
    assert load(source).tokenizer is load(source).tokenizer
    tiny_folder(tmp_path, bos_token="<e>")
    assert render(source) == "<e>Hello"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", POINTER, "Git LFS pointer"),
        ("tokenizer.json", '{"model": ', "line 1, column 11: broken JSON"),
        ("tokenizer_config.json", "{\n,}", "line 2, column 1: broken JSON"),
        ("tokenizer_config.json", "[" * 100_000, "broken JSON"),
        ("tokenizer_config.json", '\ufeff{"chat_template": "a"}', "byte order mark"),
        ("tokenizer_config.json", {"chat_template": [1]}, "wrong form"),
        ("tokenizer_config.json", {"chat_template": "\ud800"}, "surrogate"),
        ("tokenizer_config.json", {"chat_template": "a" * 2**21}, "limit of 1 MiB"),
        ("generation_config.json", {"eos_token_id": "2"}, "wrong form"),
        ("chat_template.jinja", POINTER, "Git LFS pointer"),
        ("chat_template.jinja", b"a\n\xe9", "line 2: is not UTF-8"),
        ("chat_template.jinja", "a".encode("utf-16-le"), "UTF-16"),
        ("chat_template.jinja", "a" * 2**21, "limit of 1 MiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_file_is_named_with_its_cause(tmp_path, name, content, cause):
    source = tiny_folder(tmp_path)
    path = write(tmp_path / name, content)
    with pytest.raises(SourceError, match=cause) as caught:
        load(source)
    assert path in str(caught.value)


def test_no_template_is_an_error(tmp_path):
    for source in (tiny_folder(tmp_path, chat_template=None), write(tmp_path / "empty.jinja", "\n")):
        with pytest.raises(SourceError, match="has no chat template"):
            load(source)


@pytest.mark.parametrize(
    "source", ["", "model", "./a", "a/b/c", "a/b.gguf", "a/b@1f.jinja", "models/b", "a/"]
)
def test_a_missing_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert is_hub_id("a/b-1.5B") and is_hub_id("models/b@refs/pr/1")
    assert not is_hub_id(source)
    with pytest.raises(SourceError, match="no such file or folder"):
        load(source)


def test_remote_code_runs_only_when_trusted(tmp_path):
    folder, witness = tmp_path / "model", tmp_path / "ran"
    tiny_folder(folder, tokenizer_class="Own", auto_map={"AutoTokenizer": [None, "own.Own"]})
    code = "from transformers import PreTrainedTokenizerFast\nclass Own(PreTrainedTokenizerFast): pass\n"
    write(folder / "own.py", f"{code}open({str(witness)!r}, 'w').close()")
    script = "import sys; from chatfuzz.loading.sources import load; load(sys.argv[1], trust_remote_code={})"
    refused = run_python(script.format(False), str(folder), HF_HOME=str(tmp_path))
    assert "pass --trust-remote-code" in refused.stderr
    assert refused.stdout == "" and not witness.exists()
    assert run_python(script.format(True), str(folder), HF_HOME=str(tmp_path)).stderr == ""
    assert witness.exists()


def test_the_libraries_print_nothing(tmp_path):
    script = """if True:
        import sys
        from chatfuzz.loading.reference import Reference
        from chatfuzz.loading.sources import load
        for source in sys.argv[1:]:
            Reference(load(source)).encode("Hello<e>" * 9)
    """
    sources = write(tmp_path / "a.jinja", ECHO), tiny_folder(tmp_path / "model", model_max_length=2)
    done = run_python(script, *sources, str(vocabularies.mistral_v1_folder(MISTRAL)))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_sentencepiece_folder_gives_the_published_ids():
    bundle = load(str(vocabularies.mistral_v1_folder(MISTRAL)))
    case = HELLO.replace(messages=[{"role": "user", "content": "Return the word READY."}])
    published = [1, 733, 16289, 28793, 4571, 272, 1707, 24805, 28802, 28723, 733, 28748, 16289, 28793]
    assert Reference(bundle).direct_ids(case) == published
    assert bundle.encoders["tokenizer.model"]("a  b") == [264, 28705, 287]


@pytest.mark.parametrize(
    ("folder", "text", "ids"),
    [
        (vocabularies.mistral_v3_folder, "[INST][TOOL_CALLS]", [3, 5]),
        (vocabularies.llama3_folder, "<|start_header_id|>user<|eot_id|>", [128006, 882, 128009]),
        (vocabularies.qwen_folder, "<|im_start|>user<tool_call></think>", [151644, 872, 151657, 151668]),
    ],
)
def test_the_makers_vocabularies_have_their_markers(folder, text, ids):
    assert Reference(load(str(folder(MISTRAL)))).encode(text) == ids


def test_a_tokenizer_file_alone_serves_as_an_override(tmp_path):
    tiny_folder(tmp_path / "model")
    alone = shutil.copy(tmp_path / "model" / "tokenizer.json", tmp_path / "vocabulary.json")
    bundle = load(write(tmp_path / "a.jinja", ECHO), tokenizer=str(alone))
    assert Reference(bundle).direct_ids(HELLO) == [3]
    assert "bos_token and eos_token are undefined" in bundle.notes[0]


def test_a_real_repository_loads_at_its_commit():
    bundle = load(vocabularies.SMOLLM3)
    assert (bundle.repository, bundle.revision) == (vocabularies.SMOLLM3_ID, vocabularies.SMOLLM3_REVISION)
    assert bundle.templates == {"default": bundle.tokenizer.chat_template}
    assert bundle.stop_ids == {128012}
    assert "bos_token" not in bundle.special_tokens
