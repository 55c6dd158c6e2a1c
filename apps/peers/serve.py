"""A contestant's process: a path a line in, a line of JSON out.

A cold start times all of it, so it imports the standard library and the one tool, and nothing of ours for a peer.
"""

import json
import resource
import sys
from pathlib import Path
from time import perf_counter

from apps.peers.contestants import LOADERS, Setup


def _peak_memory_bytes(of_child: bool) -> int:
    if sys.platform == "linux" and not of_child:  # getrusage would count the parent's memory at the fork
        status = Path("/proc/self/status").read_text()
        kibibytes = status.partition("VmHWM:")[2].split()[0]
        return int(kibibytes) * 1024
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if of_child else resource.RUSAGE_SELF)
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return usage.ru_maxrss * unit_bytes


def _serve(name: str, setup: Setup) -> None:
    run = LOADERS[name](setup)
    for line in sys.stdin:
        started = perf_counter()
        result = run(line.rstrip("\n"))
        result["seconds"] = perf_counter() - started - result.get("loading", 0)
        result["memory"] = _peak_memory_bytes(of_child="loading" in result)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    fields = json.loads(sys.argv[2])
    _serve(sys.argv[1], Setup(**fields))
