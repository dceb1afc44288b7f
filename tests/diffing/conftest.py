import json
from types import SimpleNamespace

import pytest

from chatfuzz.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `chatfuzz diff` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, examples=300):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        status = main(["diff", *map(str, arguments), "--examples", str(examples), "--json", str(report)])
        target = json.loads(report.read_text("utf-8"))["targets"][0] if report.exists() else {}
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, **target)

    return run


@pytest.fixture
def write(tmp_path):
    def to(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        return name

    return to
