import pytest

from gearwatch.fleet import session, state
from tests.processes import PATIENCE_S


@pytest.fixture
def patient(monkeypatch):
    """Keeps a slow test from looking like a silent device or broker to a subscriber in it.

    A made-up device speaks only once, where a real one repeats itself every 10 s.
    """
    monkeypatch.setattr(state, "VALID_S", 3600.0)
    monkeypatch.setattr(session, "_PATIENCE_S", PATIENCE_S)
