"""Running a step once, and replaying it as a CUDA graph from then on."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor


class Graphs:
    """A step reads and writes only tensors that outlive it. Off CUDA it is simply called."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def run(self, step: Callable[..., Tensor], *sizes: Hashable) -> Tensor:
        """The result is good until the next call, since all graphs share their working memory."""
        if self._stream is None:
            return step(*sizes)
        with torch.cuda.device(self._stream.device):
            if (step, sizes) not in self._captured:
                return self._capture(self._stream, step, sizes)
            graph, result = self._captured[step, sizes]
            graph.replay()
            return result

    def _capture(self, stream: torch.cuda.Stream, step: Callable[..., Tensor], sizes: tuple[Hashable, ...]) -> Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            result = step(*sizes)  # does the work, and lets cuBLAS set itself up; capturing runs nothing
        stream.synchronize()
        graph = torch.cuda.CUDAGraph()
        pool = next((earlier.pool() for earlier, _ in self._captured.values()), None)
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            kept = step(*sizes)
        self._captured[step, sizes] = graph, kept
        return result
