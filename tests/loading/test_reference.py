import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatfuzz.loading.limits import Runaway, limited
from chatfuzz.loading.reference import Reference
from chatfuzz.loading.sources import load
from tests.loading.support import HELLO, reference_of, tiny_folder

SPIN = "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("{% if %}", "syntax"),
        ("{{ 1 | no_such_filter }}", "syntax"),
        ("{{ messages[0].content + 1 }}", "crashed"),
        ("{% macro f() %}{{ a.b.c }}{% endmacro %}\n\n{{ f() }}", "crashed"),
        ("{{ raise_exception('no') }}", "refused"),
    ],
)
def test_a_failure_has_the_templates_line(fault, kind):
    failure = reference_of("{# one\ntwo #}\n{%- set x = 1 -%}\n" + fault + "\nend").render(HELLO)
    assert (failure.kind, failure.line) == (kind, 4)


def test_what_only_python_refuses_to_compile_is_a_syntax_failure():
    assert reference_of("{% break %}").render(HELLO).kind == "syntax"


@pytest.mark.parametrize(
    ("template", "cause", "line"),
    [
        (SPIN, "CPU time", 2),
        ("{{ 9 ** (9 ** 9) }}", "CPU time", None),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursed", 2),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "recursed", None),
        ("{% for a in range(10 ** 9) %}{% endfor %}", "range", 2),
        ("{{ messages[0].content * 10 ** 6 }}", "characters", None),
        pytest.param("{{ 'a' * 2 * 10 ** 9 }}", "memory", 2, marks=linux),
        pytest.param("{{ messages[0].content * 10 ** 9 }}", "memory", 2, marks=linux),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_runaway_is_stopped_and_harms_nothing(template, cause, line):
    failure = reference_of("text\n" + template).render(HELLO)
    assert (failure.kind, failure.line) == ("runaway", line)
    assert cause in failure.message
    assert reference_of("fine").render(HELLO) == "fine"
    assert len(bytes(2**29)) == 2**29


def test_a_huge_prompt_never_reaches_the_tokenizer(tmp_path):
    bundle = load(tiny_folder(tmp_path, chat_template="{{ messages[0].content * 10 ** 6 }}"))
    assert Reference(bundle).direct_ids(HELLO).kind == "runaway"


def test_a_runaway_is_stopped_in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(reference_of(SPIN).render, HELLO).result().kind == "runaway"


def test_waiting_costs_no_time():
    assert limited(lambda: time.sleep(0.4) or "done", seconds=0.1) == "done"


def test_an_inner_call_does_not_lift_the_outer_limit():
    def spin():
        while True:
            limited(lambda: None)

    with pytest.raises(Runaway, match=r"0\.2 seconds"):
        limited(spin, seconds=0.2)


def test_the_cache_of_compiled_templates_is_bounded():
    reference_of("text")
    from transformers.utils.chat_template_utils import _compile_jinja_template

    assert _compile_jinja_template.cache_info().maxsize is not None
