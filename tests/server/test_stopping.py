"""What SIGTERM does to the work under way, and to clients that would keep the server alive."""

import json
import signal
import socket
import subprocess
from functools import partial

import pytest
from websockets.exceptions import ConnectionClosed
from wyoming.event import read_event

from tests.server.serving import serving, speech, wait_for_metric, wyoming_port
from tests.server.test_realtime import RATE, append, open_session, read_until, update
from tests.server.test_wyoming import request, send
from tests.support.jobs import PROGRAM

pytestmark = pytest.mark.slow


def stall(connection):
    """Asks for answers and reads none, until the server has stopped reading too."""
    connection.settimeout(0.5)
    ping = json.dumps({"type": "ping", "data": {"text": "x" * 10_000}}).encode() + b"\n"
    with pytest.raises(TimeoutError):
        while True:
            connection.sendall(ping)


def test_committed_audio_gets_its_text_and_a_client_that_does_not_read_is_cut_off(tiny):
    audio = speech(*["hello.wav", "weather.flac"] * 3, rate=RATE)
    offline = tiny.transcribe(audio, sample_rate=RATE, pause=0.5, language="en").text
    impatient = "from whisper_spec.server import process; process._STALLED_SECONDS = 0.2"
    with serving("--wyoming-port", 0, setup=impatient) as (run, client):
        address = ("127.0.0.1", wyoming_port(run))
        with (
            open_session(client) as realtime,
            socket.create_connection(address) as wyoming,
            socket.create_connection(address) as stalled,
        ):
            stall(stalled)
            update(realtime, turn_detection=None, transcription={"language": "en"})
            send(wyoming, request(audio, RATE))
            append(realtime, audio)
            realtime.input_audio_buffer.commit()
            read_until(realtime, "committed")
            run.send_signal(signal.SIGTERM)

            assert read_until(realtime, "completed")[-1].transcript == offline
            with pytest.raises(ConnectionClosed, match="1012"):
                realtime.recv()
            *_, transcript, _ = iter(partial(read_event, wyoming.makefile("rb")), None)
            assert transcript.data["text"] == offline
            assert run.wait(timeout=120) == 0
        assert run.stderr.read() == ""


def test_work_that_outlasts_the_grace_period_is_left_and_named():
    with serving("--grace-seconds", 0.01) as (run, client), open_session(client) as realtime:
        append(realtime, speech(*["hello.wav"] * 30, rate=RATE), size=2**20)
        wait_for_metric(client, "active_streams", 1)
        run.send_signal(signal.SIGTERM)
        assert run.wait(timeout=120) == 0
        assert run.stderr.read() == "Stopping with work unfinished, after 0.01 s of grace.\n"


def test_a_stop_while_the_models_load_is_a_clean_exit(monkeypatch):
    monkeypatch.setenv("WHISPER_SPEC_MISSPELT", "1")  # its warning comes before any loading
    with subprocess.Popen([*PROGRAM, "serve", "--port", "0", "--model", "tiny"], stderr=subprocess.PIPE) as run:
        assert b"MISSPELT" in run.stderr.readline()
        run.send_signal(signal.SIGTERM)
        assert (run.wait(), run.stderr.read()) == (0, b"")
