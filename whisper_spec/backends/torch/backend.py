"""Our network in a float precision, on any device."""

from typing import cast

import torch

from whisper_spec.backends.hardware import Device, graphs_are_on
from whisper_spec.backends.interface import BatchShape, Network, TokenRules
from whisper_spec.backends.network.loading import NetworkBackend, WhisperNetwork
from whisper_spec.backends.runner import Runner
from whisper_spec.backends.torch.graph_runner import DeviceRules, GraphRunner
from whisper_spec.backends.torch.operations import TorchOperations
from whisper_spec.errors import UnsupportedError


class TorchBackend(NetworkBackend):
    def __init__(self, precision: str, device: Device, threads: int) -> None:
        if precision == "int8":
            raise UnsupportedError("Only the kernels run int8. Leave out --backend, or use --precision float32.")
        if precision == "auto":
            precision = "float16" if device.type == "cuda" else "float32"
        super().__init__(precision, device, threads)
        self.operations = TorchOperations(precision, torch.device(device))
        self.uses_graphs = device.type == "cuda" and graphs_are_on()

    @property
    def can_skip_padding(self) -> bool:  # type: ignore[override]
        return not self.uses_graphs  # a graph's shapes are fixed

    def new_runner(self, network: Network, rules: TokenRules, shape: BatchShape) -> Runner:
        if not self.uses_graphs or shape.suppression.penalises_repeats:  # the penalties are worked out on the host
            return super().new_runner(network, rules, shape)
        return GraphRunner(cast(WhisperNetwork, network), cast(DeviceRules, rules), shape)
