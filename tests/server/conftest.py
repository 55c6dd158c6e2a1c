from types import SimpleNamespace

import pytest

from tests.server.serving import serving, wait_for_metric, wyoming_port
from whisper_spec import Transcriber


@pytest.fixture(scope="session")
def tiny():
    """As `serving` runs it."""
    return Transcriber("tiny", None, device="cpu", padding="table")


@pytest.fixture(scope="session")
def _live_server():
    limits = ("--max-sessions", 2, "--max-message-mb", 2, "--max-buffered-seconds", 40)
    with serving("--wyoming-port", 0, "--allow-origin", "https://App.example/", *limits) as (run, client):
        yield SimpleNamespace(client=client, wyoming_port=wyoming_port(run))


@pytest.fixture
def live_server(_live_server):
    """One for both protocols. Every test must leave it with no session and no stream."""
    yield _live_server
    wait_for_metric(_live_server.client, "active_sessions", 0)
    wait_for_metric(_live_server.client, "active_streams", 0)
