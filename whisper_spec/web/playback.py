"""A copy of a recording for a browser that cannot play the original."""

from pathlib import Path

import soundfile

from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.web.jobs import MAX_SECONDS


def write_playable_copy(path: Path, copy: Path, track: int | None) -> None:
    """FLAC, from the reader that the model hears through, so that the segments' times hold for it."""
    with open_audio(path, track=track) as reader, soundfile.SoundFile(copy, "w", SAMPLE_RATE, 1, format="FLAC") as flac:
        for block in reader.blocks():
            flac.write(block.mean(axis=0).clip(-1, 1))
            if flac.frames > MAX_SECONDS * SAMPLE_RATE:
                break
