"""A first run on made-up sound, so that no request pays for loading a model or touching new memory."""

import warnings
from dataclasses import replace

import numpy as np

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.errors import WhisperSpecWarning
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine

_TONE_HERTZ = 220
_OPTIONS = DecodeOptions(vad=False, fallback=False, timestamps=False, speculate="always", batch_size=1)


def warm_up(engine: Engine) -> None:
    """Runs the VAD, the target, and every draft that a request could get."""
    models = engine.models
    language = "en" if "en" in models.family.languages else models.family.languages[0]
    first_draft = models.draft_for(language, "transcribe")
    _run_on_tone(engine, replace(_OPTIONS, language=language, vad=True))
    _run_on_tone(engine, replace(_OPTIONS, language=language))
    if "de" in models.family.languages and models.draft_for("de", "transcribe") is not first_draft:
        _run_on_tone(engine, replace(_OPTIONS, language="de"))


def _run_on_tone(engine: Engine, options: DecodeOptions) -> None:
    """Not on zeros: digital silence is skipped before the encoder."""
    seconds = np.arange(SAMPLE_RATE, dtype=np.float32) / SAMPLE_RATE
    tone = 0.01 * np.sin(2 * np.pi * _TONE_HERTZ * seconds)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", WhisperSpecWarning)  # they would be about the tone
        for update in engine.run([tone], options):
            if update.recording.error:
                raise update.recording.error
