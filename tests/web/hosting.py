"""The demo as a process of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from threading import Lock, Thread

from tests.support.speech import ROOT

# The demo's script with less patience, and two timed runs of a short clip where it has eight.
# Gradio fetches only from public addresses. Here it takes loopback for one, so that a refusal is the demo's own.
_HASTY_SCRIPT = f"""
import os, runpy
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # as the command does before it imports Gradio
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
import safehttpx
from whisper_spec.web import comparison, live, sessions

async def loopback(*_, **__):
    return ["127.0.0.1"]

safehttpx.async_resolve_public_ips = loopback
os.environ["GRADIO_NUM_WORKERS"] = "1"
sessions.GRACE_SECONDS = 3
live._PATIENT_SECONDS = 3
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
    """The network between a browser and the demo, as a relay on loopback that a test can break, stall or slow."""

    def __init__(self, port):
        self.port = port
        self.uplink_bits = None  # in a second, for all connections together
        self.n_bytes_up = 0
        self.loses_answers = False
        self._is_up = True
        self._stalled = set()
        self._sockets = []
        self._uplink = Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_up = False
        self._hang_up(*self._sockets)

    def mend(self):
        self._is_up = True

    @contextmanager
    def broken(self):
        self.cut()
        yield
        self.mend()

    def stall(self):
        """The connections that are open swallow all from now on, as when a router has forgotten them."""
        self._stalled = set(self._sockets)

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
                for end in (browser, demo):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [browser, demo]
                for ends in ((browser, demo, True), (demo, browser, False)):
                    Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink, is_upward):
        with suppress(OSError):
            while data := source.recv(2**12 if is_upward and self.uplink_bits else 2**16):
                if is_upward:
                    self._take_uplink(len(data))
                elif self.loses_answers:
                    break
                if source not in self._stalled:
                    sink.sendall(data)
        if source not in self._stalled:
            self._hang_up(source, sink)

    def _take_uplink(self, n_bytes):
        with self._uplink:
            self.n_bytes_up += n_bytes
            if bits := self.uplink_bits:
                time.sleep(8 * n_bytes / bits)

    def _hang_up(self, *sockets):
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
