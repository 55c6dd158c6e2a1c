"""A checkpoint's weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open

from whisper_spec.errors import ModelError, first_line
from whisper_spec.system.memory import is_out_of_memory

if TYPE_CHECKING:
    from torch import Tensor


class StoredTensors(Mapping[str, "Tensor"]):
    """Tensors by name, without the `model.` prefix. A safetensors file is mapped anew for each,
    so that only those in use take memory."""

    def __init__(self, label: str, paths: list[Path]) -> None:
        self._label = label
        self._places: dict[str, Tensor | tuple[Path, str]] = {}
        for path in paths:
            try:
                if path.suffix == ".safetensors":
                    with safe_open(path, "numpy") as file:
                        found = {name: (path, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
                else:
                    import torch

                    found = torch.load(path, "cpu", weights_only=True, mmap=True)
            except Exception as error:  # neither reader has one type for a damaged file
                if is_out_of_memory(error):
                    raise
                raise ModelError(f"Cannot read {path}: {first_line(error)}. Fetch or save the model again.") from error
            self._places |= {name.removeprefix("model."): place for name, place in found.items()}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._places:
            raise ModelError(f"{self._label} lacks the tensor {name}. Give a complete Whisper checkpoint.")
        place = self._places[name]
        if not isinstance(place, tuple):
            return place.detach()
        with safe_open(place[0], "pt") as file:
            return file.get_tensor(place[1])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
