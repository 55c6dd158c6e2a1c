"""`whisper_spec.read_labels`: what `distill` has labelled, for training other kinds of draft."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.distillation.examples import TARGET_DECODER, TARGET_ENCODER, Example, examples_in
from whisper_spec.distillation.output_folder import labels_folder
from whisper_spec.errors import FileError
from whisper_spec.options import StrPath
from whisper_spec.system.atomic import write_text

_INDEX = "recordings.json"  # labels made with other options stay in the folder, and are not listed there


@dataclass(frozen=True)
class LabelledWindow:
    """The target's own greedy decoding of one window. The three large arrays are read from disk at each use."""

    recording: str
    start_seconds: float
    prompt: np.ndarray  # (prompt length,)
    tokens: np.ndarray  # (steps,), those generated
    top_tokens: np.ndarray  # (steps, 32), in no order
    top_probabilities: np.ndarray  # (steps, 32), of those
    _example: Example

    @property
    def samples(self) -> np.ndarray:
        return self._example.samples()

    @property
    def encoder_states(self) -> np.ndarray:
        return self._example.states(TARGET_ENCODER)

    @property
    def hidden_states(self) -> np.ndarray:
        """(steps, width): the state that chose each of `tokens`."""
        return self._example.states(TARGET_DECODER)


def write_index(folder: Path, recordings: Mapping[str, Path]) -> None:
    """`recordings` has the folder of each recording's examples."""
    write_text(folder / _INDEX, json.dumps({name: own.name for name, own in recordings.items()}))


def read_labels(folder: StrPath) -> Iterator[LabelledWindow]:
    """The windows that the last `whisper-spec distill -o folder` labelled, with `--keep-work` or `--kind labels`."""
    labels = labels_folder(Path(folder))
    try:
        recordings = json.loads((labels / _INDEX).read_bytes())
    except (OSError, ValueError):
        raise FileError(f"{folder} holds no labels. Make them with distill --kind labels -o {folder}.") from None
    return (_window(name, example) for name, own in recordings.items() for example in examples_in(labels / own))


def _window(recording: str, example: Example) -> LabelledWindow:
    tokens, allowed, likeliest, probabilities = example.labels()
    prompt_length = len(tokens) - len(allowed)
    start_seconds = example.first_sample / SAMPLE_RATE
    prompt, generated = tokens[:prompt_length], tokens[prompt_length:]
    return LabelledWindow(recording, start_seconds, prompt, generated, likeliest, probabilities, example)
