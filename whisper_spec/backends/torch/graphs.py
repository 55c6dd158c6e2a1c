"""Running a step once, and replaying it as a CUDA graph from then on."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from whisper_spec.system.collector import collector_paused


class Graphs:
    """A step is a method that reads and writes only tensors that outlive it. Off CUDA it is simply called."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    @property
    def captures(self) -> bool:
        return self._stream is not None

    def run(self, step: Any, *sizes: Hashable) -> Tensor:
        """The result is good until the next call, since all graphs share their working memory."""
        if self._stream is None:
            return step(*sizes)
        # Not the method itself, which would tie its runner into a cycle and keep the buffers alive.
        key = (id(step.__self__), step.__name__, sizes)
        with torch.cuda.device(self._stream.device):
            if key not in self._captured:
                return self._capture(self._stream, key, partial(step, *sizes))
            graph, result = self._captured[key]
            graph.replay()
            return result

    def _capture(self, stream: torch.cuda.Stream, key: Hashable, step: Callable[[], Tensor]) -> Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            result = step()  # does the work, and lets cuBLAS set itself up; capturing runs nothing
        stream.synchronize()
        graph = torch.cuda.CUDAGraph()
        pool = next((earlier.pool() for earlier, _ in self._captured.values()), None)
        # Collecting some other graph now would end the capture with an error.
        with collector_paused(), torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            kept = step()
        self._captured[key] = graph, kept
        return result
