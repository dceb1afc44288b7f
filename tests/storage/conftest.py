import pytest

from chatfuzz.storage.project import Project


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    for name in ("alpha", "beta"):
        (root / "families" / name).mkdir(parents=True)
        (root / "families" / name / "family.toml").write_text("")
    return Project(root)
