"""Writing media files for tests, and reading them back."""

from fractions import Fraction

import av
import numpy as np

from whisper_spec.audio.source import open_audio

RATE = 16_000


def read_with_notices(audio, **keywords):
    """The first channel, and what the reader had to say."""
    with open_audio(audio, **keywords) as reader:
        return np.concatenate([block[0] for block in reader.blocks()]), reader.notices


def likeness(a, b):
    n = min(len(a), len(b))
    return np.corrcoef(a[:n], b[:n])[0, 1]


def write_media(
    path, tracks, codec, *, container=None, rate=RATE, layout="mono", video_seconds=0, muxing=(), encoding=()
):
    """tracks: for each audio track, its (start in seconds, 16 kHz mono samples) stretches.
    muxing, encoding: FFmpeg's options for the container, and for the audio encoder."""
    target = path if hasattr(path, "write") else str(path)
    with av.open(target, "w", format=container, container_options=dict(muxing)) as output:
        streams = [output.add_stream(codec, rate=rate, layout=layout, options=dict(encoding)) for _ in tracks]
        if video_seconds:
            video = output.add_stream("mpeg4", rate=2, width=32, height=32)
            for index in range(2 * video_seconds):
                frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
                frame.pts = index
                output.mux(video.encode(frame))
            output.mux(video.encode())
        for stream, stretches in zip(streams, tracks, strict=True):
            for start, samples in stretches:
                for offset in range(0, len(samples), 1600):
                    frame = av.AudioFrame.from_ndarray(samples[None, offset : offset + 1600].copy(), "flt", "mono")
                    frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
                    frame.pts = round(start * RATE) + offset
                    output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return path
