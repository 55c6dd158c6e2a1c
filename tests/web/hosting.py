"""The demo as a process of its own."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from threading import Thread

from tests.support.speech import ROOT

# The demo's script with less patience, and two timed runs of a short clip where it has eight.
# Gradio fetches only from public addresses. Here it takes loopback for one, so that a refusal is the demo's own.
_HASTY_SCRIPT = f"""
import os, runpy
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # as the command does before it imports Gradio
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
import safehttpx
from whisper_spec.web import comparison, sessions

async def loopback(*_, **__):
    return ["127.0.0.1"]

safehttpx.async_resolve_public_ips = loopback
os.environ["GRADIO_NUM_WORKERS"] = "1"
sessions.GRACE_SECONDS = 0.1
comparison._TURNS = (0, 1)
runpy.run_path({str(ROOT / "apps/demo.py")!r}, run_name="__main__")
"""
HASTY_DEMO = ("-c", _HASTY_SCRIPT)


@contextmanager
def running_demo(model, draft, *more_flags, program=(ROOT / "apps/demo.py",), environment=()):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--port", str(port), "--model", model, "--draft", draft, "--max-upload-mb", "20", "--device", "cpu"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)} | dict(environment)
    with subprocess.Popen(
        [sys.executable, *program, *flags, *more_flags], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            assert any(f"127.0.0.1:{port}" in line for line in process.stdout)
            process.port = port
            process.url = f"http://127.0.0.1:{port}/"
            yield process
        finally:
            process.kill()


class Link:
    """The network between a browser and the demo, as a relay on loopback that a test can break."""

    def __init__(self, port):
        self.port = port
        self._is_up = True
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def broken(self):
        self._is_up = False
        self._hang_up(*self._sockets)
        yield
        self._is_up = True

    def close(self):
        self._hang_up(self._listener, *self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                browser, _ = self._listener.accept()
                if not self._is_up:
                    self._hang_up(browser)
                    continue
                demo = socket.create_connection(("127.0.0.1", self.port))
                self._sockets += [browser, demo]
                for ends in ((browser, demo), (demo, browser)):
                    Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
        self._hang_up(source, sink)

    def _hang_up(self, *sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
