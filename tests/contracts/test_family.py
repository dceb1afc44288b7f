import pytest

from chatfuzz.contracts.family import bundled_folder, load_family
from chatfuzz.data.errors import ContractError
from chatfuzz.engine.target import open_target
from tests.variants import EMBEDDED, model_folder


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        folder = tmp_path / "families" / name
        folder.mkdir(parents=True)
        (folder / "family.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder

    return write


def refusal_of(folder):
    with pytest.raises(ContractError) as caught:
        load_family(folder)
    return str(caught.value)


def test_extends_takes_what_the_file_leaves_unsaid_but_never_the_source(write):
    write("base", 'extends = "inst"\n[tools]\nparallel = true\n')
    contract = load_family(write("tuned", 'extends = "base"\n[turns.user]\nopen = "[ASK]"\n')).contract
    assert (contract.tools.parallel, contract.tools.call_id) == (True, "nine_alphanumeric")
    assert (contract.turns.user.open, contract.turns.user.close) == ("[ASK]", "[/INST]")
    assert contract.source is None


def test_a_rule_replaces_the_inherited_one_whole(write):
    rule = load_family(write("own", 'extends = "inst"\n[roles]\nsystem = "accept"\n')).contract.roles.system
    assert (rule.policy, rule.separator) == ("accept", None)


def test_a_family_may_extend_the_bundled_one_of_its_name(write):
    assert load_family(write("inst", 'extends = "inst"\n')).contract.tokens.bos == "start"


def test_a_cycle_is_refused(write):
    write("b", 'extends = "a"\n')
    assert "circle" in refusal_of(write("a", 'extends = "b"\n'))


def test_a_mistake_in_a_base_names_the_base(write):
    base = write("base", "[tools]\nparalel = true\n")
    assert refusal_of(write("child", 'extends = "base"\n')).startswith(str(base / "family.toml"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[tools]\nparalel = true\n", ["tools.paralel", "'parallel'"]),
        ("[tokns]\n", ["tokns", "'tokens'"]),
        ('[turns.user]\nopn = "x"\n', ["turns.user.opn", "'open'"]),
        ('[roles]\nsystem = { policy = "merge", seperator = " " }\n', ["seperator", "'separator'"]),
        ('[roles]\nsystem = "merge"\n', ["roles.system", "needs a separator"]),
        ('[roles]\nsystem = "move"\n', ["roles.system", "needs a place"]),
        ('[tokens]\nbos = "first"\n', ["tokens.bos", "'start'"]),
        ('[refusals]\nfeatures = [["paralel"]]\n', ["refusals.features", "paralel"]),
        ('extends = "chatlm"\n', ["extends", "'chatml'"]),
        ("format = 99\n[future]\n", ["newer", "Upgrade"]),
        ("format = 1\n[tools\n", ["not valid TOML", "line 2"]),
        ("format = 1\n".encode("utf-16"), ["UTF-8"]),
    ],
)
def test_a_mistake_names_the_file_the_place_and_the_remedy(write, content, words):
    folder = write("own", content)
    message = refusal_of(folder)
    assert [word for word in (str(folder / "family.toml"), *words) if word not in message] == []


@pytest.mark.parametrize("name", EMBEDDED)
def test_a_bom_and_crlf_change_nothing(write, name):
    clean = (bundled_folder() / name / "family.toml").read_bytes()
    saved = write("saved", b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"))
    assert load_family(saved).contract == load_family(name).contract


def test_a_reasoning_field_that_the_template_never_reads_is_a_configuration_error(write):
    family = load_family(write("own", 'extends = "channels"\n[reasoning]\nfield = "reasoning_content"\n'))
    with pytest.raises(ContractError, match=r"reasoning\.field.*never reads 'reasoning_content'"):
        open_target(str(model_folder("channels")), family)


def test_a_comment_that_names_the_field_does_not_read_it(write):
    family = load_family(write("own", 'extends = "chatml"\n[reasoning]\nfield = "reasoning"\n'))
    with pytest.raises(ContractError, match="never reads 'reasoning'"):
        open_target(str(model_folder("chatml")), family)


def test_a_base_has_no_model_to_check(write):
    with pytest.raises(ContractError, match=r"no \[source\]"):
        open_target(None, load_family(write("base", 'extends = "inst"\n')))


def test_an_empty_file_is_no_contract(tmp_path):
    (tmp_path / "family.toml").write_text("# Nothing yet.\n", encoding="utf-8")
    with pytest.raises(ContractError, match="declares nothing"):
        load_family(tmp_path)
