"""`pytest properties/`."""

import re
import shutil
from pathlib import Path

from chatfuzz.data.build import conversation
from chatfuzz.properties.catalogue import built_in, by_topic
from tests.plugin.support import COUNTER, DOUBLED, MATRIX, PYTEST, SOUND, STUCK, execute, having, verdicts

CHECKOUT = Path(__file__).parents[2]


def test_a_new_project_is_green_whatever_its_pytest_configuration(home, tmp_path):
    home.add("beta")
    home.write("families/base/family.toml", "format = 1\n")
    home.extend(COUNTER)
    home.write(
        "pytest.ini",
        """
        [pytest]
        python_files = check_*.py
        testpaths = elsewhere
        filterwarnings = error
        addopts = --strict-markers --import-mode=importlib --doctest-modules
        """,
    )
    paths = ("project/properties/", "project/regressions/")
    done = home.pytest(*paths, MATRIX, "-rs", "--chatfuzz-json=project/report.json", cwd=tmp_path)

    assert done.returncode == 0, done.stdout
    names = [prop.name for prop in built_in()] + ["counts_streams", "lock", "snapshots", "regressions"]
    assert set(verdicts(done)) == {f"{name}[{family}]" for name in names for family in ("alpha", "beta")}
    assert f"collected {2 * len(names)} items" in done.stdout
    assert home.streams() == ["alpha", "beta"]
    assert re.search(r"^chatfuzz gate: .*transformers \d", done.stdout, re.MULTILINE)
    tallies = home.report()["alpha"]["properties"]
    never_applied = {f"{name}[alpha]" for name, tally in tallies.items() if not tally["checked"]}
    assert never_applied == {name for name in having("SKIPPED", done) if "[alpha]" in name} != set()
    assert re.search(r"SKIPPED .*built_in.py:\d+: there is no adapter", done.stdout)


def test_the_checkout_has_one_item_for_each_family_and_property_in_its_own_file():
    done = execute([*PYTEST, "properties/", "--family", "inst", "--collect-only", "-q"], CHECKOUT)
    nodes = re.findall(r"^properties/\S+", done.stdout, re.MULTILINE)
    expected = [f"properties/{topic}.py::{p.name}[inst]" for topic, own in by_topic().items() for p in own]
    expected += [f"properties/catalogue.py::{name}[inst]" for name in ("lock", "snapshots", "regressions")]
    assert sorted(nodes) == sorted(expected)


def test_a_fault_fails_its_items_with_the_finding_and_no_traceback(home):
    home.approve("alpha", {"hello": conversation("user")})
    home.edit("alpha", SOUND, DOUBLED)
    done = home.pytest("properties/", MATRIX, "--chatfuzz-json=report.json", "--chatfuzz-html=report.html")

    assert done.returncode == 1
    errors = [f for f in home.report()["alpha"]["findings"] if f["severity"] == "error"]
    failed = {f"{finding['property']}[alpha]" for finding in errors}
    assert errors and having("FAILED", done) == failed | {"lock[alpha]", "snapshots[alpha]"}
    for finding in errors:
        assert f"\nerror {finding['id']}" in done.stdout
        assert f"--case .chatfuzz/findings/alpha/{finding['id']}.json" in done.stdout
        assert home.saved("alpha")[finding["id"]]["case"] == finding["case"]
        assert finding["id"] in (home.root / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"Traceback|items\.py|^E  ", done.stdout, re.MULTILINE)


def test_selecting_an_item_leaves_the_stream_as_it_is(home):
    home.edit("alpha", SOUND, DOUBLED)
    budget = ("--chatfuzz-examples=40", "--chatfuzz-seed=7")
    home.pytest("properties/", *budget, "--chatfuzz-json=all.json")
    one = home.pytest(
        "properties/built_in.py::direct_equals_split[alpha]", *budget, "--chatfuzz-json=one.json"
    )
    assert verdicts(one) == {"direct_equals_split[alpha]": "PASSED"}
    assert home.report("one.json") == home.report("all.json")
    assert home.report("one.json")["alpha"]["seed"] == 7


