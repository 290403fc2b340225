import pytest

from pipeline.alerts import client, delivery_queue
from tests.support.staged_misses import Stage


@pytest.fixture
def quick(monkeypatch):
    """Shortens the waits that a test is not about."""
    monkeypatch.setattr(client, "FIRST_BACKOFF", 0.05)
    monkeypatch.setattr(client, "LONGEST_BACKOFF", 0.4)
    monkeypatch.setattr(delivery_queue, "LULL_SECONDS", 0.05)


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "store")
