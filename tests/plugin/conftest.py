import pytest

from tests.plugin.support import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "project", "alpha")
