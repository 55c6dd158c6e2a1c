"""The demo as a process of its own."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.support.speech import ROOT


@contextmanager
def running_demo(model, draft, *more_flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--port", str(port), "--model", model, "--draft", draft, "--max-upload-mb", "20", "--device", "cpu"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, ROOT / "apps/demo.py", *flags, *more_flags], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            assert any(f"127.0.0.1:{port}" in line for line in process.stdout)
            process.url = f"http://127.0.0.1:{port}/"
            yield process
        finally:
            process.kill()
