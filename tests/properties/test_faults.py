"""Each property catches its faults within the default budget, and passes something sound."""

from functools import cache
from importlib.metadata import version

import pytest

from chatfuzz.engine.run import run
from chatfuzz.properties.catalogue import by_topic
from tests.properties.faults import FAULTS
from tests.properties.sound import FORMATS, PASSES
from tests.properties.test_invariants import PAIRS
from tests.variants import CHATML, bundle_of, errors, hunt, named, summary

# These need an approved template or a second path, and have their pairs beside those.
ELSEWHERE = ("layout", "adapter", "labels", "engines", "parsers")
ELSEWHERE += ("served", "served_markers")  # In tests/serving/test_expected.py.
ELSEWHERE += ("pairing", "token_settings", "configs", "placeholders")  # In tests/loading.
INFERRED_ONLY = ("is_chat_template", "conversation_can_go_on")
PROPERTIES = [prop.name for topic, own in by_topic().items() if topic not in ELSEWHERE for prop in own]


def each(faults):
    return pytest.mark.parametrize("fault", faults, ids=[f"{f.property}-{f.name}" for f in faults])


def skip_unless_it_can_run(name):
    if name == "sanitizing_stops_forgery" and not hasattr(
        bundle_of("chatml").tokenizer, "sanitize_control_tokens"
    ):
        pytest.skip("this transformers cannot sanitize")


@cache
def sound_result(variant, inferred):
    return run(variant.target(inferred), examples=160)


@each([fault for fault in FAULTS if fault.property != "is_chat_template"])
def test_caught_under_the_contract(fault):
    skip_unless_it_can_run(fault.property)
    if fault.name == "field continued after its block" and version("transformers").startswith("4."):
        pytest.skip("this transformers continues no field but content")
    wanted = (fault.field, fault.damage, fault.severity)
    finding = hunt(
        fault.variant.target(),
        lambda f: (f.field, f.damage, f.severity) == wanted,
        properties=named(fault.property),
    )
    assert finding.message and finding.why


@each([fault for fault in FAULTS if fault.evident])
def test_caught_with_no_contract(fault):
    """Inference may read a faulty format in another way, so any error will do: the sound ones have none."""
    skip_unless_it_can_run(fault.property)
    target = fault.variant.target(inferred=True)
    own = named(fault.property)
    try:
        hunt(target, lambda f: f.severity == fault.severity, properties=own)
    except AssertionError:
        if fault.severity != "error":
            raise
        hunt(target, lambda f: f.severity == "error")


@pytest.mark.parametrize("name", PROPERTIES)
def test_every_property_has_a_fault_and_passes_something_sound(name):
    faulty = {fault.property for fault in FAULTS} | {pair.kind.split()[0] for pair in PAIRS.values()}
    assert name in faulty, "add a fault for it to faults.py"
    skip_unless_it_can_run(name)
    tally = sound_result(PASSES.get(name, CHATML), name in INFERRED_ONLY).properties[name]
    assert (tally.checked > 0, tally.violated, tally.not_run) == (True, 0, None)


@pytest.mark.parametrize("inferred", [False, True], ids=["declared", "inferred"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_sound_format_has_no_error(name, inferred):
    result = sound_result(FORMATS[name], inferred)
    assert result.properties["messages_kept"].checked > 100
    assert summary(errors(result)) == []
