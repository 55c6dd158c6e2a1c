"""What can leave the machine."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.speech import ROOT, SAMPLES

SWITCHES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
# Any of these, left over from the shell, would keep a careless program quiet.
QUIETING = (*SWITCHES, "DISABLE_TELEMETRY", "DO_NOT_TRACK", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
# The hook ends the process, because the hub's client and our own fallbacks would swallow an exception.
WITH_NO_CONNECTION = """
import os, sys
def stop(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("tried", event, file=sys.stderr, flush=True)
        os._exit(99)
sys.addaudithook(stop)
from whisper_spec.cli.main import main
main()
"""


def python(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in (*QUIETING, "HF_TOKEN")}
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=inherited | variables, capture_output=True, text=True
    )


@pytest.fixture
def hub():
    """Has no models. Keeps each request's path and user agent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.mark.slow
def test_a_download_asks_for_the_model_and_reports_nothing(hub, tmp_path):
    url, heard = hub
    command = ["-m", "whisper_spec", "transcribe", SAMPLES / "yes.wav", "--model", "tiny"]
    done = python(*command, HF_ENDPOINT=url, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path), no_proxy="127.0.0.1")
    assert "HTTP 404" in done.stderr
    assert heard
    for path, agent in heard:
        assert "openai/whisper-tiny" in path
        assert "torch/" not in agent and "agent/" not in agent


@pytest.mark.slow
def test_a_cached_model_and_its_cached_draft_open_no_connection(hub, small, tmp_path):
    url, _ = hub
    command = ["-c", WITH_NO_CONNECTION, "transcribe", SAMPLES / "yes.wav", "--model", "small", "--device", "cpu"]
    cached = python(*command, "-f", "json", HF_ENDPOINT=url)
    assert cached.returncode == 0, cached.stderr
    assert json.loads(cached.stdout)["stats"]["draft"] == "tiny"

    uncached = python(*command, HF_ENDPOINT=url, HF_HUB_CACHE=str(tmp_path))
    assert uncached.returncode == 99, "the hook no longer sees the hub's client"


@pytest.mark.parametrize(
    ("module", "given", "expected"),
    [
        ("whisper_spec", {}, "None None"),
        ("apps.peers.contestants", {}, "1 1"),
        ("apps.peers.contestants", dict.fromkeys(SWITCHES, "0"), "0 0"),
    ],
)
def test_the_benchmarks_turn_telemetry_off_unless_told_and_the_import_changes_nothing(module, given, expected):
    done = python("-c", f"import os, {module}; print(*map(os.environ.get, {SWITCHES}))", **given)
    assert done.stdout.strip() == expected, done.stderr


def test_gradios_page_loads_nothing_from_another_host():
    if not (gradio := importlib.util.find_spec("gradio")):
        pytest.skip("needs the demo extra")
    page = (Path(gradio.origin).parent / "templates/frontend/index.html").read_text(encoding="utf-8")
    assert not re.findall(r'(?:src|href)="(?:https?:)?//[^"]*', page)
