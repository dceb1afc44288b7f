"""A wire shape, a server and a kind of damage each stand in one place."""

from importlib import import_module

import pytest

from chatfuzz.compare.conversions import STEPS
from chatfuzz.data.build import conversation
from chatfuzz.data.damage import Damage
from chatfuzz.data.errors import LibraryError, ServingError
from chatfuzz.data.features import features_of
from chatfuzz.data.shapes import SHAPES, WAYS, Usual, canonical
from chatfuzz.engine.run import run
from chatfuzz.engine.stream import swept_cases
from chatfuzz.loading.internals import frozen_clock
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.syntax import Syntax
from chatfuzz.serving import registry
from chatfuzz.serving.functions import FunctionAdapter
from tests.variants import CHATML, errors, named

HOSTS = [conversation("user think+assistant user assistant"), conversation("tools system user call result")]


@pytest.mark.parametrize(("shape", "way"), WAYS, ids=lambda value: getattr(value, "name", value))
def test_each_shape_is_made_recognised_swept_and_undone(shape, way):
    usual, subject = Usual(reasoning="reasoning_content"), CHATML.target().subject
    made = [case for host in HOSTS if (case := shape.made(host, way)).key != host.key]
    assert made
    for case in made:
        plain, found = canonical(case, usual)
        assert list(found) == [shape.name] and canonical(plain, usual) == (plain, {})
        assert shape.feature is None or shape.feature in features_of(case) - features_of(plain)
    assert any(shape.name in subject.render(case).shapes for case in swept_cases(subject))
    assert set(shape.conversions) <= STEPS.keys() and SHAPES[shape.name] is shape


def test_each_kind_of_damage_has_its_own_value_and_a_message():
    assert len(Damage.__members__) == len(list(Damage))
    assert all(damage.message for damage in Damage)


def test_a_server_registers_itself():
    own = registry.Registry("adapter", FunctionAdapter)
    own("mine:URL")(lambda spec: spec.rest)
    assert own.open("mine:http://127.0.0.1:1", CHATML.bundle()) == "http://127.0.0.1:1"
    with pytest.raises(ServingError, match="Give one of: module:function, mine:URL"):
        own.open("mine", CHATML.bundle())


@pytest.mark.parametrize(
    ("module", "name", "use"),
    [
        ("transformers.utils.chat_template_utils", "datetime", lambda: frozen_clock().__enter__()),
        (
            "transformers.utils.chat_template_utils",
            "render_jinja_template",
            lambda: Reference(CHATML.bundle()).render_keeping_nulls(HOSTS[0]),
        ),
        ("jinja2.lexer", "ignored_tokens", lambda: Syntax("text")),
    ],
)
def test_a_library_that_lacks_a_private_part_is_named(monkeypatch, module, name, use):
    monkeypatch.delattr(import_module(module), name)
    with pytest.raises(LibraryError, match=f"has no {module}.{name}, which chatfuzz needs"):
        use()


def test_a_tokenizer_config_can_set_the_two_paths_apart():
    """transformers then encodes the markers as text, and a server that reads tokenizer.json does not."""
    split = CHATML.file("tokenizer_config.json", {"split_special_tokens": True})
    for variant, found in ((CHATML, []), (split, ["different"])):
        result = run(variant.target(inferred=True), examples=0, properties=named("direct_equals_split"))
        assert [finding.damage for finding in errors(result)] == found
