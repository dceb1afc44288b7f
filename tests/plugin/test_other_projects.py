"""Every pytest run loads the plugin, and must not notice."""

import pytest

from tests.plugin.support import PYTEST, execute, verdicts

OWN_OPTION = "def pytest_addoption(parser):\n    parser.addoption('--family', choices=['ipv6'])\n"
READS_OPTION = "def test_own(pytestconfig):\n    assert pytestconfig.getoption('--family') == 'ipv6'\n"


def test_an_unrelated_run_imports_nothing_heavy_and_collects_nothing_more(tmp_path):
    for name in ("properties/colours.py", "regressions/old/bug.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("neither Python nor JSON")
    (tmp_path / "conftest.py").write_text(OWN_OPTION)
    (tmp_path / "test_it.py").write_text(
        READS_OPTION
        + "def test_imports(pytestconfig):\n"
        + "    import sys\n"
        + "    assert pytestconfig.pluginmanager.has_plugin('chatfuzz')\n"
        + "    assert not {'transformers', 'pydantic', 'chatfuzz.plugin.suite'} & set(sys.modules)\n"
    )
    done = execute([*PYTEST, "-v", "--family=ipv6"], tmp_path)
    assert done.returncode == 0, done.stdout
    assert verdicts(done) == {"test_own": "PASSED", "test_imports": "PASSED"}
    assert "chatfuzz gate" not in done.stdout


def test_an_unrelated_projects_nightly_profile_is_left_alone(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "from hypothesis import settings\nsettings.register_profile('nightly', derandomize=True)\n"
    )
    (tmp_path / "test_it.py").write_text(
        "from hypothesis import settings\ndef test_it():\n    assert settings().derandomize\n"
    )
    assert execute([*PYTEST, "--hypothesis-profile=nightly"], tmp_path).returncode == 0


def test_a_project_keeps_its_own_family_option(home):
    home.write("conftest.py", OWN_OPTION)
    home.write("test_it.py", READS_OPTION)
    done = home.pytest("--family=ipv6", "--chatfuzz-family=alpha", "--chatfuzz-examples=0")
    assert done.returncode == 0, done.stdout
    assert verdicts(done)["test_own"] == verdicts(done)["lock[alpha]"] == "PASSED"


@pytest.mark.parametrize("option", ["--chatfuzz-examples=-1", "--chatfuzz-time=8", "--chatfuzz-json=."])
def test_a_bad_value_is_a_usage_error(tmp_path, option):
    done = execute([*PYTEST, option], tmp_path)
    assert done.returncode == 4 and option.partition("=")[0] in done.stdout and "Traceback" not in done.stdout