def test_a_warning_is_listed_and_fails_only_when_strict(home):
    home.extend('''
        @invariant(severity="warning")
        def is_short(rendering, contract):
            """It costs."""
            yield Violation("prompt", "long", "Too long \\x1b[31m.")
    ''')
    lenient = home.pytest("properties/mine.py", MATRIX)
    assert lenient.returncode == 0
    assert re.search(r"warning +is_short-\w+ +Too long", lenient.stdout) and "\x1b" not in lenient.stdout
    assert having("FAILED", home.pytest("properties/mine.py", MATRIX, "--chatfuzz-strict")) == {
        "is_short[alpha]"
    }


def test_an_adapter_is_held_to_the_reference(home):
    home.write("gateway.py", "def build(case):\n    return 'Hello'\n")
    done = home.pytest("properties/", MATRIX, "--chatfuzz-adapter=gateway:build")
    assert done.returncode == 1
    assert any(f["path"] == "adapter" for f in home.saved("alpha").values())
    assert "--adapter gateway:build" in done.stdout


def test_a_family_that_cannot_be_loaded_is_an_error_told_once(home):
    home.add("lost")
    home.add("misspelt")
    shutil.rmtree(home.template("lost").parent)
    home.write("families/misspelt/family.toml", "format = 1\n[tokenz]\n")
    done = home.pytest("properties/", MATRIX, "-rN", "--chatfuzz-json=report.json")

    assert done.returncode == 1
    assert having("ERROR", done) == {name for name in verdicts(done) if "[alpha]" not in name}
    assert "direct_equals_split[alpha]" in having("PASSED", done)
    for name in ("lost", "misspelt"):
        assert done.stdout.count(home.report()[name]["error"]) == 1
        assert f"{name}: not checked" in done.stdout


def test_a_template_stuck_in_native_code_costs_only_its_family(home):
    home.add("stuck")
    home.template("stuck").write_text(STUCK + home.template("alpha").read_text(encoding="utf-8"))
    done = home.pytest("properties/", MATRIX)
    assert having("FAILED", done) == {"template_renders[stuck]"}
    assert "runs away" in done.stdout
    assert {verdict for name, verdict in verdicts(done).items() if "[stuck]" in name} == {"FAILED", "ERROR"}
    assert verdicts(done)["lock[alpha]"] == "PASSED"


def test_the_examples_in_the_scaffold_run_and_a_users_own_failures_show(home):
    own = home.root / "properties" / "own.py"
    own.write_text(re.sub(r"(?m)^# ?", "", own.read_text()))
    home.extend('''
        from chatfuzz.properties.parity import direct_equals_split

        @invariant()
        def no_orders(rendering, contract):
            """Only the example's strategy writes this."""
            assert "Where is order" not in rendering.text

        def test_sum():
            two = 1 + 1
            assert two == 3
    ''')
    done = home.pytest("properties/own.py", "properties/mine.py", "--chatfuzz-examples=20")
    assert verdicts(done) == {
        "prompt_is_not_blank[alpha]": "PASSED",
        "test_text_survives_utf8": "PASSED",
        "no_orders[alpha]": "FAILED",
        "test_sum": "FAILED",
    }
    assert "assert 2 == 3" in home.pytest("properties/", "-k", "test_sum").stdout


def test_families_are_selected_by_name(home):
    home.add("beta")
    home.add("gamma")
    home.write("families/base/family.toml", "format = 1\n")
    done = home.pytest("--family", "beta", "properties/", "--chatfuzz-family=gamma", "--collect-only")
    assert set(re.findall(r"lock\[(\w+)\]", done.stdout)) == {"beta", "gamma"}

    for name, advice in (("betta", "Did you mean 'beta'?"), ("base", "has no [source]")):
        done = home.pytest("properties/", "--family", name)
        assert done.returncode == 4 and advice in done.stdout


def test_a_project_without_a_model_is_not_green(home):
    home.write("families/alpha/family.toml", "format = 1\n")
    done = home.pytest("properties/")
    assert done.returncode == 2 and "chatfuzz init" in done.stdout
