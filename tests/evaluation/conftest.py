import pytest


@pytest.fixture
def no_warm_up(monkeypatch):
    """For one short file, warming up doubles the time."""
    monkeypatch.setattr("whisper_spec.evaluation.measure.Evaluation._warm_up", lambda *_: None)
