"""A prompt is compared with its twin's, and each difference is named."""

import pytest

from chatfuzz.contracts.contract import Contract
from chatfuzz.data.build import message
from chatfuzz.data.case import Case
from chatfuzz.engine.target import target_of
from tests.variants import bundle_of

TEXT = ' a "b" <c> й\u0306 '


def rendered(expression, *texts, **content):
    template = f"{{% for m in messages %}}{{% set t = m.content %}}<|go|>{expression}<|stop|>{{% endfor %}}"
    subject = target_of(bundle_of("chatml").with_template(template), Contract(content=content)).subject
    return subject.render(Case([message("user", text) for text in texts]))


@pytest.mark.parametrize(
    ("expression", "damage"),
    [
        ("{{ t }}", None),
        ('{"text": {{ t | tojson }}}', None),
        ('{"text": "{{ t }}"}', "unescaped"),
        ('{"text": {{ t | tojson(ensure_ascii=True) }}}', "ascii_escaped"),
        ("{{ (t | tojson)[1:-1] }}", "escaped"),
        ("{{ t | e }}", "html_escaped"),
        ("{{ t | trim }}", "trimmed"),
        ("{{ t[:10] }}", "truncated"),
        ("{{ t | replace('b', 'd') }}", "altered"),
        ("{{ t if 'b' not in t }}", "lost"),
    ],
)
def test_damage_is_named(expression, damage):
    alignment = rendered(expression, TEXT, "plain").alignment
    assert [found.kind for found in alignment.damage] == [damage] * bool(damage)
    assert alignment.reframing is None


@pytest.mark.parametrize(("declared", "damage"), [("both", []), ("end", ["trimmed"])])
def test_only_declared_edges_may_be_trimmed(declared, damage):
    alignment = rendered("{{ t | trim }}", TEXT, trim={"user": declared}).alignment
    assert [found.kind for found in alignment.damage] == damage


def test_starts_follow_text_that_holds_the_markers():
    rendering = rendered("{{ t }}", "a<|stop|><|go|>b", "last")
    assert rendering.alignment.starts == [len("<|go|>"), rendering.text.index("last")]
    assert rendering.alignment.damage == []


def test_text_that_is_shown_again_reframes():
    reframing = rendered("{{ t }}{{ t if 'twice' in t }}", "say twice").alignment.reframing
    assert (reframing.field.text, reframing.surplus) == ("say twice", 1)
