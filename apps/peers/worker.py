"""One contestant in a process of its own: a path a line in, a line of JSON out."""

import json
import resource
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

from apps.peers.contestants import LOADERS, Setup
from whisper_spec.evaluation.machine import peak_memory_bytes


class Worker:
    def __init__(self, name: str, setup: Setup) -> None:
        self._name = name
        command = [sys.executable, "-m", "apps.peers.worker", name, json.dumps(asdict(setup))]
        root = Path(__file__).parents[2]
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


def _serve(name: str, setup: Setup) -> None:
    run = LOADERS[name](setup)
    for line in sys.stdin:
        started = perf_counter()
        result = run(line.rstrip("\n"))
        seconds = perf_counter() - started - result.get("loading", 0)
        in_child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        memory = in_child if "loading" in result else peak_memory_bytes()
        print(json.dumps(result | {"seconds": seconds, "memory": memory}), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], Setup(**json.loads(sys.argv[2])))
