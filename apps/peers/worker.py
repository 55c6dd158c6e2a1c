"""One contestant in a process of its own, as the benchmark sees it."""

import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from apps.peers.contestants import Setup


class Worker:
    def __init__(self, name: str, setup: Setup) -> None:
        """A name such as whisper-spec@FOLDER runs in that checkout, to compare with another commit."""
        self._name = name
        loader, _, checkout = name.partition("@")
        fields = json.dumps(asdict(setup))
        command = [sys.executable, "-m", "apps.peers.serve", loader, fields]
        root = checkout or Path(__file__).parents[2]
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root
        )

    def transcribe(self, path: Path) -> dict[str, Any]:
        print(path, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed on {path.name}; its error is above.")
        return dict(json.loads(answer))

    def close(self) -> None:
        self._process.communicate()
