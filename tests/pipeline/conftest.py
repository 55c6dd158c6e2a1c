import pytest

from whisper_spec import Transcriber


@pytest.fixture(scope="session")
def tiny():
    """With the padding's table, as base and small have by default. A short window then takes a third of the time."""
    return Transcriber("tiny", None, device="cpu", padding="table")
