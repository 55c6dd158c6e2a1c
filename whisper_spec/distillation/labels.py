"""A draft's training set: labelled windows on disk, a file each, so that memory does not grow with the audio."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.distillation.output_folder import labels_folder
from whisper_spec.errors import FileError
from whisper_spec.options import StrPath
from whisper_spec.system.atomic import atomic_file, write_text

# The names of an example's arrays.
SAMPLES = "samples"
TARGET_ENCODER = "target_states"
DRAFT_ENCODER = "draft_states"
TARGET_DECODER = "hidden_states"

_SUFFIX = ".safetensors"
_FORBIDDEN = -1e4  # finite, since the loss multiplies it by probabilities of zero
_SHARE = 0.1
_MAX_SHARE = 0.5
_AMPLE_SECONDS = 1800

_INDEX = "recordings.json"  # labels made with other options stay in the folder, and are not listed there


class Labels(NamedTuple):
    """What the target made of a window. `steps` counts the generated tokens."""

    tokens: np.ndarray  # the prompt, then those generated
    allowed: np.ndarray  # (steps, 5): see `Allowed`
    likeliest: np.ndarray  # (steps, choices)
    probabilities: np.ndarray  # of those


def rule_biases(allowed: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """What the token rules add to the logits of each step: (steps, vocab). biases: see `TokenRules`."""
    finite = biases.clip(min=_FORBIDDEN)
    added = np.full((len(allowed), biases.shape[1]), _FORBIDDEN, np.float32)
    for step, (bias, text_start, text_end, time_start, time_end) in enumerate(allowed):
        added[step, text_start:text_end] = finite[bias, text_start:text_end]
        added[step, time_start:time_end] = finite[bias, time_start:time_end]
    return added


class Example(NamedTuple):
    """Examples sort by recording, and then by time."""

    recording: Path  # the folder of its recording's examples
    first_sample: int
    n_samples: int
    channel: int

    @classmethod
    def of(cls, recording: Path, audio: Excerpt) -> "Example":
        return cls(recording, audio.first_sample, len(audio.samples), audio.channel or 0)

    @property
    def path(self) -> Path:
        return self.recording / f"{self.first_sample}-{self.n_samples}-{self.channel}{_SUFFIX}"

    def write(self, labels: Labels, samples: np.ndarray, states: Mapping[str, np.ndarray]) -> None:
        """states: by encoder, (frames, width)."""
        halved = {name: array.astype(np.float16) for name, array in {SAMPLES: samples, **states}.items()}
        with atomic_file(self.path, sole_writer="example") as file:
            file.write(save(labels._asdict() | halved))

    def labels(self) -> Labels:
        with safe_open(self.path, "numpy") as file:
            return Labels(*map(file.get_tensor, Labels._fields))

    def floats(self, name: str) -> np.ndarray:
        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(name).astype(np.float32)


def examples_in(recording: Path) -> list[Example]:
    names = (path.stem.split("-") for path in recording.glob(f"*{_SUFFIX}"))
    return sorted(Example(recording, *map(int, numbers)) for numbers in names)


def total_seconds(examples: Sequence[Example]) -> float:
    return sum(example.n_samples for example in examples) / SAMPLE_RATE


def spread(examples: Sequence[Example], most: int) -> list[Example]:
    """At most that many, evenly spaced."""
    count = min(most, len(examples))
    return [examples[index * len(examples) // count] for index in range(count)]


class Split(NamedTuple):
    training: list[Example]
    held_back: list[Example]


def hold_back(examples: Sequence[Example]) -> Split:
    """Whole recordings, since a voice that was trained on flatters the draft. Where one recording is nearly all
    the audio, its end. Takes two examples or more, recording after recording."""
    all_seconds = total_seconds(examples)
    wanted_seconds = min(_SHARE * all_seconds, _AMPLE_SECONDS)
    recordings = [list(own) for _, own in groupby(examples, lambda example: example.recording)]
    random.Random(0).shuffle(recordings)
    recordings.sort(key=lambda own: total_seconds(own) > 2 * wanted_seconds)  # long ones last: training needs them

    held_back: list[Example] = []
    held_seconds = 0.0
    for own in recordings:
        if held_seconds < wanted_seconds and held_seconds + total_seconds(own) <= _MAX_SHARE * all_seconds:
            held_back += own
            held_seconds += total_seconds(own)
    for example in reversed(max(recordings, key=total_seconds)[1:]):
        if held_seconds < wanted_seconds:
            held_back.append(example)
            held_seconds += total_seconds([example])

    excluded = set(held_back)
    return Split([example for example in examples if example not in excluded], held_back)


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
        return self._example.floats(SAMPLES)

    @property
    def encoder_states(self) -> np.ndarray:
        return self._example.floats(TARGET_ENCODER)

    @property
    def hidden_states(self) -> np.ndarray:
        """(steps, width): the state that chose each of `tokens`."""
        return self._example.floats(TARGET_DECODER)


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
