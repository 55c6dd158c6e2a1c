"""An automatic draft that is not on disk, with a hub that is of no use or only slow."""

import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from tests.support.checkpoints import original
from tests.support.hub import Hub
from tests.support.speech import SAMPLES, sample
from whisper_spec import Transcriber, WhisperSpecWarning
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.options import DecodeOptions, ModelOptions

AUTOMATIC_DRAFTS = "whisper_spec.families.whisper.family.Whisper.automatic_drafts"
WITH_BRIEF_PATIENCE = """
from whisper_spec.checkpoints import hub
from whisper_spec.cli.main import main
from whisper_spec.families.whisper.family import Whisper
hub._PATIENCE_SECONDS = 0.5
Whisper.automatic_drafts = lambda *_: ["tiny"]
main()
"""


@pytest.fixture
def target():
    """Ask for it before `hub`, which empties the cache."""
    return original("tiny")


@pytest.fixture
def tiny_files(target):
    return {path.name: path.read_bytes() for path in target.iterdir()}


@pytest.fixture
def brief_patience(monkeypatch):
    monkeypatch.setattr("whisper_spec.checkpoints.hub._PATIENCE_SECONDS", 1)


@pytest.fixture
def hang():
    """Blocks its callers until the test is over."""
    is_over = threading.Event()
    yield lambda *_, **__: is_over.wait(60)
    is_over.set()


def draft_of(target, monkeypatch, *drafts):
    monkeypatch.setattr(AUTOMATIC_DRAFTS, lambda *_: drafts)
    return ModelPair(ModelOptions(target, device="cpu"), DecodeOptions()).draft_for("en", "transcribe")


@pytest.mark.parametrize("status", [429, 503])
def test_a_hub_that_refuses_is_asked_once(target, hub, monkeypatch, status):
    hub.refusal = (status, {})
    with pytest.warns(WhisperSpecWarning, match=f"without the draft tiny.*HTTP {status}"):
        assert draft_of(target, monkeypatch, "tiny") is None
    assert hub.n_requests == 1


def test_a_closed_port_is_tried_once(target, hub, monkeypatch):
    hub.shutdown()
    hub.server_close()
    connections, connect = [], socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *to, **how: connections.append(to) or connect(*to, **how))
    with pytest.warns(WhisperSpecWarning, match="without the draft tiny.*Connect to the network"):
        assert draft_of(target, monkeypatch, "tiny") is None
    assert len(connections) == 1


def test_a_silent_name_server_is_waited_for_once_and_a_draft_on_disk_still_serves(
    target, hub, monkeypatch, brief_patience, hang
):
    lookups = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *host: lookups.append(host) or hang())
    with pytest.warns(WhisperSpecWarning, match="did not answer") as warned:
        draft = draft_of(target, monkeypatch, "distil-large-v3", "tiny", str(target))
    assert (draft.checkpoint.folder, len(warned), len(lookups)) == (target, 2, 1)


def test_weights_that_never_start_to_come_are_given_up(target, tiny_files, hub, monkeypatch, brief_patience, hang):
    """As behind a firewall that lets the hub through, but not its download hosts."""

    class Blocked(Hub):
        def do_GET(self):
            return hang() if self.path.endswith(".safetensors") else super().do_GET()

    hub.files, hub.RequestHandlerClass = tiny_files, Blocked
    with pytest.warns(WhisperSpecWarning, match="did not answer.*models download tiny"):
        assert draft_of(target, monkeypatch, "tiny") is None


@pytest.mark.slow
def test_a_download_that_outlasts_the_wait_for_an_answer_is_finished(target, tiny_files, hub, monkeypatch):
    class Slow(Hub):
        def end_headers(self):
            super().end_headers()
            if self.command == "GET" and self.path.endswith(".safetensors"):
                write = self.wfile.write
                self.wfile.write = lambda body: (write(body[:1000]), time.sleep(2.2), write(body[1000:]))

    hub.files, hub.RequestHandlerClass = tiny_files, Slow
    monkeypatch.setattr("whisper_spec.checkpoints.hub._PATIENCE_SECONDS", 2)
    monkeypatch.setattr(AUTOMATIC_DRAFTS, lambda *_: ["tiny"])
    transcriber = Transcriber(target, speculate="always", device="cpu")
    assert transcriber.transcribe(sample("hello.wav")).stats.draft == "tiny"


@pytest.mark.slow
def test_the_command_transcribes_and_ends_while_the_hub_stays_silent(tmp_path):
    command = [
        sys.executable,
        "-c",
        WITH_BRIEF_PATIENCE,
        "transcribe",
        SAMPLES / "hello.wav",
        "--model",
        original("tiny"),
    ]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0", "no_proxy": "127.0.0.1"}
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "a small model guesses the next few words" in done.stdout.lower()
    assert "Going on without the draft tiny" in done.stderr and "did not answer" in done.stderr
