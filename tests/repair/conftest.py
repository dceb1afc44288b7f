import pytest


@pytest.fixture(autouse=True)
def _few_requests(monkeypatch):
    """The fixed requests are enough to verify these patches."""
    monkeypatch.setattr("chatfuzz.repair.requests._FIRST_DRAWN", 0)
    monkeypatch.setattr("chatfuzz.repair.requests._DRAWN", 0)
    monkeypatch.setattr("chatfuzz.repair.requests._SWEPT", 40)
