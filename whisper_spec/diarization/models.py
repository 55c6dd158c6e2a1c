"""The two networks: one finds the voices in 10 s of sound, and the other gives a voice a vector."""

import os
import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.speech import Flags, onnx_session
from whisper_spec.checkpoints import hub
from whisper_spec.checkpoints.catalog import ModelName
from whisper_spec.checkpoints.files import single_file
from whisper_spec.errors import ModelError, first_line
from whisper_spec.options import StrPath

SEGMENTATION_MODEL = "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
# 3D-Speaker's CAM++, as sherpa-onnx exports it.
VOICE_MODEL = (
    "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    "@0743f301363dec56491a490f6d6cbc9d67f9a3bf"
)
CHUNK_SAMPLES = 10 * SAMPLE_RATE
CHUNK_FRAMES = 589
FRAME_SAMPLES = 270  # between the segmentation's frames
FIRST_FRAME_SAMPLE = 360  # a frame sees 991 samples, and stands for the 270 in their middle
# 200 frames of filter banks. CAM++ pools over that many, and exports differ in what they make of a remainder.
PIECE_SAMPLES = 32_240
_N_BANKS = 80
# The voices that each of the segmentation's classes stands for.
_POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.bool_)

_ON_THE_HUB = re.compile(r"(?P<hub_id>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>\w.*\.onnx))?(?:@(?P<revision>\w[\w.-]*))?")
_USUAL_FILES = ("onnx/model.onnx", "model.onnx")


class SpeakerModels:
    """They load when they are first needed, and may then be called from several threads."""

    def __init__(self, voice_model: StrPath | None, model_dir: Path | None) -> None:
        self._voice_model = voice_model or VOICE_MODEL
        self._model_dir = model_dir
        self._loading = threading.Lock()
        self._segmentation: Any = None
        self._voice: Any = None
        self._sample_scale = 1

    @property
    def is_loaded(self) -> bool:
        return self._segmentation is not None

    def load(self) -> None:
        with self._loading:
            if self._segmentation is None:
                self._load_voice_model()
                self._segmentation = self._session(SEGMENTATION_MODEL)

    def voices_in(self, chunk: Samples) -> Flags:
        """chunk: (CHUNK_SAMPLES,). Returns which of up to three voices talk in each frame: (CHUNK_FRAMES, 3)."""
        (scores,) = self._segmentation.run(None, {"input_values": chunk[None, None]})
        return _POWERSET[scores[0].argmax(axis=1)]

    def embed(self, speech: Samples) -> Samples:
        """speech: (samples,) of one voice, which is repeated to fill a piece. Returns a vector of length 1."""
        name = self._voice.get_inputs()[0].name
        piece = np.resize(speech, PIECE_SAMPLES) * self._sample_scale
        piece += hiss() * piece.std()
        *_, vectors = self._voice.run(None, {name: _filter_banks(piece)[None]})
        # In some exports no value is negative, which would make all voices alike.
        return unit_length(vectors[0] - vectors[0].mean())

    def _load_voice_model(self) -> None:
        self._voice = self._session(self._voice_model)
        # sherpa-onnx marks the models that take samples in [-1, 1]. The others take Kaldi's 16-bit range.
        metadata = self._voice.get_modelmeta().custom_metadata_map
        self._sample_scale = 1 if metadata.get("normalize_samples") == "1" else 2**15
        try:
            vector = self.embed(np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE).astype(np.float32))
            if vector.ndim != 1:
                raise ValueError(f"its output has the shape {vector.shape}")
        except Exception as error:  # ONNX Runtime's errors have no common class
            raise ModelError(
                f"{self._voice_model} is not a voice model. "
                "It must map filter banks, (batch, frames, 80), to one vector each, as WeSpeaker's exports do."
            ) from error

    def _session(self, name: StrPath) -> Any:
        try:
            return onnx_session(onnx_file(name, self._model_dir))
        except ModelError as error:
            if name != VOICE_MODEL:
                raise
            raise ModelError(f"{error} --speaker-model takes another ONNX file.") from error
        except Exception as error:
            raise ModelError(f"Cannot load {name} as an ONNX model: {first_line(error)}.") from error


@cache
def hiss() -> Samples:
    """Added to each piece, 30 dB under it. It covers the faint colour of a telephone line, which its voices share."""
    return np.random.default_rng(0).normal(0, 10 ** (-30 / 20), PIECE_SAMPLES).astype(np.float32)


def unit_length(vector: Samples) -> Samples:
    return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _filter_banks(speech: Samples) -> Samples:
    """Kaldi's, less their mean over time. Returns (frames, 80)."""
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = _N_BANKS
    banks = kaldi_native_fbank.OnlineFbank(options)
    banks.accept_waveform(SAMPLE_RATE, speech.tolist())
    banks.input_finished()
    frames = np.array([banks.get_frame(index) for index in range(banks.num_frames_ready)], np.float32)
    return frames - frames.mean(axis=0)


def onnx_file(name: StrPath, model_dir: Path | None) -> Path:
    """`name` is a file, or a place on the hub: OWNER/REPOSITORY[/FILE.onnx][@REVISION]."""
    path = Path(name).expanduser()
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        return path
    found = _ON_THE_HUB.fullmatch(name) if isinstance(name, str) else None
    if not found or found["hub_id"].endswith(".onnx") or os.path.isdir(path.parts[0]):  # noqa: PTH112
        raise ModelError(f"There is no ONNX file {name}. Give one, or one on the hub as OWNER/REPOSITORY/FILE.onnx.")

    model = ModelName(found["hub_id"], found["hub_id"], revision=found["revision"])
    filenames = [found["file"]] if found["file"] else _USUAL_FILES
    for filename in filenames:
        with suppress(hub.DownloadError), hub.offline():
            return single_file([model], filename, model_dir)
    for filename in filenames:
        try:
            return single_file([model], filename, model_dir)
        except hub.DownloadError as error:
            if found["file"] or not error.is_absent:
                raise
    raise ModelError(f"The hub has no model.onnx for {name} (HTTP 404). Name its file: {model.hub_id}/FILE.onnx.")
